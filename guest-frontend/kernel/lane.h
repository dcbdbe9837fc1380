/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* A lane is one queue of a link, with what the kernel adds to it: a lock, sleeping and fences. */
#ifndef VMCG_LANE_H
#define VMCG_LANE_H

#include <linux/mutex.h>
#include <linux/wait.h>

#include "guest-frontend/core/queue.h"

struct vmcg_link;

struct vmcg_lane {
	struct vmcg_link *link;
	unsigned int number;
	u32 window_base;
	u32 window_bytes;
	struct vmcg_queue *queue; /* in the engine's state; NULL if the lane is not in use */
	struct vmcg_producer producer;
	struct mutex lock; /* the queue's lock, in the sense of core/queue.h */
	wait_queue_head_t notified;
	struct list_head fences; /* pending, oldest first; fence.c owns these three */
	u64 fence_context;
	u64 fence_count;
};

void vmcg_lane_init(struct vmcg_lane *lane, struct vmcg_link *link, unsigned int number,
		    u32 window_base, u32 window_bytes);
/* Initialises the engine's `queue` on the lane's ring and its part of the window. */
void vmcg_lane_bind(struct vmcg_lane *lane, struct vmcg_queue *queue);

/* Fails only if the caller is being killed. */
int vmcg_lane_lock(struct vmcg_lane *lane);
void vmcg_lane_unlock(struct vmcg_lane *lane);

/* vmcg_queue_arm(), which also makes sure that a backend's death ends the wait. Any context. */
bool vmcg_lane_arm(struct vmcg_lane *lane, struct vmcg_index *index, u32 seq);
/* Has every sleeper and every fence look at the ring again. Any context. */
void vmcg_lane_wake(struct vmcg_lane *lane);

/*
 * Waits, with no lock, until request `seq` is retired. `limit` may be 0, or KTIME_MAX for none.
 * Returns 0, -EBUSY at the limit, -ERESTARTSYS on a signal, or -ENODEV if the link is lost.
 */
int vmcg_lane_wait_retired(struct vmcg_lane *lane, u32 seq, ktime_t limit);

#endif
