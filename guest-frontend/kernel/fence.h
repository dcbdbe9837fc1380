/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* dma_fences on a lane's `retired` index. They fail with -ENODEV when the link is lost. */
#ifndef VMCG_FENCE_H
#define VMCG_FENCE_H

#include <linux/dma-fence.h>

struct vmcg_lane;

/* A fence for everything posted on the lane so far, or NULL if memory is short. Needs no lock. */
struct dma_fence *vmcg_fence_create(struct vmcg_lane *lane);

/* Signals the fences that are due, and asks for an interrupt at the next. Any context. */
void vmcg_fences_signal(struct vmcg_lane *lane);

#endif
