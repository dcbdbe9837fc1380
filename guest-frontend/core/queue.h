/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The frontend's end of one queue: its ring, and its part of the window.
 *
 * Functions that return int give 0 or a negative errno, which is -ENODEV once the channel is lost.
 * The owner serialises those marked "locked" with one lock per queue, which may sleep.
 */
#ifndef VMCG_CORE_QUEUE_H
#define VMCG_CORE_QUEUE_H

#include "common/protocol/ring.h"
#include "port.h"

/* The least part of the window that render works with, and the least that a block can fill. */
#define VMCG_QUEUE_MIN_BYTES (512U << 10)

/* What the producers of a queue have in common. It holds no pointer, so processes can share it. */
struct vmcg_producer {
	__u32 produced;
	__u32 ceded; /* bytes at the end of the queue's part, which are another queue's now */
	__u32 head;  /* the end of the newest request's bytes */
	__u32 starts[VMCG_RING_SLOTS]; /* the start of each request's bytes */
};

struct vmcg_queue;

struct vmcg_queue_ops {
	/* Rings the backend's doorbell. */
	void (*notify)(struct vmcg_queue *queue);
	/*
	 * Sleeps until vmcg_queue_arm(queue, index, seq) is true, asking again after every
	 * notification. Fails only if the channel is lost or the caller is being killed: a block
	 * that is half sent cannot be sent again.
	 */
	int (*wait)(struct vmcg_queue *queue, struct vmcg_index *index, __u32 seq);
};

struct vmcg_queue {
	const struct vmcg_queue_ops *ops;
	struct vmcg_channel *channel;
	struct vmcg_ring *ring;
	struct vmcg_producer *producer;
	__u8 *window;
	__u32 base; /* the queue's part of the window */
	__u32 size;
	bool lost;
	void *owner; /* for the use of `ops` */
};

/*
 * Render's part of the window is all of it, and compute's is the end. Render cedes that when compute
 * is first used, so a guest that only draws loses nothing.
 */
__u32 vmcg_window_base(unsigned int number, __u32 window_bytes);

void vmcg_producer_init(struct vmcg_producer *producer);
/* The window follows `channel` in memory. `base` is a multiple of the page size. */
void vmcg_queue_init(struct vmcg_queue *queue, const struct vmcg_queue_ops *ops,
		     struct vmcg_channel *channel, unsigned int number,
		     struct vmcg_producer *producer, __u32 base, __u32 size);

/* These need no lock and never sleep. */
bool vmcg_queue_lost(const struct vmcg_queue *queue);
void vmcg_queue_set_lost(struct vmcg_queue *queue);
/* The sequence number of the newest request. */
__u32 vmcg_queue_newest(const struct vmcg_queue *queue);
/* Whether `index` has yet to pass request `seq`, however long ago that was posted. */
bool vmcg_queue_pending(const struct vmcg_queue *queue, const struct vmcg_index *index, __u32 seq);
/* True if `seq` is not pending or the channel is lost. Otherwise a notification will come. */
bool vmcg_queue_arm(struct vmcg_queue *queue, struct vmcg_index *index, __u32 seq);

/* Locked. How much of its part of the window the queue may use. */
__u32 vmcg_queue_size(const struct vmcg_queue *queue);
/* Locked. Stops using the window from `offset` on, for good. */
int vmcg_queue_cede(struct vmcg_queue *queue, __u32 offset);
/* Locked. */
int vmcg_queue_wait_executed(struct vmcg_queue *queue, __u32 seq);
/* Locked. Waits for a slot and `bytes` of the window, whose place it returns in `offset`. */
int vmcg_queue_reserve(struct vmcg_queue *queue, __u32 bytes, __u32 *offset);
/* The same, but it goes back to the front of the window after `span` bytes. */
int vmcg_queue_reserve_within(struct vmcg_queue *queue, __u32 bytes, __u32 span, __u32 *offset);
/* Locked. Posts a request that uses the first `bytes` of what was just reserved at `offset`. */
void vmcg_queue_post(struct vmcg_queue *queue, const struct vmcg_request *request, __u32 offset,
		     __u32 bytes);
/* Locked. Reserves for and posts a request that has no bytes. */
int vmcg_queue_send(struct vmcg_queue *queue, const struct vmcg_request *request);
/* Locked. Waits until the newest request is executed and returns its status. `value` may be NULL. */
int vmcg_queue_finish(struct vmcg_queue *queue, __u32 *value);
/* The same for an earlier request, whose slot has not been used again. */
int vmcg_queue_outcome(struct vmcg_queue *queue, __u32 seq, __u32 *value);
/* Locked. Completes a post that the lock's last owner may have died in. */
void vmcg_queue_recover(struct vmcg_queue *queue);

#endif
