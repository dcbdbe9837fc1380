/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * A link is one V-Channel, from its grants to its last user. It goes through these steps, and
 * reconnecting makes a new one:
 *
 *   created   Its memory is granted and its event channel is open.
 *   lost      Every fence has failed, every sleeper is awake and nothing more can be sent.
 *   closed    The grants and the event channel are gone.
 *   freed     The last descriptor or object that used it is gone, and with it the memory.
 */
#ifndef VMCG_LINK_H
#define VMCG_LINK_H

#include <linux/kref.h>
#include <linux/workqueue.h>
#include <xen/xenbus.h>

#include "grants.h"
#include "lane.h"

struct vmcg_link {
	struct kref refs;
	struct vmcg_grants grants;
	struct vmcg_lane lanes[VMCG_QUEUES];
	evtchn_port_t port;
	u32 progress; /* the sum of the backend's indices at the last interrupt */
	struct delayed_work watchdog;
	bool lost;

	spinlock_t lock; /* orders the users of the next two with closing */
	int irq;	 /* 0 once closed */
	struct delayed_work *on_lost;
};

/*
 * Makes a link with a lane for each queue in `features`, or returns an ERR_PTR. `on_lost` is run on
 * system_freezable_wq if the link is lost before it is closed.
 */
struct vmcg_link *vmcg_link_create(struct xenbus_device *xendev, u32 features, u32 window_bytes,
				   struct delayed_work *on_lost);
/* Any context. */
void vmcg_link_lose(struct vmcg_link *link);
/* Also drops the creator's reference. `released` says that the backend has let go of the grants. */
void vmcg_link_close(struct vmcg_link *link, bool released);

void vmcg_link_get(struct vmcg_link *link);
/* May sleep. */
void vmcg_link_put(struct vmcg_link *link);

bool vmcg_link_lost(const struct vmcg_link *link);
/* The backend's VMCG_FATAL_ code. */
u32 vmcg_link_fatal(const struct vmcg_link *link);
/* Whether a process of the backend holds the other end of the event channel. */
bool vmcg_link_bound(const struct vmcg_link *link);

/* Rings the backend's doorbell. */
void vmcg_link_notify(struct vmcg_link *link);
/* Checks that the backend lives, for as long as it has work. Any context. */
void vmcg_link_watch(struct vmcg_link *link);

#endif
