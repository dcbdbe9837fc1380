// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * A fence can outlive its link in a sync file, so it points at nothing but this module, which it
 * pins. The lane's list holds no reference: work that nobody waits for does not prevent unloading.
 */
#include <linux/module.h>
#include <linux/slab.h>

#include "fence.h"
#include "lane.h"

struct vmcg_fence {
	struct dma_fence base; /* first, for dma_fence_free() */
	spinlock_t lock;       /* base's */
	struct list_head pending;
	u32 seq;
};

/* Protects every lane's list. It is not the lane's, since a fence's release must take it. */
static DEFINE_SPINLOCK(pending_lock);

static const char *fence_name(struct dma_fence *base)
{
	return KBUILD_MODNAME;
}

static void fence_release(struct dma_fence *base)
{
	struct vmcg_fence *fence = container_of(base, struct vmcg_fence, base);
	unsigned long flags;

	spin_lock_irqsave(&pending_lock, flags);
	list_del(&fence->pending);
	spin_unlock_irqrestore(&pending_lock, flags);
	dma_fence_free(base);
	module_put(THIS_MODULE);
}

static const struct dma_fence_ops fence_ops = {
	.use_64bit_seqno = true,
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
	.release = fence_release,
};

struct dma_fence *vmcg_fence_create(struct vmcg_lane *lane)
{
	struct vmcg_fence *fence = kzalloc(sizeof(*fence), GFP_KERNEL_ACCOUNT);

	if (!fence)
		return NULL;
	__module_get(THIS_MODULE);
	spin_lock_init(&fence->lock);

	spin_lock_irq(&pending_lock);
	dma_fence_init(&fence->base, &fence_ops, &fence->lock, lane->fence_context,
		       ++lane->fence_count);
	fence->seq = vmcg_queue_newest(lane->queue);
	list_add_tail(&fence->pending, &lane->fences);
	spin_unlock_irq(&pending_lock);

	vmcg_fences_signal(lane);
	return &fence->base;
}

/* Takes the oldest fence off the list if it is due, and returns it with a reference. */
static struct vmcg_fence *take_due(struct vmcg_lane *lane)
{
	struct vmcg_fence *fence, *next, *due = NULL;
	unsigned long flags;

	spin_lock_irqsave(&pending_lock, flags);
	list_for_each_entry_safe(fence, next, &lane->fences, pending) {
		if (!vmcg_lane_arm(lane, &lane->queue->ring->retired, fence->seq))
			break;
		list_del_init(&fence->pending);
		if (dma_fence_get_rcu(&fence->base)) {
			due = fence;
			break;
		}
	}
	spin_unlock_irqrestore(&pending_lock, flags);
	return due;
}

void vmcg_fences_signal(struct vmcg_lane *lane)
{
	struct vmcg_fence *fence;

	while ((fence = take_due(lane))) {
		if (vmcg_queue_lost(lane->queue))
			dma_fence_set_error(&fence->base, -ENODEV);
		dma_fence_signal(&fence->base);
		dma_fence_put(&fence->base);
	}
}
