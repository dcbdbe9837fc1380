// SPDX-License-Identifier: MIT OR GPL-2.0
/* The render engine: a DRM device that Mesa takes for virtio-gpu, and so drives with virgl. */
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/version.h>
#include <drm/drm_drv.h>

#include "client.h"
#include "guest-frontend/kernel/device.h"
#include "guest-frontend/kernel/engine.h"
#include "ioctl.h"

static int driver_open(struct drm_device *drm, struct drm_file *drm_file)
{
	struct vmcg_lane *lane = vmcg_device_open(drm->dev_private, VMCG_QUEUE_RENDER);
	struct vmcg_file *file = IS_ERR(lane) ? ERR_CAST(lane) : vmcg_file_open(lane);

	if (IS_ERR(file))
		return PTR_ERR(file);
	drm_file->driver_priv = file;
	return 0;
}

static void driver_postclose(struct drm_device *drm, struct drm_file *drm_file)
{
	vmcg_file_close(drm_file->driver_priv);
}

static void driver_release(struct drm_device *drm)
{
	if (drm->dev_private)
		vmcg_device_put(drm->dev_private);
}

DEFINE_DRM_GEM_FOPS(driver_fops);

/* It imports only its own buffers, since another device's have no resource on the host. */
static const struct drm_driver driver = {
	.driver_features = DRIVER_GEM | DRIVER_RENDER,
	.open = driver_open,
	.postclose = driver_postclose,
	.release = driver_release,
	.gem_create_object = vmcg_object_alloc,
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 6, 0)
	.prime_handle_to_fd = drm_gem_prime_handle_to_fd,
	.prime_fd_to_handle = drm_gem_prime_fd_to_handle,
	.gem_prime_mmap = drm_gem_prime_mmap,
	.date = "0",
#endif
	.ioctls = vmcg_ioctls,
	.num_ioctls = VMCG_IOCTLS,
	.fops = &driver_fops,
	/* Mesa chooses its driver by the name, wants major 0, and uses fence fds from minor 1. */
	.name = "virtio_gpu",
	.desc = "VMCG",
	.major = 0,
	.minor = 1,
};

static void *render_add(struct vmcg_device *device)
{
	/* libdrm ignores a device on the xen bus, so a platform device stands between. */
	struct platform_device *parent = platform_device_register_data(
		device->parent, "vmcg-render", PLATFORM_DEVID_AUTO, NULL, 0);
	struct drm_device *drm;
	int err;

	if (IS_ERR(parent))
		return parent;
	drm = drm_dev_alloc(&driver, &parent->dev);
	err = PTR_ERR_OR_ZERO(drm);
	if (!err) {
		vmcg_device_get(device);
		drm->dev_private = device;
		err = drm_dev_register(drm, 0);
		if (!err)
			return drm;
		drm_dev_put(drm);
	}
	platform_device_unregister(parent);
	return ERR_PTR(err);
}

static void render_remove(void *added)
{
	struct drm_device *drm = added;
	struct platform_device *parent = to_platform_device(drm->dev);

	drm_dev_unplug(drm);
	drm_dev_put(drm);
	platform_device_unregister(parent);
}

const struct vmcg_engine vmcg_render_engine = {
	.add = render_add,
	.remove = render_remove,
	.init_lane = vmcg_gpu_init_lane,
	.stop_lane = vmcg_gpu_stop_lane,
	.free_lane = vmcg_gpu_free_lane,
};
