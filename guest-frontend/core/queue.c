// SPDX-License-Identifier: MIT OR GPL-2.0
#include "queue.h"

#define WINDOW_ALIGN 64U
/* More would not speed a copy up, and would fall out of the caches. */
#define COMPUTE_MAX_BYTES (2U << 20)

__u32 vmcg_window_base(unsigned int number, __u32 window_bytes)
{
	const __u32 part = vmcg_min(window_bytes / 4, COMPUTE_MAX_BYTES) & ~(VMCG_PAGE_BYTES - 1);

	return number == VMCG_QUEUE_COMPUTE ? window_bytes - part : 0;
}

void vmcg_producer_init(struct vmcg_producer *producer)
{
	memset(producer, 0, sizeof(*producer));
	producer->produced = VMCG_FIRST_INDEX;
}

void vmcg_queue_init(struct vmcg_queue *queue, const struct vmcg_queue_ops *ops,
		     struct vmcg_channel *channel, unsigned int number,
		     struct vmcg_producer *producer, __u32 base, __u32 size)
{
	queue->ops = ops;
	queue->channel = channel;
	queue->ring = &channel->rings[number];
	queue->producer = producer;
	queue->window = (__u8 *)channel + VMCG_CONTROL_BYTES;
	queue->base = base;
	queue->size = size;
	queue->lost = false;
}

bool vmcg_queue_lost(const struct vmcg_queue *queue)
{
	return __atomic_load_n(&queue->lost, __ATOMIC_ACQUIRE) ||
	       __atomic_load_n(&queue->channel->fatal, __ATOMIC_ACQUIRE);
}

void vmcg_queue_set_lost(struct vmcg_queue *queue)
{
	__atomic_store_n(&queue->lost, true, __ATOMIC_RELEASE);
}

__u32 vmcg_queue_newest(const struct vmcg_queue *queue)
{
	return __atomic_load_n(&queue->producer->produced, __ATOMIC_ACQUIRE);
}

bool vmcg_queue_pending(const struct vmcg_queue *queue, const struct vmcg_index *index, __u32 seq)
{
	/* In this order, so that `done` is never ahead of the newest request. */
	__u32 done = vmcg_index_read(index);

	return seq - done - 1 < vmcg_queue_newest(queue) - done;
}

bool vmcg_queue_arm(struct vmcg_queue *queue, struct vmcg_index *index, __u32 seq)
{
	return vmcg_queue_lost(queue) || !vmcg_queue_pending(queue, index, seq) ||
	       vmcg_index_arm(index, seq);
}

int vmcg_queue_wait_executed(struct vmcg_queue *queue, __u32 seq)
{
	int err = queue->ops->wait(queue, &queue->ring->executed, seq);

	if (err)
		return err;
	/* The wait also ends for an index that no correct backend writes. */
	if (vmcg_queue_newest(queue) - vmcg_index_read(&queue->ring->executed) >
	    vmcg_queue_newest(queue) - seq)
		vmcg_queue_set_lost(queue);
	return vmcg_queue_lost(queue) ? -ENODEV : 0;
}

__u32 vmcg_queue_size(const struct vmcg_queue *queue)
{
	return queue->size - queue->producer->ceded;
}

int vmcg_queue_cede(struct vmcg_queue *queue, __u32 offset)
{
	int err;

	if (queue->base + vmcg_queue_size(queue) <= offset)
		return 0;
	err = vmcg_queue_wait_executed(queue, queue->producer->produced);
	if (!err)
		queue->producer->ceded = queue->base + queue->size - offset;
	return err;
}

/*
 * Requests give their bytes back in order, so those in use are one span, from the oldest request's
 * start to the head, that may wrap. The head never catches up with the start from behind.
 */
static bool find_room(const struct vmcg_queue *queue, __u32 executed, __u32 bytes, __u32 span,
		      __u32 *at)
{
	const struct vmcg_producer *producer = queue->producer;
	__u32 tail = producer->starts[executed % VMCG_RING_SLOTS];

	*at = 0;
	if (executed == producer->produced)
		return true; /* starting again from the front keeps the cache warm */
	if (producer->produced - executed == VMCG_RING_SLOTS)
		return false;
	if (producer->head < tail) {
		*at = producer->head;
		return bytes < tail - producer->head;
	}
	if (producer->head + bytes <= vmcg_min(span, vmcg_queue_size(queue))) {
		*at = producer->head;
		return true;
	}
	return bytes < tail;
}

static __u32 aligned(__u32 bytes)
{
	return (bytes + WINDOW_ALIGN - 1) & ~(WINDOW_ALIGN - 1);
}

int vmcg_queue_reserve(struct vmcg_queue *queue, __u32 bytes, __u32 *offset)
{
	return vmcg_queue_reserve_within(queue, bytes, queue->size, offset);
}

int vmcg_queue_reserve_within(struct vmcg_queue *queue, __u32 bytes, __u32 span, __u32 *offset)
{
	if (bytes > vmcg_queue_size(queue))
		return -E2BIG;
	for (;;) {
		__u32 executed = vmcg_index_read(&queue->ring->executed);
		__u32 waiting = queue->producer->produced - executed;
		int err;

		if (waiting > VMCG_RING_SLOTS)
			vmcg_queue_set_lost(queue);
		if (vmcg_queue_lost(queue))
			return -ENODEV;
		if (find_room(queue, executed, aligned(bytes), span, offset)) {
			*offset += queue->base;
			return 0;
		}
		/* One wake-up for a quarter of the backlog, not one for each request. */
		err = vmcg_queue_wait_executed(queue, executed + 1 + waiting / 4);
		if (err)
			return err;
	}
}

void vmcg_queue_post(struct vmcg_queue *queue, const struct vmcg_request *request, __u32 offset,
		     __u32 bytes)
{
	struct vmcg_producer *producer = queue->producer;
	__u32 slot = producer->produced % VMCG_RING_SLOTS;

	queue->ring->requests[slot] = *request;
	producer->starts[slot] = offset - queue->base;
	producer->head = offset - queue->base + aligned(bytes);
	__atomic_store_n(&producer->produced, producer->produced + 1, __ATOMIC_RELEASE);
	if (vmcg_index_publish(&queue->ring->produced, producer->produced))
		queue->ops->notify(queue);
}

int vmcg_queue_send(struct vmcg_queue *queue, const struct vmcg_request *request)
{
	__u32 offset;
	int err = vmcg_queue_reserve(queue, 0, &offset);

	if (!err)
		vmcg_queue_post(queue, request, offset, 0);
	return err;
}

int vmcg_queue_finish(struct vmcg_queue *queue, __u32 *value)
{
	return vmcg_queue_outcome(queue, queue->producer->produced, value);
}

int vmcg_queue_outcome(struct vmcg_queue *queue, __u32 seq, __u32 *value)
{
	const struct vmcg_completion *done = &queue->ring->completions[(seq - 1) % VMCG_RING_SLOTS];
	int err = vmcg_queue_wait_executed(queue, seq);

	if (err)
		return err;
	if (value)
		*value = __atomic_load_n(&done->value, __ATOMIC_RELAXED);
	switch (__atomic_load_n(&done->status, __ATOMIC_RELAXED)) {
	case VMCG_STATUS_OK:
		return 0;
	case VMCG_STATUS_NO_MEMORY:
		return -ENOMEM;
	default:
		return -EINVAL;
	}
}

void vmcg_queue_recover(struct vmcg_queue *queue)
{
	vmcg_index_publish(&queue->ring->produced, queue->producer->produced);
	queue->ops->notify(queue);
}
