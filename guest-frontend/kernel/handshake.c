// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Every event only schedules step(), which reads both ends' states afresh, so that none can be
 * missed. The watches are our own and not xenbus's: after `xl restore` our directory appears late
 * and names a new backend, and xenbus has given up on the device by then.
 */
#include <linux/ctype.h>
#include <linux/delay.h>
#include <linux/slab.h>

#include "common/protocol/xenbus.h"
#include "handshake.h"
#include "offer.h"

#define FIRST_PAUSE_JIFFIES (HZ / 10)
#define LONGEST_PAUSE_JIFFIES (10UL * HZ)
/* How long unloading or suspending waits for the backend to let go, and how often it looks. */
#define RELEASE_JIFFIES (10 * HZ)
#define RELEASE_POLL_MS 20

struct states {
	const char *backend; /* its directory, or NULL */
	enum xenbus_state ours;
	enum xenbus_state theirs;
};

static char *read_backend_path(struct xenbus_device *xendev)
{
	char *path = xenbus_read(XBT_NIL, xendev->nodename, "backend", NULL);

	return IS_ERR(path) ? NULL : path;
}

/* The caller frees `backend`. */
static struct states read_states(struct xenbus_device *xendev)
{
	struct states states = {.backend = read_backend_path(xendev)};

	if (!states.backend)
		return states;
	states.ours = xenbus_read_unsigned(xendev->nodename, "state", XenbusStateUnknown);
	states.theirs = xenbus_read_unsigned(states.backend, "state", XenbusStateUnknown);
	/* The directory may be a new one, and xenbus writes no state that it believes is there. */
	xendev->state = states.ours;
	return states;
}

/* With a link we are past Initialising, so that state means that both directories are new. */
static bool backend_released(const struct states *states)
{
	return states->ours <= XenbusStateInitialising || states->theirs < XenbusStateInitWait ||
	       states->theirs == XenbusStateClosed;
}

/* An attempt that keeps failing for one reason is logged once. */
static void log_failure(struct vmcg_handshake *handshake, const char *why)
{
	vmcg_device_give_up(handshake->device);
	if (!strcmp(handshake->failure, why))
		return;
	strscpy(handshake->failure, why, sizeof(handshake->failure));
	dev_err_ratelimited(&handshake->xendev->dev, "cannot connect: %s\n", why);
}

static void read_backend_error(const char *backend, char *why, size_t why_bytes)
{
	char *text = backend ? xenbus_read(XBT_NIL, backend, VMCG_KEY_ERROR, NULL) : NULL;

	if (IS_ERR_OR_NULL(text)) {
		strscpy(why, "vmcgd has closed the channel", why_bytes);
		return;
	}
	snprintf(why, why_bytes, "vmcgd says: %s", text);
	kfree(text);
	for (; *why; why++) {
		if (!isascii(*why) || !isprint(*why))
			*why = '?';
	}
}

/* Fails everything that uses the link, and keeps new opens from it. */
static void withdraw_link(struct vmcg_handshake *handshake)
{
	vmcg_device_set_link(handshake->device, NULL);
	vmcg_link_lose(handshake->link);
}

static void close_link(struct vmcg_handshake *handshake, bool released)
{
	vmcg_device_set_link(handshake->device, NULL);
	vmcg_link_close(handshake->link, released);
	handshake->link = NULL;
}

static void enter_closed(struct vmcg_handshake *handshake)
{
	xenbus_frontend_closed(handshake->xendev);
	handshake->retry_at = get_jiffies_64() + handshake->pause;
	handshake->pause = min(2 * handshake->pause, LONGEST_PAUSE_JIFFIES);
}

