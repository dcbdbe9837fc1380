/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Turns a client's calls into requests on the compute queue. */
#ifndef VMCG_CORE_COMPUTE_H
#define VMCG_CORE_COMPUTE_H

#include "common/protocol/compute.h"
#include "queue.h"

/* Locked. `call` is untrusted, and in the kernel its addresses are the calling process's. */
int vmcg_compute_serve(struct vmcg_queue *queue, __u32 client, struct vmcg_compute_call *call);
/* Locked. */
int vmcg_compute_close(struct vmcg_queue *queue, __u32 client);

#endif
