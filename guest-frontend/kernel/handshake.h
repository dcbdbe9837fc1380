/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The frontend's side of the xenbus states in common/protocol/xenbus.h: it keeps a link up. */
#ifndef VMCG_HANDSHAKE_H
#define VMCG_HANDSHAKE_H

#include "device.h"

#define VMCG_REASON_BYTES 256

struct vmcg_handshake {
	struct xenbus_device *xendev;
	struct vmcg_device *device;
	struct xenbus_watch frontend_watch;
	struct xenbus_watch backend_watch; /* xenbus's watch thread owns it */
	struct delayed_work step;
	bool stopping;

	/* `step` owns the rest, and whoever has stopped or frozen it. */
	struct vmcg_link *link;		 /* until the backend has let go of it */
	u64 retry_at;			 /* in jiffies */
	unsigned long pause;		 /* the next one, in jiffies */
	char failure[VMCG_REASON_BYTES]; /* the last one logged since we were connected */
};

/* `handshake` starts zeroed. */
int vmcg_handshake_start(struct vmcg_handshake *handshake, struct xenbus_device *xendev,
			 struct vmcg_device *device);
/* Closes the link while workqueues are frozen. The next is made when they thaw. */
void vmcg_handshake_suspend(struct vmcg_handshake *handshake);
void vmcg_handshake_stop(struct vmcg_handshake *handshake);

#endif