static void answer_offer(struct vmcg_handshake *handshake, const char *backend)
{
	struct xenbus_device *xendev = handshake->xendev;
	struct vmcg_link *link = NULL;
	char why[VMCG_REASON_BYTES];
	struct vmcg_offer offer;
	int err;

	xendev->otherend_id = xenbus_read_unsigned(xendev->nodename, "backend-id", DOMID_INVALID);
	if (vmcg_offer_read(backend, &offer, why, sizeof(why)))
		link = vmcg_link_create(xendev, offer.features, offer.window_bytes,
					&handshake->step);
	else
		log_failure(handshake, why);

	err = PTR_ERR_OR_ZERO(link) ?: vmcg_offer_answer(xendev, &offer, link);
	if (!err) {
		handshake->link = link;
		xenbus_switch_state(xendev, XenbusStateInitialised);
		return;
	}
	if (!IS_ERR_OR_NULL(link))
		vmcg_link_close(link, true);
	snprintf(why, sizeof(why), "no channel with a window of %u KiB (%pe). %s",
		 offer.window_bytes >> 10, ERR_PTR(err),
		 "Check the guest's free memory and its max_grant_frames");
	log_failure(handshake, why);
	enter_closed(handshake);
}

static void log_end(struct vmcg_handshake *handshake, const struct states *states)
{
	char why[VMCG_REASON_BYTES];

	read_backend_error(states->backend, why, sizeof(why));
	if (states->ours == XenbusStateInitialised)
		log_failure(handshake, why);
	else if (system_state <= SYSTEM_RUNNING)
		dev_warn_ratelimited(&handshake->xendev->dev,
				     "channel lost (fatal code %u): %s. Restart its programs\n",
				     vmcg_link_fatal(handshake->link), why);
}

static void step_with_link(struct vmcg_handshake *handshake, const struct states *states)
{
	struct xenbus_device *xendev = handshake->xendev;

	if (backend_released(states)) {
		log_end(handshake, states);
		close_link(handshake, true);
		if (states->ours > XenbusStateInitialising)
			enter_closed(handshake);
		else
			queue_delayed_work(system_freezable_wq, &handshake->step, 0);
	} else if (states->theirs == XenbusStateClosing || states->ours >= XenbusStateClosing ||
		   vmcg_link_lost(handshake->link)) {
		withdraw_link(handshake);
		xenbus_switch_state(xendev, XenbusStateClosing);
	} else if (states->theirs == XenbusStateConnected &&
		   states->ours == XenbusStateInitialised) {
		handshake->pause = FIRST_PAUSE_JIFFIES;
		handshake->failure[0] = '\0';
		vmcg_device_set_link(handshake->device, handshake->link);
		xenbus_switch_state(xendev, XenbusStateConnected);
		dev_info_ratelimited(&xendev->dev, "connected to domain %d\n", xendev->otherend_id);
	}
}

static void step_without_link(struct vmcg_handshake *handshake, const struct states *states)
{
	const u64 now = get_jiffies_64();

	if (states->ours == XenbusStateUnknown)
		return;
	if (system_state > SYSTEM_RUNNING || !xenbus_read_unsigned(states->backend, "online", 0)) {
		vmcg_device_give_up(handshake->device);
		xenbus_frontend_closed(handshake->xendev);
	} else if (states->ours == XenbusStateInitialising) {
		if (states->theirs == XenbusStateInitWait)
			answer_offer(handshake, states->backend);
	} else if (states->ours != XenbusStateClosed) {
		/* After we have refused an offer, the backend gets the time to read why. */
		if (states->ours != XenbusStateInitialised || states->theirs != XenbusStateInitWait)
			enter_closed(handshake);
	} else if (time_before64(now, handshake->retry_at)) {
		queue_delayed_work(system_freezable_wq, &handshake->step,
				   handshake->retry_at - now);
	} else {
		xenbus_switch_state(handshake->xendev, XenbusStateInitialising);
	}
}

/* A state that we write fires our own watch, which takes the next step. */
static void step(struct work_struct *work)
{
	struct vmcg_handshake *handshake = container_of(work, struct vmcg_handshake, step.work);
	struct states states;

	if (READ_ONCE(handshake->stopping))
		return;
	states = read_states(handshake->xendev);
	if (handshake->link)
		step_with_link(handshake, &states);
	else
		step_without_link(handshake, &states);
	kfree(states.backend);
}

