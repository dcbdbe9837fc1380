/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The keys of the handshake: the backend's offer, and our answer. See common/protocol/xenbus.h. */
#ifndef VMCG_OFFER_H
#define VMCG_OFFER_H

#include "link.h"

struct vmcg_offer {
	u32 version_min;
	u32 version_max;
	u32 features; /* those that we have too */
	u32 window_bytes;
};

/* Reads the offer in the directory `backend`. Returns false, with `why`, if we cannot take it. */
bool vmcg_offer_read(const char *backend, struct vmcg_offer *offer, char *why, size_t why_bytes);

/* Writes our keys. With no link it writes only our version, so that the backend can say why. */
int vmcg_offer_answer(struct xenbus_device *xendev, const struct vmcg_offer *offer,
		      const struct vmcg_link *link);

#endif
