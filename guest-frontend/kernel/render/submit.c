// SPDX-License-Identifier: MIT OR GPL-2.0
/* The EXECBUFFER ioctl. */
#include <linux/file.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/sync_file.h>
#include <linux/uaccess.h>

#include "client.h"
#include "guest-frontend/kernel/fence.h"
#include "ioctl.h"

struct submit {
	struct vmcg_file *file;
	u32 *words;
	u32 word_count;
	struct vmcg_object **objects;
	u32 object_count;
	struct dma_fence *fence; /* made only if someone can wait on it */
};

/* Even for a fence of our own: the ring is in order, but a GPU does not order two contexts. */
static int wait_for_fence_fd(int fd)
{
	struct dma_fence *fence = sync_file_get_fence(fd);
	int err;

	if (!fence)
		return -EINVAL;
	err = dma_fence_wait(fence, true);
	dma_fence_put(fence);
	return err;
}

static int look_up_objects(struct submit *submit, struct drm_file *drm_file,
			   const u32 __user *handles, u32 count)
{
	submit->objects = kvmalloc_array(count, sizeof(*submit->objects), GFP_KERNEL_ACCOUNT);
	if (!submit->objects)
		return -ENOMEM;
	while (submit->object_count < count) {
		struct vmcg_object *object;
		u32 handle;

		if (get_user(handle, handles + submit->object_count))
			return -EFAULT;
		object = vmcg_object_lookup(drm_file, handle);
		if (!object)
			return -ENOENT;
		submit->objects[submit->object_count++] = object;
	}
	return 0;
}

static int need_fence(struct submit *submit)
{
	if (!submit->fence)
		submit->fence = vmcg_fence_create(submit->file->gpu->lane);
	return submit->fence ? 0 : -ENOMEM;
}

static int fence_exported_objects(struct submit *submit)
{
	int err = 0;
	u32 i;

	/* Pairs with the barrier in an export: it sees our work, or we see its flag. */
	smp_mb();
	for (i = 0; i < submit->object_count && !err; i++) {
		if (READ_ONCE(submit->objects[i]->exported))
			err = need_fence(submit)
				      ?: vmcg_object_add_fence(submit->objects[i], submit->fence);
	}
	return err;
}

static int run(struct submit *submit, bool fenced)
{
	struct vmcg_file *file = submit->file;
	struct vmcg_render *render = &file->gpu->render;
	int err = vmcg_file_lock(file);
	u32 i;

	if (err)
		return err;
	err = vmcg_render_submit(render, &file->client, submit->words, submit->word_count);
	/* After an error too, since the commands before it run. */
	for (i = 0; i < submit->object_count; i++)
		vmcg_resource_use(render, &submit->objects[i]->resource);
	/* Under the lock, so that the fence covers nobody's later work. */
	if (!err && fenced)
		err = need_fence(submit);
	if (!err)
		err = fence_exported_objects(submit);
	vmcg_file_unlock(file);
	return err;
}

/* The descriptor is reserved first, so that a process with none left submits nothing. */
static int run_with_fence_fd(struct submit *submit, s32 *fence_fd)
{
	int fd = get_unused_fd_flags(O_CLOEXEC);
	struct sync_file *sync_file;
	int err;

	if (fd < 0)
		return fd;
	err = run(submit, true);
	sync_file = err ? NULL : sync_file_create(submit->fence);
	if (!sync_file) {
		put_unused_fd(fd);
		return err ?: -ENOMEM;
	}
	fd_install(fd, sync_file->file);
	*fence_fd = fd;
	return 0;
}

int vmcg_execbuffer_ioctl(struct drm_device *drm, void *data, struct drm_file *drm_file)
{
	struct drm_virtgpu_execbuffer *args = data;
	struct submit submit = {.file = drm_file->driver_priv, .word_count = args->size / 4};
	int err = 0;

	if (args->flags & ~(VIRTGPU_EXECBUF_FENCE_FD_IN | VIRTGPU_EXECBUF_FENCE_FD_OUT) ||
	    args->size % 4)
		return -EINVAL;
	if (args->size > VMCG_EXECBUFFER_MAX_BYTES ||
	    args->num_bo_handles > VMCG_EXECBUFFER_MAX_HANDLES)
		return -E2BIG;
	/* Before anything is sent, so that the call can restart after a signal. */
	if (args->flags & VIRTGPU_EXECBUF_FENCE_FD_IN)
		err = wait_for_fence_fd(args->fence_fd);
	if (err)
		return err;
	submit.words = vmemdup_user(u64_to_user_ptr(args->command), args->size);
	if (IS_ERR(submit.words))
		return PTR_ERR(submit.words);

	err = look_up_objects(&submit, drm_file, u64_to_user_ptr(args->bo_handles),
			      args->num_bo_handles);
	if (!err && args->flags & VIRTGPU_EXECBUF_FENCE_FD_OUT)
		err = run_with_fence_fd(&submit, &args->fence_fd);
	else if (!err)
		err = run(&submit, false);

	dma_fence_put(submit.fence);
	while (submit.object_count)
		vmcg_object_put(submit.objects[--submit.object_count]);
	kvfree(submit.objects);
	kvfree(submit.words);
	return err;
}
