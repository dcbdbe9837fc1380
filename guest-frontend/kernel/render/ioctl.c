// SPDX-License-Identifier: MIT OR GPL-2.0
/* No ioctl touches the caller's memory under the queue's lock, since a page fault can last for ever. */
#include <linux/ktime.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "client.h"
#include "ioctl.h"

/* Mesa's timed waits use fence descriptors here, so only a program's own tight loop needs taming. */
#define SPIN_GAP_US 20

static int getparam_ioctl(struct drm_device *drm, void *data, struct drm_file *drm_file)
{
	struct drm_virtgpu_getparam *args = data;
	int value;
	int err = vmcg_render_param(args->param, &value);

	return err ?: put_user(value, (int __user *)u64_to_user_ptr(args->value));
}

static int get_caps_ioctl(struct drm_device *drm, void *data, struct drm_file *drm_file)
{
	struct vmcg_file *file = drm_file->driver_priv;
	struct drm_virtgpu_get_caps *args = data;
	u32 bytes = min(args->size, VMCG_RENDER_CAPS_MAX_BYTES);
	void *caps = kmalloc(bytes, GFP_KERNEL);
	int err = caps ? vmcg_gpu_lock(file->gpu) : -ENOMEM;

	if (!err) {
		err = vmcg_render_caps(&file->gpu->render, args->cap_set_id, args->cap_set_ver,
				       caps, &bytes);
		vmcg_gpu_unlock(file->gpu);
	}
	if (!err && copy_to_user(u64_to_user_ptr(args->addr), caps, bytes))
		err = -EFAULT;
	kfree(caps);
	return err;
}

static int resource_create_ioctl(struct drm_device *drm, void *data, struct drm_file *drm_file)
{
	struct vmcg_file *file = drm_file->driver_priv;
	struct drm_virtgpu_resource_create *args = data;
	const struct vmcg_resource_info info = {
		.target = args->target,
		.format = args->format,
		.bind = args->bind,
		.width = args->width,
		.height = args->height,
		.depth = args->depth,
		.array_size = args->array_size,
		.last_level = args->last_level,
		.samples = args->nr_samples,
		.flags = args->flags,
	};
	struct vmcg_object *object = vmcg_object_create(drm, file->gpu, &info, args->size);
	int err;

	if (IS_ERR(object))
		return PTR_ERR(object);
	err = drm_gem_handle_create(drm_file, &object->shmem.base, &args->bo_handle);
	args->res_handle = object->resource.info.id;
	vmcg_object_put(object);
	return err;
}

static int resource_info_ioctl(struct drm_device *drm, void *data, struct drm_file *drm_file)
{
	struct drm_virtgpu_resource_info *args = data;
	struct vmcg_object *object = vmcg_object_lookup(drm_file, args->bo_handle);

	if (!object)
		return -ENOENT;
	args->res_handle = object->resource.info.id;
	args->size = object->resource.size;
	args->blob_mem = 0;
	vmcg_object_put(object);
	return 0;
}

/* It works on a lost link too: Mesa does not survive a buffer that it cannot map. */
static int map_ioctl(struct drm_device *drm, void *data, struct drm_file *drm_file)
{
	struct drm_virtgpu_map *args = data;

	return drm_gem_dumb_map_offset(drm_file, drm, args->handle, &args->offset);
}

static int transfer(struct drm_file *drm_file, const struct drm_virtgpu_3d_transfer_to_host *args,
		    bool readback)
{
	struct vmcg_object *object = vmcg_object_lookup(drm_file, args->bo_handle);
	struct vmcg_file *file = drm_file->driver_priv;
	const struct vmcg_box box = {
		.level = args->level,
		.stride = args->stride,
		.layer_stride = args->layer_stride,
		.x = args->box.x,
		.y = args->box.y,
		.z = args->box.z,
		.width = args->box.w,
		.height = args->box.h,
		.depth = args->box.d,
		.offset = args->offset,
	};
	int err;

	if (!object)
		return -ENOENT;
	err = vmcg_file_lock(file);
	if (!err) {
		err = vmcg_render_transfer(&file->gpu->render, &file->client, &object->resource,
					   &box, readback);
		vmcg_file_unlock(file);
	}
	if (readback && err == -ENODEV)
		vmcg_file_lost(file, object);
	vmcg_object_put(object);
	return err;
}

static int transfer_to_host_ioctl(struct drm_device *drm, void *data, struct drm_file *drm_file)
{
	return transfer(drm_file, data, false);
}

static int transfer_from_host_ioctl(struct drm_device *drm, void *data, struct drm_file *drm_file)
{
	/* The two have the same fields. */
	static_assert(sizeof(struct drm_virtgpu_3d_transfer_from_host) ==
		      sizeof(struct drm_virtgpu_3d_transfer_to_host));

	return transfer(drm_file, data, true);
}

static int poll_object(struct vmcg_file *file, struct vmcg_object *object)
{
	struct vmcg_lane *lane = file->gpu->lane;
	const u32 fence = READ_ONCE(object->resource.fence);
	int err = vmcg_lane_wait_retired(lane, fence, 0);

	if (err != -EBUSY)
		return err;
	if (vmcg_poll_should_sleep(&file->polls, &object->resource, ktime_to_us(ktime_get()),
				   SPIN_GAP_US))
		err = vmcg_lane_wait_retired(lane, fence, VMCG_POLL_SLEEP_US * NSEC_PER_USEC);
	vmcg_poll_answered(&file->polls, ktime_to_us(ktime_get()));
	return err;
}

static int wait_ioctl(struct drm_device *drm, void *data, struct drm_file *drm_file)
{
	struct vmcg_file *file = drm_file->driver_priv;
	struct drm_virtgpu_3d_wait *args = data;
	struct vmcg_object *object;
	int err;

	if (args->flags & ~VIRTGPU_WAIT_NOWAIT)
		return -EINVAL;
	object = vmcg_object_lookup(drm_file, args->handle);
	if (!object)
		return -ENOENT;
	if (args->flags & VIRTGPU_WAIT_NOWAIT)
		err = poll_object(file, object);
	else
		err = vmcg_lane_wait_retired(file->gpu->lane, READ_ONCE(object->resource.fence),
					     KTIME_MAX);
	if (err == -ENODEV)
		vmcg_file_lost(file, object);
	vmcg_object_put(object);
	return err;
}

const struct drm_ioctl_desc vmcg_ioctls[VMCG_IOCTLS] = {
	DRM_IOCTL_DEF_DRV(VIRTGPU_MAP, map_ioctl, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(VIRTGPU_EXECBUFFER, vmcg_execbuffer_ioctl, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(VIRTGPU_GETPARAM, getparam_ioctl, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(VIRTGPU_RESOURCE_CREATE, resource_create_ioctl, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(VIRTGPU_RESOURCE_INFO, resource_info_ioctl, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(VIRTGPU_TRANSFER_FROM_HOST, transfer_from_host_ioctl, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(VIRTGPU_TRANSFER_TO_HOST, transfer_to_host_ioctl, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(VIRTGPU_WAIT, wait_ioctl, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(VIRTGPU_GET_CAPS, get_caps_ioctl, DRM_RENDER_ALLOW),
};
