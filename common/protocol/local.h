/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The local transport: a V-Channel between processes of one machine.
 *
 * A process joins a domain by connecting to the mediator's socket ($VMCG_SOCKET) and sending a
 * struct vmcg_join with the domain's name ($VMCG_DOMAIN). Only the domain's owner may. The answer
 * is a struct vmcg_joined and, if it has no error, two descriptors:
 *
 *   a sealed memfd   the V-Channel, followed by VMCG_LOCAL_SHARED_BYTES of zeroes in which the
 *                    domain's processes keep what they have in common, and which the backend
 *                    ignores. The mediator has set the indices.
 *   an eventfd       the doorbell that wakes the backend
 *
 * The backend notifies by incrementing vmcg_channel.notifications and waking that futex, which
 * reaches every process of the domain at once.
 *
 * The process keeps the connection open. It uses only the ids whose bits from VMCG_LOCAL_ID_BITS
 * up equal its `client`, and when the connection closes, the backend destroys the objects with
 * those ids. If the mediator closes it, the channel is lost.
 */
#ifndef VMCG_PROTOCOL_LOCAL_H
#define VMCG_PROTOCOL_LOCAL_H

#include "channel.h"

/* Its first byte cannot start a line of JSON, which is what the CLI sends on the same socket. */
#define VMCG_JOIN_MAGIC 0x474d5601U
#define VMCG_NAME_MAX_BYTES 255U
#define VMCG_LOCAL_SHARED_BYTES VMCG_PAGE_BYTES
#define VMCG_LOCAL_ID_BITS 20
#define VMCG_LOCAL_CLIENTS_MAX 2046U

struct vmcg_join {
	__u32 magic;
	__u32 version_min;
	__u32 version_max;
	__u32 features;
	char domain[VMCG_NAME_MAX_BYTES + 1];
};
VMCG_ASSERT(sizeof(struct vmcg_join) == 272);

struct vmcg_joined {
	__u32 version;
	__u32 features; /* those that both sides have */
	__u32 window_bytes;
	__u32 client;	 /* 1 to VMCG_LOCAL_CLIENTS_MAX */
	char error[496]; /* empty, or why the process may not join */
};
VMCG_ASSERT(sizeof(struct vmcg_joined) == 512);

#endif