static void backend_changed(struct xenbus_watch *watch, const char *path, const char *token)
{
	struct vmcg_handshake *handshake =
		container_of(watch, struct vmcg_handshake, backend_watch);

	mod_delayed_work(system_freezable_wq, &handshake->step, 0);
}

/* One pending event is as good as many, and a backend cannot fill our memory with them. */
static bool none_pending(struct xenbus_watch *watch, const char *path, const char *token)
{
	return !watch->nr_pending;
}

static void unwatch_backend(struct vmcg_handshake *handshake)
{
	if (!handshake->backend_watch.node)
		return;
	unregister_xenbus_watch(&handshake->backend_watch);
	kfree(handshake->backend_watch.node);
	handshake->backend_watch.node = NULL;
}

/* Not in step(): unregistering waits for the watch thread, which waits for step() in a removal. */
static void frontend_changed(struct xenbus_watch *watch, const char *path, const char *token)
{
	struct vmcg_handshake *handshake =
		container_of(watch, struct vmcg_handshake, frontend_watch);
	const char *watched = handshake->backend_watch.node;
	char *backend = read_backend_path(handshake->xendev);

	if (backend && (!watched || strcmp(backend, watched))) {
		unwatch_backend(handshake);
		if (!xenbus_watch_path(handshake->xendev, backend, &handshake->backend_watch,
				       none_pending, backend_changed))
			backend = NULL; /* the watch has it now */
	}
	kfree(backend);
	mod_delayed_work(system_freezable_wq, &handshake->step, 0);
}

int vmcg_handshake_start(struct vmcg_handshake *handshake, struct xenbus_device *xendev,
			 struct vmcg_device *device)
{
	handshake->xendev = xendev;
	handshake->device = device;
	handshake->retry_at = get_jiffies_64();
	handshake->pause = FIRST_PAUSE_JIFFIES;
	INIT_DELAYED_WORK(&handshake->step, step);
	/* Loading the module then waits for the connection, also when it was loaded before. */
	xenbus_switch_state(xendev, XenbusStateInitialising);
	return xenbus_watch_path(xendev, xendev->nodename, &handshake->frontend_watch, none_pending,
				 frontend_changed);
}

/* It polls, because a removal may run in the one thread that delivers watches. */
static bool wait_for_release(struct vmcg_handshake *handshake)
{
	const unsigned long deadline = jiffies + RELEASE_JIFFIES;

	for (;;) {
		const struct states states = read_states(handshake->xendev);

		kfree(states.backend);
		if (backend_released(&states))
			return true;
		xenbus_switch_state(handshake->xendev, XenbusStateClosing);
		if (time_after(jiffies, deadline))
			return false;
		msleep(RELEASE_POLL_MS);
	}
}

static void leave(struct vmcg_handshake *handshake)
{
	bool released;

	if (!handshake->link)
		return;
	withdraw_link(handshake);
	released = wait_for_release(handshake);
	if (!released)
		dev_warn(&handshake->xendev->dev,
			 "vmcgd does not answer. Pages that it maps are freed when it lets go\n");
	close_link(handshake, released);
	xenbus_frontend_closed(handshake->xendev);
}

void vmcg_handshake_suspend(struct vmcg_handshake *handshake)
{
	leave(handshake);
	/* A suspension that is cancelled calls no hook and fires no watch. */
	mod_delayed_work(system_freezable_wq, &handshake->step, 0);
}

void vmcg_handshake_stop(struct vmcg_handshake *handshake)
{
	unregister_xenbus_watch(&handshake->frontend_watch);
	unwatch_backend(handshake);
	/* The link schedules a step when it is lost, so that step must find nothing to do. */
	WRITE_ONCE(handshake->stopping, true);
	cancel_delayed_work_sync(&handshake->step);
	leave(handshake);
	cancel_delayed_work_sync(&handshake->step);
	vmcg_device_give_up(handshake->device);
}
