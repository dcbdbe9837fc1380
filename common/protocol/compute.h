/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The compute queue, and vmcg.ko's device node for it.
 *
 * A client is one process's use of OpenCL. `context` names it in every request, and the frontend
 * sets that, so a process reaches no other's objects. The queue carries two streams of bytes for
 * each client: its messages, and the worker's replies. common/compute/messages.hpp defines both.
 * They may be cut anywhere. The worker keeps what it cannot act on yet, so a request never waits
 * for a kernel or a build, and no client holds the ring against the others.
 *
 * Waiting. A client whose EXCHANGE asked for replies and got none is waiting. While any client is,
 * `retired` stands still, and it catches up with `executed` when one of those has a reply or is
 * ended. So a client sleeps until its own request retires, and then asks again.
 *
 * Errors. Any process of a guest can write any bytes, so a malformed message, or one past a limit,
 * ends only its client. Requests for a client that is ended or unknown give VMCG_STATUS_INVALID.
 */
#ifndef VMCG_PROTOCOL_COMPUTE_H
#define VMCG_PROTOCOL_COMPUTE_H

#include <linux/ioctl.h>

#include "channel.h"

/* Makes the client. INVALID: the id is in use, or the host has no OpenCL. NO_MEMORY: too many. */
#define VMCG_COMPUTE_OPEN 1
/* Ends the client and frees its objects. */
#define VMCG_COMPUTE_CLOSE 2
/*
 * The first args[0] of the request's bytes are messages. With VMCG_COMPUTE_REPLY the worker then
 * writes up to args[1] bytes of replies over them, and the completion's value says how many.
 */
#define VMCG_COMPUTE_EXCHANGE 3
/*
 * Copy the request's bytes to or from the client's open transfer, at the position whose low and
 * high halves are args[0] and args[1]. These wait for the lease.
 */
#define VMCG_COMPUTE_PUT 4
#define VMCG_COMPUTE_GET 5

/* Flags of EXCHANGE. */
#define VMCG_COMPUTE_REPLY 1U
/* The caller would sleep next, so the worker may hold the request for work that is nearly done. */
#define VMCG_COMPUTE_LINGER 2U

#define VMCG_COMPUTE_REQUEST_MAX_BYTES (256U << 10)
#define VMCG_COMPUTE_CLIENTS_MAX 256U

/*
 * The device node. Each open file is one client, from its OPEN until it is closed.
 *
 * VMCG_COMPUTE_IOCTL_CALL does one operation other than CLOSE. It cuts PUT and GET, which may be of
 * up to VMCG_COMPUTE_CALL_MAX_BYTES, into requests. VMCG_COMPUTE_IOCTL_WAIT takes an EXCHANGE's
 * ticket as its argument, and sleeps until that retires. Errors are ENODEV if the channel is lost,
 * EINVAL and ENOMEM as the statuses above, and EFAULT.
 */
#define VMCG_COMPUTE_NODE "vmcg-compute"
#define VMCG_COMPUTE_CALL_MAX_BYTES (32U << 20)

struct vmcg_compute_call {
	__u16 op;
	__u16 flags;
	__u32 ticket;  /* out */
	__u64 send;    /* an address: messages, or the bytes to PUT */
	__u64 receive; /* an address: room for replies, or for the bytes to GET */
	__u32 send_bytes;
	__u32 receive_bytes; /* in: the room; out: what an EXCHANGE put there */
	__u64 position;	     /* of PUT and GET */
};
VMCG_ASSERT(sizeof(struct vmcg_compute_call) == 40);

#define VMCG_COMPUTE_IOCTL_CALL _IOWR('x', 0xc0, struct vmcg_compute_call)
#define VMCG_COMPUTE_IOCTL_WAIT _IO('x', 0xc1)

#endif
