/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Publishing an index, and waiting for one without needless notifications.
 *
 * A reader that is about to sleep puts the value that it waits for in `wake`, as value << 1 | 1.
 * Several readers may share an index, so each only ever moves `wake` earlier. When the writer's
 * value reaches `wake` it clears `wake` and sends one notification, on which every sleeping reader
 * looks again and renews its wish. A reader that is awake gets no notification.
 *
 * Each side stores its own word and then loads the other's, with a full barrier between, so at
 * least one of them sees what the other wrote and no wake-up is lost.
 */
#ifndef VMCG_PROTOCOL_RING_H
#define VMCG_PROTOCOL_RING_H

#include "channel.h"

/* Just short of 2^32, so that every channel crosses the wrap in its first moments. */
#define VMCG_FIRST_INDEX 0xffffffc0U

/* Sets the indices of a new channel, whose memory is zeroed. Its backend starts out asleep. */
static inline void vmcg_channel_init(struct vmcg_channel *channel)
{
	unsigned int i;

	for (i = 0; i < VMCG_QUEUES; i++) {
		channel->rings[i].produced.value = VMCG_FIRST_INDEX;
		channel->rings[i].produced.wake = (VMCG_FIRST_INDEX + 1) << 1 | 1;
		channel->rings[i].executed.value = VMCG_FIRST_INDEX;
		channel->rings[i].retired.value = VMCG_FIRST_INDEX;
	}
}

/* Whether `value` has got to `target`, on a circle of 2^32. */
static inline int vmcg_reached(__u32 value, __u32 target)
{
	return (__s32)(value - target) >= 0;
}

static inline __u32 vmcg_index_read(const struct vmcg_index *index)
{
	return __atomic_load_n(&index->value, __ATOMIC_ACQUIRE);
}

/* Returns whether the other side must be notified. */
static inline int vmcg_index_publish(struct vmcg_index *index, __u32 value)
{
	__u32 wake;

	__atomic_store_n(&index->value, value, __ATOMIC_SEQ_CST);
	wake = __atomic_load_n(&index->wake, __ATOMIC_SEQ_CST);
	if (!(wake & 1) || !vmcg_reached(value << 1 | 1, wake))
		return 0;
	__atomic_store_n(&index->wake, 0, __ATOMIC_SEQ_CST);
	return 1;
}

/* Asks for a notification at `target`. Returns nonzero if the caller must not sleep on it. */
static inline int vmcg_index_arm(struct vmcg_index *index, __u32 target)
{
	const __u32 wish = target << 1 | 1;
	__u32 wake = __atomic_load_n(&index->wake, __ATOMIC_SEQ_CST);
	int tries = 0;

	while (!(wake & 1) || !vmcg_reached(wish, wake)) {
		/* A peer that keeps changing the word must not hold us here. A value that has
		 * passed is the earliest wish of all, so it is safe for every reader.
		 */
		if (++tries > 16) {
			__atomic_store_n(&index->wake, vmcg_index_read(index) << 1 | 1,
					 __ATOMIC_SEQ_CST);
			break;
		}
		if (__atomic_compare_exchange_n(&index->wake, &wake, wish, 0, __ATOMIC_SEQ_CST,
						__ATOMIC_SEQ_CST))
			break;
	}
	return vmcg_reached(__atomic_load_n(&index->value, __ATOMIC_SEQ_CST), target);
}

/* Withdraws the wish. Only for an index with a single reader. */
static inline void vmcg_index_disarm(struct vmcg_index *index)
{
	__atomic_store_n(&index->wake, 0, __ATOMIC_RELAXED);
}

#endif
