// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/dma-buf.h>
#include <linux/dma-resv.h>
#include <linux/slab.h>
#include <linux/version.h>

#include "client.h"
#include "guest-frontend/kernel/fence.h"
#include "object.h"

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
#define drm_gem_vmap_unlocked drm_gem_shmem_object_vmap
#define drm_gem_vunmap_unlocked drm_gem_shmem_object_vunmap
#endif

static void object_free(struct drm_gem_object *gem)
{
	struct vmcg_object *object = to_vmcg_object(gem);
	struct vmcg_gpu *gpu = object->gpu;

	if (object->created) {
		object->destroy->op = VMCG_RENDER_RESOURCE_DESTROY;
		object->destroy->resource = object->resource;
		vmcg_gpu_leave_chore(gpu, object->destroy);
	} else {
		vmcg_gpu_free_id(gpu, object->resource.info.id);
		kfree(object->destroy);
	}
	if (iosys_map_is_set(&object->backing))
		drm_gem_vunmap_unlocked(gem, &object->backing);
	drm_gem_shmem_free(&object->shmem);
	vmcg_link_put(gpu->lane->link);
}

static int object_open(struct drm_gem_object *gem, struct drm_file *drm_file)
{
	return vmcg_file_attach(drm_file->driver_priv, to_vmcg_object(gem));
}

static void object_close(struct drm_gem_object *gem, struct drm_file *drm_file)
{
	vmcg_file_detach(drm_file->driver_priv, to_vmcg_object(gem));
}

int vmcg_object_add_fence(struct vmcg_object *object, struct dma_fence *fence)
{
	struct dma_resv *resv = object->shmem.base.resv;
	int err;

	dma_resv_lock(resv, NULL);
	err = dma_resv_reserve_fences(resv, 1);
	if (!err)
		dma_resv_add_fence(resv, fence, DMA_RESV_USAGE_WRITE);
	dma_resv_unlock(resv);
	return err;
}

/* Only exported objects carry fences, so the work that is in flight needs one now. */
static struct dma_buf *object_export(struct drm_gem_object *gem, int flags)
{
	struct vmcg_object *object = to_vmcg_object(gem);
	struct vmcg_queue *queue = &object->gpu->render.queue;

	if (vmcg_queue_lost(queue))
		return ERR_PTR(-ENODEV);
	/* Pairs with the barrier in a submit: it sees the flag, or we see its work. */
	smp_store_mb(object->exported, true);
	if (vmcg_queue_pending(queue, &queue->ring->retired, READ_ONCE(object->resource.fence))) {
		struct dma_fence *fence = vmcg_fence_create(object->gpu->lane);
		int err = fence ? vmcg_object_add_fence(object, fence) : -ENOMEM;

		dma_fence_put(fence);
		if (err)
			return ERR_PTR(err);
	}
	return drm_gem_prime_export(gem, flags);
}

static const struct drm_gem_object_funcs object_funcs = {
	.free = object_free,
	.open = object_open,
	.close = object_close,
	.export = object_export,
	.print_info = drm_gem_shmem_object_print_info,
	.pin = drm_gem_shmem_object_pin,
	.unpin = drm_gem_shmem_object_unpin,
	.get_sg_table = drm_gem_shmem_object_get_sg_table,
	.vmap = drm_gem_shmem_object_vmap,
	.vunmap = drm_gem_shmem_object_vunmap,
	.mmap = drm_gem_shmem_object_mmap,
	.vm_ops = &drm_gem_shmem_vm_ops,
};

struct drm_gem_object *vmcg_object_alloc(struct drm_device *drm, size_t size)
{
	struct vmcg_object *object = kzalloc(sizeof(*object), GFP_KERNEL_ACCOUNT);

	if (!object)
		return ERR_PTR(-ENOMEM);
	object->shmem.base.funcs = &object_funcs;
	INIT_LIST_HEAD(&object->found);
	return &object->shmem.base;
}

struct vmcg_object *vmcg_object_create(struct drm_device *drm, struct vmcg_gpu *gpu,
				       const struct vmcg_resource_info *info, u32 size)
{
	struct drm_gem_shmem_object *shmem;
	struct vmcg_object *object;
	int err;

	if (size > VMCG_BACKING_MAX_BYTES)
		return ERR_PTR(-ENOMEM);
	shmem = drm_gem_shmem_create(drm, size ?: 1);
	if (IS_ERR(shmem))
		return ERR_CAST(shmem);
	object = to_vmcg_object(&shmem->base);
	object->gpu = gpu;
	vmcg_link_get(gpu->lane->link);
	object->resource.info = *info;
	object->resource.size = shmem->base.size;
	object->destroy = kzalloc(sizeof(*object->destroy), GFP_KERNEL_ACCOUNT);
	err = object->destroy ? vmcg_gpu_alloc_id(gpu, &object->resource.info.id) : -ENOMEM;
	if (err) {
		vmcg_object_put(object);
		return ERR_PTR(err);
	}
	return object;
}

struct vmcg_object *vmcg_object_lookup(struct drm_file *drm_file, u32 handle)
{
	struct drm_gem_object *gem = drm_gem_object_lookup(drm_file, handle);
	struct vmcg_file *file = drm_file->driver_priv;

	/* Some kernels show a handle before object_open() has had the chance to refuse it. */
	if (gem && to_vmcg_object(gem)->gpu != file->gpu) {
		drm_gem_object_put(gem);
		return NULL;
	}
	return gem ? to_vmcg_object(gem) : NULL;
}

void *vmcg_object_backing(struct vmcg_object *object)
{
	if (iosys_map_is_null(&object->backing) &&
	    drm_gem_vmap_unlocked(&object->shmem.base, &object->backing))
		return NULL;
	return object->backing.vaddr;
}
