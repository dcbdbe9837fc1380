// SPDX-License-Identifier: MIT OR GPL-2.0
#include "compute.h"

/* Pieces of a GET in flight: enough that neither side waits for the other to wake. */
#define GET_PIECES 8U

#ifdef __KERNEL__
#include <linux/uaccess.h>

static int copy_in(void *to, __u64 from, __u32 bytes)
{
	return copy_from_user(to, u64_to_user_ptr(from), bytes) ? -EFAULT : 0;
}

static int copy_out(__u64 to, const void *from, __u32 bytes)
{
	return copy_to_user(u64_to_user_ptr(to), from, bytes) ? -EFAULT : 0;
}
#else
static int copy_in(void *to, __u64 from, __u32 bytes)
{
	if (bytes)
		memcpy(to, (const void *)(size_t)from, bytes);
	return 0;
}

static int copy_out(__u64 to, const void *from, __u32 bytes)
{
	if (bytes)
		memcpy((void *)(size_t)to, from, bytes);
	return 0;
}
#endif

static int exchange(struct vmcg_queue *queue, __u32 client, struct vmcg_compute_call *call)
{
	struct vmcg_request request = {
		.op = VMCG_COMPUTE_EXCHANGE,
		.flags = call->flags,
		.context = client,
		.bytes = call->send_bytes > call->receive_bytes ? call->send_bytes
								: call->receive_bytes,
		.args = {call->send_bytes, call->receive_bytes},
	};
	__u32 replied;
	int err;

	if (call->flags & ~(VMCG_COMPUTE_REPLY | VMCG_COMPUTE_LINGER) ||
	    request.bytes > VMCG_COMPUTE_REQUEST_MAX_BYTES)
		return -EINVAL;
	err = vmcg_queue_reserve(queue, request.bytes, &request.offset);
	if (!err)
		err = copy_in(queue->window + request.offset, call->send, call->send_bytes);
	if (err)
		return err;
	vmcg_queue_post(queue, &request, request.offset, request.bytes);
	call->ticket = vmcg_queue_newest(queue);
	if (!(call->flags & VMCG_COMPUTE_REPLY)) {
		call->receive_bytes = 0;
		return 0;
	}
	err = vmcg_queue_finish(queue, &replied);
	if (err)
		return err;
	call->receive_bytes = vmcg_min(replied, call->receive_bytes);
	return copy_out(call->receive, queue->window + request.offset, call->receive_bytes);
}

static __u32 piece_bytes(const struct vmcg_queue *queue)
{
	return vmcg_min(queue->size / GET_PIECES, VMCG_COMPUTE_REQUEST_MAX_BYTES);
}

static struct vmcg_request piece_of(const struct vmcg_queue *queue, __u32 client,
				    const struct vmcg_compute_call *call, __u32 bytes, __u32 done)
{
	const __u64 position = call->position + done;

	return (struct vmcg_request){
		.op = call->op,
		.context = client,
		.bytes = vmcg_min(bytes - done, piece_bytes(queue)),
		.args = {(__u32)position, (__u32)(position >> 32)},
	};
}

/* A piece that the worker refuses ends the client, which its next exchange shows. */
static int put(struct vmcg_queue *queue, __u32 client, const struct vmcg_compute_call *call)
{
	__u32 done = 0;

	while (done < call->send_bytes) {
		struct vmcg_request request = piece_of(queue, client, call, call->send_bytes, done);
		int err = vmcg_queue_reserve(queue, request.bytes, &request.offset);

		if (!err)
			err = copy_in(queue->window + request.offset, call->send + done,
				      request.bytes);
		if (err)
			return err;
		vmcg_queue_post(queue, &request, request.offset, request.bytes);
		done += request.bytes;
	}
	return 0;
}

/*
 * A request's bytes are free for reuse once it is executed, which is before we have copied them. So
 * this takes the queue's whole part of the window, which also empties the ring, and deals it out.
 */
static int get(struct vmcg_queue *queue, __u32 client, const struct vmcg_compute_call *call)
{
	const __u32 piece = piece_bytes(queue), bytes = call->receive_bytes;
	__u32 base, first, asked = 0, i;
	int err = vmcg_queue_reserve(queue, queue->size, &base);

	if (!err)
		err = vmcg_queue_wait_executed(queue, vmcg_queue_newest(queue));
	first = vmcg_queue_newest(queue);
	for (i = 0; !err && i * piece < bytes; i++) {
		for (; asked < i + GET_PIECES && asked * piece < bytes; asked++) {
			struct vmcg_request request =
				piece_of(queue, client, call, bytes, asked * piece);

			request.offset = base + asked % GET_PIECES * piece;
			vmcg_queue_post(queue, &request, base, GET_PIECES * piece);
		}
		/* Where a piece was refused, the window still has other processes' bytes. */
		err = vmcg_queue_outcome(queue, first + i + 1, NULL);
		if (!err)
			err = copy_out(call->receive + i * piece,
				       queue->window + base + i % GET_PIECES * piece,
				       vmcg_min(bytes - i * piece, piece));
	}
	return err;
}

int vmcg_compute_serve(struct vmcg_queue *queue, __u32 client, struct vmcg_compute_call *call)
{
	const struct vmcg_request open = {.op = VMCG_COMPUTE_OPEN, .context = client};
	int err;

	if (call->send_bytes > VMCG_COMPUTE_CALL_MAX_BYTES ||
	    call->receive_bytes > VMCG_COMPUTE_CALL_MAX_BYTES)
		return -EINVAL;
	switch (call->op) {
	case VMCG_COMPUTE_OPEN:
		err = vmcg_queue_send(queue, &open);
		return err ? err : vmcg_queue_finish(queue, NULL);
	case VMCG_COMPUTE_EXCHANGE:
		return exchange(queue, client, call);
	case VMCG_COMPUTE_PUT:
		return put(queue, client, call);
	case VMCG_COMPUTE_GET:
		return get(queue, client, call);
	default:
		return -EINVAL;
	}
}

int vmcg_compute_close(struct vmcg_queue *queue, __u32 client)
{
	const struct vmcg_request request = {.op = VMCG_COMPUTE_CLOSE, .context = client};

	return vmcg_queue_send(queue, &request);
}
