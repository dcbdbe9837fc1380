/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The render engine's state on one link: the queue, the ids, and what is left to tear down.
 *
 * Closing a handle or a descriptor must neither fail nor wait for the ring, least of all in a
 * process that is being killed. So it leaves a chore, which the next holder of the lock sends.
 */
#ifndef VMCG_RENDER_GPU_H
#define VMCG_RENDER_GPU_H

#include <linux/xarray.h>

#include "guest-frontend/core/render.h"
#include "guest-frontend/kernel/link.h"

struct vmcg_gpu {
	struct vmcg_render render;
	struct vmcg_lane *lane;
	struct xarray ids; /* of contexts and resources alike, until their destruction is sent */
	u32 next_id;
	spinlock_t chores_lock;
	struct list_head chores;
	struct delayed_work chores_work;
};

struct vmcg_chore {
	struct list_head node;
	u16 op; /* VMCG_RENDER_CONTEXT_DESTROY, _RESOURCE_DESTROY or _RESOURCE_DETACH */
	u32 context;
	struct vmcg_resource resource;
};

static inline struct vmcg_gpu *vmcg_gpu_of(struct vmcg_lane *lane)
{
	return container_of(lane->queue, struct vmcg_gpu, render.queue);
}

int vmcg_gpu_init_lane(struct vmcg_lane *lane);
void vmcg_gpu_stop_lane(struct vmcg_lane *lane);
void vmcg_gpu_free_lane(struct vmcg_lane *lane);

/* Takes the queue's lock and sends the chores. Fails if the link is lost or the caller killed. */
int vmcg_gpu_lock(struct vmcg_gpu *gpu);
void vmcg_gpu_unlock(struct vmcg_gpu *gpu);
/* Locked. Sends the chores that were left since. */
int vmcg_gpu_send_chores(struct vmcg_gpu *gpu);
/* Takes over `chore`, which is the start of a block from kmalloc(). Does not sleep. */
void vmcg_gpu_leave_chore(struct vmcg_gpu *gpu, struct vmcg_chore *chore);

int vmcg_gpu_alloc_id(struct vmcg_gpu *gpu, u32 *id);
/* For an id that the backend has never seen. A chore frees the others. */
void vmcg_gpu_free_id(struct vmcg_gpu *gpu, u32 id);

#endif
