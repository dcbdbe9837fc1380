// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/slab.h>
#include <asm/xen/hypercall.h>
#include <xen/events.h>

#include "engine.h"
#include "link.h"

/* A mediator that is killed writes no state and sends no event. This is how late we may notice. */
#define WATCHDOG_JIFFIES HZ

#define for_each_lane(lane, link)                                                                  \
	for (lane = (link)->lanes; lane < (link)->lanes + VMCG_QUEUES; lane++)                     \
		if (lane->queue)

bool vmcg_link_lost(const struct vmcg_link *link)
{
	return READ_ONCE(link->lost);
}

u32 vmcg_link_fatal(const struct vmcg_link *link)
{
	const struct vmcg_channel *channel = link->grants.memory;

	return READ_ONCE(channel->fatal);
}

bool vmcg_link_bound(const struct vmcg_link *link)
{
	struct evtchn_status status = {.dom = DOMID_SELF, .port = link->port};

	/* If Xen will not say, assume that it is. */
	return HYPERVISOR_event_channel_op(EVTCHNOP_status, &status) ||
	       status.status == EVTCHNSTAT_interdomain;
}

void vmcg_link_lose(struct vmcg_link *link)
{
	struct vmcg_lane *lane;
	unsigned long flags;

	spin_lock_irqsave(&link->lock, flags);
	if (!link->lost) {
		WRITE_ONCE(link->lost, true);
		if (link->on_lost)
			mod_delayed_work(system_freezable_wq, link->on_lost, 0);
	}
	spin_unlock_irqrestore(&link->lock, flags);

	for_each_lane(lane, link) {
		vmcg_queue_set_lost(lane->queue);
		vmcg_lane_wake(lane);
	}
}

void vmcg_link_notify(struct vmcg_link *link)
{
	unsigned long flags;

	spin_lock_irqsave(&link->lock, flags);
	if (link->irq)
		notify_remote_via_irq(link->irq);
	spin_unlock_irqrestore(&link->lock, flags);
}

static irqreturn_t link_interrupt(int irq, void *data)
{
	struct vmcg_link *link = data;
	struct vmcg_lane *lane;
	u32 progress = 0;

	if (vmcg_link_fatal(link))
		vmcg_link_lose(link);
	for_each_lane(lane, link) {
		progress += vmcg_index_read(&lane->queue->ring->executed) +
			    vmcg_index_read(&lane->queue->ring->retired);
		vmcg_lane_wake(lane);
	}
	/* Xen's event code slows down a backend that keeps interrupting us for nothing. */
	xen_irq_lateeoi(irq, progress == link->progress ? XEN_EOI_FLAG_SPURIOUS : 0);
	link->progress = progress;
	return IRQ_HANDLED;
}

void vmcg_link_watch(struct vmcg_link *link)
{
	queue_delayed_work(system_freezable_wq, &link->watchdog, WATCHDOG_JIFFIES);
}

/* It completes nothing, so that a lost notification shows as a hang and not as a slow guest. */
static void link_watchdog(struct work_struct *work)
{
	struct vmcg_link *link = container_of(work, struct vmcg_link, watchdog.work);
	struct vmcg_lane *lane;

	if (vmcg_link_lost(link))
		return;
	if (vmcg_link_fatal(link) || !vmcg_link_bound(link)) {
		vmcg_link_lose(link);
		return;
	}
	for_each_lane(lane, link) {
		if (vmcg_index_read(&lane->queue->ring->retired) != vmcg_queue_newest(lane->queue))
			vmcg_link_watch(link);
	}
}

static int init_lanes(struct vmcg_link *link, u32 features, u32 window_bytes)
{
	unsigned int number;

	vmcg_channel_init(link->grants.memory);
	for (number = 0; number < VMCG_QUEUES; number++) {
		const u32 base = vmcg_window_base(number, window_bytes);
		int err;

		if (!(features & BIT(number)))
			continue;
		vmcg_lane_init(&link->lanes[number], link, number, base, window_bytes - base);
		err = vmcg_engines[number]->init_lane(&link->lanes[number]);
		if (err)
			return err;
	}
	return 0;
}

static int open_event_channel(struct vmcg_link *link, struct xenbus_device *xendev)
{
	int err = xenbus_alloc_evtchn(xendev, &link->port);
	int irq;

	if (err)
		return err;
	irq = bind_evtchn_to_irqhandler_lateeoi(link->port, link_interrupt, 0, KBUILD_MODNAME,
						link);
	if (irq < 0) {
		xenbus_free_evtchn(xendev, link->port);
		return irq;
	}
	link->irq = irq;
	return 0;
}

struct vmcg_link *vmcg_link_create(struct xenbus_device *xendev, u32 features, u32 window_bytes,
				   struct delayed_work *on_lost)
{
	struct vmcg_link *link = kzalloc(sizeof(*link), GFP_KERNEL);
	int err;

	if (!link)
		return ERR_PTR(-ENOMEM);
	kref_init(&link->refs);
	spin_lock_init(&link->lock);
	INIT_DELAYED_WORK(&link->watchdog, link_watchdog);

	err = vmcg_grants_init(&link->grants, xendev->otherend_id,
			       VMCG_CONTROL_BYTES + window_bytes);
	if (!err)
		err = init_lanes(link, features, window_bytes);
	if (!err)
		err = open_event_channel(link, xendev);
	if (err) {
		vmcg_link_close(link, true);
		return ERR_PTR(err);
	}
	link->on_lost = on_lost;
	return link;
}

/* A channel is mapped once, by its worker, which starts on first use. */
static bool may_yet_map(struct vmcg_link *link)
{
	struct vmcg_lane *lane;

	for_each_lane(lane, link) {
		if (vmcg_index_read(&lane->queue->ring->executed) != VMCG_FIRST_INDEX)
			return false;
	}
	return vmcg_link_bound(link);
}

void vmcg_link_close(struct vmcg_link *link, bool released)
{
	const int irq = link->irq;

	spin_lock_irq(&link->lock);
	link->irq = 0;
	link->on_lost = NULL;
	spin_unlock_irq(&link->lock);

	vmcg_link_lose(link);
	vmcg_grants_end(&link->grants, !released && may_yet_map(link));
	if (irq)
		unbind_from_irqhandler(irq, link);
	vmcg_link_put(link);
}

static void link_free(struct kref *refs)
{
	struct vmcg_link *link = container_of(refs, struct vmcg_link, refs);
	struct vmcg_lane *lane;

	for_each_lane(lane, link)
		vmcg_engines[lane->number]->stop_lane(lane);
	cancel_delayed_work_sync(&link->watchdog);
	for_each_lane(lane, link)
		vmcg_engines[lane->number]->free_lane(lane);
	vmcg_grants_free(&link->grants);
	kfree(link);
}

void vmcg_link_get(struct vmcg_link *link)
{
	kref_get(&link->refs);
}

void vmcg_link_put(struct vmcg_link *link)
{
	kref_put(&link->refs, link_free);
}
