/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The V-Channel: the memory that one domain shares with its worker.
 *
 * This header, ring.h, render.h, compute.h and one transport's header (xenbus.h or local.h) are the
 * whole protocol. Fields are little-endian. Reserved fields are written as zero.
 *
 *   0                         struct vmcg_channel: the status and one ring per queue
 *   VMCG_CONTROL_BYTES        the data window, of the size that the backend offered
 *
 * Each queue has a ring of its own, and the frontend gives each a part of the window of its own,
 * so one engine's backlog never blocks another's. Anything that does not fit in a request lies
 * in the window, and what is larger than the window streams through it in pieces.
 *
 * The life of a request
 * ---------------------
 * Request number n (modulo 2^32) lies in slot n % VMCG_RING_SLOTS, and its sequence number is
 * n + 1. Three indices count requests, and pass each of them in order:
 *
 *   produced   The frontend has written the request and its bytes in the window.
 *   executed   The backend has written the completion and any bytes that it returns. The slot and
 *              the request's part of the window are the frontend's again.
 *   retired    The device has finished the request's work. This is the fence.
 *
 * Before it connects, the frontend zeroes struct vmcg_channel and sets the three indices of each
 * ring to one value, which may be any. From then on produced - executed <= VMCG_RING_SLOTS. The
 * backend looks at no ring before the first doorbell, so the first request must ring it.
 *
 * Errors
 * ------
 * A request that is well-formed but cannot be carried out fails alone, with a status in its
 * completion. One that no correct frontend sends ends the channel: the backend writes the reason
 * to `fatal`, notifies, and reads no more. The frontend then fails every fence and every
 * descriptor, and may connect again with a new channel. Neither side trusts what the other wrote.
 *
 * Versions
 * --------
 * The backend offers a range of versions and its feature bits. The frontend answers with one
 * version in that range and the features that it will use; bits that the backend does not know are
 * ignored. New queues, operations and flags come with a feature bit, and the version changes only
 * if this layout does.
 */
#ifndef VMCG_PROTOCOL_CHANNEL_H
#define VMCG_PROTOCOL_CHANNEL_H

#include <linux/types.h>

#ifdef __cplusplus
#define VMCG_ASSERT(condition) static_assert(condition, #condition)
#else
#define VMCG_ASSERT(condition) _Static_assert(condition, #condition)
#endif

#define VMCG_VERSION 1U
#define VMCG_VERSION_MIN 1U

/* Feature bit q says that queue q is served. Bits 4 to 31 are not assigned. */
#define VMCG_FEATURE_RENDER (1U << VMCG_QUEUE_RENDER)
#define VMCG_FEATURE_COMPUTE (1U << VMCG_QUEUE_COMPUTE)
#define VMCG_FEATURES (VMCG_FEATURE_RENDER | VMCG_FEATURE_COMPUTE)

#define VMCG_QUEUE_RENDER 0
#define VMCG_QUEUE_COMPUTE 1
#define VMCG_QUEUE_VIDEO 2   /* reserved */
#define VMCG_QUEUE_SCREENS 3 /* reserved */
#define VMCG_QUEUES 4

#define VMCG_PAGE_BYTES 4096U
#define VMCG_CONTROL_BYTES (16U * VMCG_PAGE_BYTES)
/* A window's size is a multiple of VMCG_PAGE_BYTES in this range. */
#define VMCG_WINDOW_MIN_BYTES (1U << 20)
#define VMCG_WINDOW_MAX_BYTES (64U << 20)
#define VMCG_RING_SLOTS 128U

/* Values of vmcg_channel.fatal. */
#define VMCG_FATAL_NONE 0U
#define VMCG_FATAL_INDEX 1U   /* `produced` is more than a ring ahead, or went back */
#define VMCG_FATAL_REQUEST 2U /* an unknown operation or flag, or a malformed command block */
#define VMCG_FATAL_RANGE 3U   /* bytes outside the window, or more than an operation allows */
#define VMCG_FATAL_LOST 4U    /* the worker or the device is gone */

/* Values of vmcg_completion.status. */
#define VMCG_STATUS_OK 0U
#define VMCG_STATUS_INVALID 1U	 /* no such object, an id in use, or arguments that were refused */
#define VMCG_STATUS_NO_MEMORY 2U /* a limit was reached */

struct vmcg_request {
	__u16 op;    /* defined by the queue */
	__u16 flags; /* defined by the operation */
	__u32 context;
	__u32 offset; /* the request's bytes in the window, if it has any */
	__u32 bytes;
	__u32 args[12];
};
VMCG_ASSERT(sizeof(struct vmcg_request) == 64);

struct vmcg_completion {
	__u32 status;
	__u32 value; /* defined by the operation */
};
VMCG_ASSERT(sizeof(struct vmcg_completion) == 8);

/* A counter with one writer, and the reader's wish to be woken, a cache line each. See ring.h. */
struct vmcg_index {
	__u32 value;
	__u32 reserved0[15];
	__u32 wake;
	__u32 reserved1[15];
};
VMCG_ASSERT(sizeof(struct vmcg_index) == 128);

struct vmcg_ring {
	struct vmcg_index produced; /* written by the frontend */
	struct vmcg_index executed; /* written by the backend */
	struct vmcg_index retired;  /* written by the backend */
	__u8 reserved[2688];
	struct vmcg_completion completions[VMCG_RING_SLOTS];
	struct vmcg_request requests[VMCG_RING_SLOTS];
};
VMCG_ASSERT(sizeof(struct vmcg_ring) == 3UL * VMCG_PAGE_BYTES);

struct vmcg_channel {
	__u32 fatal; /* written once, by the backend */
	__u32 reserved0[15];
	__u32 notifications; /* the local transport's futex; unused on Xen */
	__u32 reserved1[1007];
	struct vmcg_ring rings[VMCG_QUEUES];
	__u8 reserved2[3 * VMCG_PAGE_BYTES];
};
VMCG_ASSERT(sizeof(struct vmcg_channel) == VMCG_CONTROL_BYTES);

#endif
