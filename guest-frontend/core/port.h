/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What the guest core needs from its surroundings: the kernel, or the C library. */
#ifndef VMCG_CORE_PORT_H
#define VMCG_CORE_PORT_H

#ifdef __KERNEL__
#include <linux/errno.h>
#include <linux/string.h>
#include <linux/types.h>
#else
#include <errno.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#endif

static inline __u32 vmcg_min(__u32 a, __u32 b)
{
	return a < b ? a : b;
}

#endif
