// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/dma-fence.h>
#include <linux/freezer.h>
#include <linux/hrtimer.h>
#include <linux/sched/signal.h>

#include "fence.h"
#include "link.h"

/* The freezer gives up after 20 s. */
#define FREEZE_PATIENCE_JIFFIES (5 * HZ)

static void lane_notify(struct vmcg_queue *queue)
{
	struct vmcg_lane *lane = queue->owner;

	vmcg_link_notify(lane->link);
}

/*
 * This wait holds the lane's lock and cannot be frozen, so behind a stuck worker it would make
 * `xl save` fail. Saving loses the link anyway, and the wait ends by losing it a little sooner.
 */
static int lane_wait(struct vmcg_queue *queue, struct vmcg_index *index, u32 seq)
{
	struct vmcg_lane *lane = queue->owner;
	long left;

	do {
		const bool was_freezing = freezing(current);

		left = wait_event_killable_timeout(lane->notified, vmcg_lane_arm(lane, index, seq),
						   FREEZE_PATIENCE_JIFFIES);
		if (!left && was_freezing && freezing(current))
			vmcg_link_lose(lane->link);
	} while (!left);
	return left < 0 ? left : 0;
}

static const struct vmcg_queue_ops lane_ops = {
	.notify = lane_notify,
	.wait = lane_wait,
};

void vmcg_lane_init(struct vmcg_lane *lane, struct vmcg_link *link, unsigned int number,
		    u32 window_base, u32 window_bytes)
{
	lane->link = link;
	lane->number = number;
	lane->window_base = window_base;
	lane->window_bytes = window_bytes;
	vmcg_producer_init(&lane->producer);
	mutex_init(&lane->lock);
	init_waitqueue_head(&lane->notified);
	INIT_LIST_HEAD(&lane->fences);
	lane->fence_context = dma_fence_context_alloc(1);
}

void vmcg_lane_bind(struct vmcg_lane *lane, struct vmcg_queue *queue)
{
	vmcg_queue_init(queue, &lane_ops, lane->link->grants.memory, lane->number, &lane->producer,
			lane->window_base, lane->window_bytes);
	queue->owner = lane;
	lane->queue = queue;
}

int vmcg_lane_lock(struct vmcg_lane *lane)
{
	return mutex_lock_killable(&lane->lock);
}

void vmcg_lane_unlock(struct vmcg_lane *lane)
{
	mutex_unlock(&lane->lock);
	/* The core gives up on a backend whose index is impossible, and no interrupt says so. */
	if (vmcg_queue_lost(lane->queue))
		vmcg_link_lose(lane->link);
}

bool vmcg_lane_arm(struct vmcg_lane *lane, struct vmcg_index *index, u32 seq)
{
	if (vmcg_queue_arm(lane->queue, index, seq))
		return true;
	vmcg_link_watch(lane->link);
	return false;
}

void vmcg_lane_wake(struct vmcg_lane *lane)
{
	vmcg_fences_signal(lane);
	wake_up_all(&lane->notified);
}

int vmcg_lane_wait_retired(struct vmcg_lane *lane, u32 seq, ktime_t limit)
{
	struct vmcg_index *retired = &lane->queue->ring->retired;
	int err = 0;

	if (limit)
		err = wait_event_interruptible_hrtimeout(lane->notified,
							 vmcg_lane_arm(lane, retired, seq), limit);
	if (vmcg_queue_lost(lane->queue))
		return -ENODEV;
	if (!vmcg_queue_pending(lane->queue, retired, seq))
		return 0;
	return err == -ERESTARTSYS ? err : -EBUSY;
}
