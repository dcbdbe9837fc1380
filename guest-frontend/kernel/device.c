// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/jiffies.h>
#include <linux/slab.h>

#include "device.h"

/* Long enough for vmcgd to restart. After it, programs are told at once that there is no device. */
#define RECONNECT_JIFFIES (15 * HZ)

struct vmcg_device *vmcg_device_create(struct device *parent)
{
	struct vmcg_device *device = kzalloc(sizeof(*device), GFP_KERNEL);

	if (!device)
		return NULL;
	kref_init(&device->refs);
	device->parent = parent;
	init_waitqueue_head(&device->changed);
	spin_lock_init(&device->lock);
	device->expected_until = get_jiffies_64() + RECONNECT_JIFFIES;
	return device;
}

static void device_free(struct kref *refs)
{
	kfree(container_of(refs, struct vmcg_device, refs));
}

void vmcg_device_get(struct vmcg_device *device)
{
	kref_get(&device->refs);
}

void vmcg_device_put(struct vmcg_device *device)
{
	kref_put(&device->refs, device_free);
}

void vmcg_device_set_link(struct vmcg_device *device, struct vmcg_link *link)
{
	spin_lock(&device->lock);
	if (device->link)
		device->expected_until = get_jiffies_64() + RECONNECT_JIFFIES;
	device->link = link;
	spin_unlock(&device->lock);
	wake_up_all(&device->changed);
}

void vmcg_device_give_up(struct vmcg_device *device)
{
	spin_lock(&device->lock);
	device->expected_until = get_jiffies_64();
	spin_unlock(&device->lock);
	wake_up_all(&device->changed);
}

/* Returns NULL while it is worth waiting. */
static struct vmcg_lane *try_open(struct vmcg_device *device, unsigned int queue)
{
	struct vmcg_lane *lane = NULL;

	spin_lock(&device->lock);
	if (!device->link) {
		if (time_after_eq64(get_jiffies_64(), device->expected_until))
			lane = ERR_PTR(-ENODEV);
	} else if (!device->link->lanes[queue].queue) {
		lane = ERR_PTR(-ENODEV);
	} else if (!vmcg_link_lost(device->link)) {
		vmcg_link_get(device->link);
		lane = &device->link->lanes[queue];
	}
	spin_unlock(&device->lock);
	return lane;
}

struct vmcg_lane *vmcg_device_open(struct vmcg_device *device, unsigned int queue)
{
	struct vmcg_lane *lane;
	long left = wait_event_killable_timeout(device->changed, (lane = try_open(device, queue)),
						RECONNECT_JIFFIES);

	return lane ?: ERR_PTR(left < 0 ? left : -ENODEV);
}
