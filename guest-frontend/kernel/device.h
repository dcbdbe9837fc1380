/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The device as its engines see it: it has a working link, or is between two. */
#ifndef VMCG_DEVICE_H
#define VMCG_DEVICE_H

#include <linux/device.h>
#include <linux/kref.h>

#include "link.h"

struct vmcg_device {
	struct kref refs;
	struct device *parent; /* valid until the engines are removed */
	wait_queue_head_t changed;
	spinlock_t lock; /* protects the rest */
	struct vmcg_link *link;
	u64 expected_until; /* in jiffies: how long an open waits for the next link */
};

struct vmcg_device *vmcg_device_create(struct device *parent);
void vmcg_device_get(struct vmcg_device *device);
void vmcg_device_put(struct vmcg_device *device);

/* Sets the link that new opens get, which its creator keeps alive meanwhile, or NULL. */
void vmcg_device_set_link(struct vmcg_device *device, struct vmcg_link *link);
/* No link is to be expected soon, so opens fail at once. */
void vmcg_device_give_up(struct vmcg_device *device);

/*
 * Returns the working link's lane for a queue, with a reference to the link, or an ERR_PTR. Just
 * after a link is lost, it waits for the next.
 */
struct vmcg_lane *vmcg_device_open(struct vmcg_device *device, unsigned int queue);

#endif
