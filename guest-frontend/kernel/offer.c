// SPDX-License-Identifier: MIT OR GPL-2.0
#include "common/protocol/xenbus.h"
#include "offer.h"

static bool speaks(const struct vmcg_offer *offer)
{
	return offer->version_min <= VMCG_VERSION && offer->version_max >= VMCG_VERSION_MIN;
}

bool vmcg_offer_read(const char *backend, struct vmcg_offer *offer, char *why, size_t why_bytes)
{
	offer->version_min = xenbus_read_unsigned(backend, VMCG_KEY_VERSION_MIN, 0);
	offer->version_max = xenbus_read_unsigned(backend, VMCG_KEY_VERSION_MAX, 0);
	offer->features = xenbus_read_unsigned(backend, VMCG_KEY_FEATURES, 0) & VMCG_FEATURES;
	offer->window_bytes = xenbus_read_unsigned(backend, VMCG_KEY_WINDOW_BYTES, 0);

	if (!speaks(offer))
		snprintf(why, why_bytes,
			 "vmcgd speaks protocol versions %u to %u, and vmcg.ko %u to %u. Update %s",
			 offer->version_min, offer->version_max, VMCG_VERSION_MIN, VMCG_VERSION,
			 offer->version_min > VMCG_VERSION ? "vmcg.ko" : "vmcgd on the host");
	else if (!offer->features)
		snprintf(why, why_bytes, "vmcgd offers no engine that vmcg.ko has. Update vmcg.ko");
	else if (offer->window_bytes < VMCG_WINDOW_MIN_BYTES ||
		 offer->window_bytes > VMCG_WINDOW_MAX_BYTES ||
		 offer->window_bytes % VMCG_PAGE_BYTES)
		snprintf(why, why_bytes,
			 "vmcgd offers a window of %u bytes, not whole pages from %u to %u. "
			 "Restart it",
			 offer->window_bytes, VMCG_WINDOW_MIN_BYTES, VMCG_WINDOW_MAX_BYTES);
	else
		return true;
	return false;
}

static int write_keys(struct xenbus_transaction transaction, const char *directory,
		      const struct vmcg_offer *offer, const struct vmcg_link *link)
{
	const struct {
		const char *key;
		u32 value;
	} keys[] = {
		{VMCG_KEY_FEATURES, offer->features},
		{VMCG_KEY_DIRECTORY_REF, link ? vmcg_grants_directory(&link->grants) : 0},
		{VMCG_KEY_EVENT_CHANNEL, link ? link->port : 0},
	};
	const u32 version = speaks(offer) ? min(offer->version_max, VMCG_VERSION) : VMCG_VERSION;
	unsigned int i;
	int err;

	/* Writing would bring back a directory that the backend has just removed. */
	if (!xenbus_exists(transaction, directory, "state"))
		return -ENOENT;
	err = xenbus_printf(transaction, directory, VMCG_KEY_VERSION, "%u", version);
	for (i = 0; i < ARRAY_SIZE(keys) && !err; i++) {
		if (link)
			err = xenbus_printf(transaction, directory, keys[i].key, "%u",
					    keys[i].value);
		else if (xenbus_exists(transaction, directory, keys[i].key))
			err = xenbus_rm(transaction, directory, keys[i].key);
	}
	return err;
}

int vmcg_offer_answer(struct xenbus_device *xendev, const struct vmcg_offer *offer,
		      const struct vmcg_link *link)
{
	struct xenbus_transaction transaction;
	int err;

	do {
		err = xenbus_transaction_start(&transaction);
		if (err)
			return err;
		err = write_keys(transaction, xendev->nodename, offer, link);
		if (err) {
			xenbus_transaction_end(transaction, 1);
			return err;
		}
		err = xenbus_transaction_end(transaction, 0);
	} while (err == -EAGAIN);
	return err;
}
