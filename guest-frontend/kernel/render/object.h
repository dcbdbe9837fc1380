/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * A GEM object is a resource on the host and its backing in the guest. The backing gets its pages
 * when a program maps it or a transfer first goes through it, which for most textures is never.
 */
#ifndef VMCG_RENDER_OBJECT_H
#define VMCG_RENDER_OBJECT_H

#include <linux/dma-fence.h>
#include <linux/iosys-map.h>
#include <drm/drm_gem_shmem_helper.h>

#include "gpu.h"

struct vmcg_object {
	struct drm_gem_shmem_object shmem; /* first, as the helper frees it */
	struct vmcg_gpu *gpu;		   /* with a reference to its link */
	struct vmcg_resource resource;
	struct vmcg_chore *destroy;
	bool exported;

	/* The queue's lock protects the rest. */
	bool created; /* on the host, which its first handle does */
	struct iosys_map backing;
	struct list_head found; /* see struct vmcg_file */
};

static inline struct vmcg_object *to_vmcg_object(struct drm_gem_object *gem)
{
	return container_of(gem, struct vmcg_object, shmem.base);
}

static inline void vmcg_object_put(struct vmcg_object *object)
{
	drm_gem_object_put(&object->shmem.base);
}

/* The driver's gem_create_object. */
struct drm_gem_object *vmcg_object_alloc(struct drm_device *drm, size_t size);
/* Chooses the id itself. Returns an ERR_PTR on failure. */
struct vmcg_object *vmcg_object_create(struct drm_device *drm, struct vmcg_gpu *gpu,
				       const struct vmcg_resource_info *info, u32 size);
/* With a reference, or NULL. */
struct vmcg_object *vmcg_object_lookup(struct drm_file *drm_file, u32 handle);
/* Locked. The backing's address, or NULL if there is no memory for it. */
void *vmcg_object_backing(struct vmcg_object *object);
/* Makes the users of its dma-buf wait for `fence`. */
int vmcg_object_add_fence(struct vmcg_object *object, struct dma_fence *fence);

#endif
