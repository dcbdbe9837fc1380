/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The Xen transport: how a frontend and the mediator set up a V-Channel (channel.h).
 *
 * The device's type is "vmcg" and its number is 0. Numbers in xenstore are decimal.
 *
 * Backend keys, in /local/domain/BACKEND/backend/vmcg/DOMID/0, besides xenbus's own
 * ---------------------------------------------------------------------------------
 *   version-min, version-max   the protocol versions on offer
 *   features                   the feature bits on offer
 *   window-bytes               the size of the window
 *   error                      why the last channel ended or was refused, if it did by a fault
 *
 * Frontend keys, in /local/domain/DOMID/device/vmcg/0, besides xenbus's own
 * -------------------------------------------------------------------------
 *   version                    the version that it speaks. If the offer has none that it knows, it
 *                              still writes its own and goes to Initialised, without the keys
 *                              below, so that both sides can say why they refuse.
 *   features                   the feature bits that it will use
 *   directory-ref              the grant reference of the first struct vmcg_directory
 *   event-channel              an unbound port for the backend
 *
 * The directory lists a writable grant for each page of the channel, in order: VMCG_CONTROL_BYTES
 * and then window-bytes. Its own pages are granted read-only, and read once.
 *
 * States
 * ------
 *   frontend        backend
 *   Initialising    InitWait     The offer is written.
 *   Initialised                  The frontend has granted a new channel and written its keys.
 *                   Connected    The backend has read the directory and bound the port.
 *   Connected
 *
 * The frontend leaves by going to Closing or Closed. The backend leaves when it refuses the
 * frontend's keys, when the channel ends or when the device is detached. Either way:
 *
 *                   Closing      The channel is lost: the frontend fails its fences. May be skipped.
 *                   Closed       The backend has nothing mapped. Only now may the grants be ended.
 *   Closed
 *
 * A backend in Closed whose `online` is 1 returns to InitWait when the frontend is in Initialising,
 * which a frontend that is still loaded goes to by itself, after a pause that grows while attempts
 * keep failing. A mediator that starts and finds a device past InitWait sets it to Closed. A frontend
 * that goes to Initialising from any other state ends its channel, if it has one. When `online` is 0
 * the backend removes both directories once the frontend is Closed, or after a few seconds.
 */
#ifndef VMCG_PROTOCOL_XENBUS_H
#define VMCG_PROTOCOL_XENBUS_H

#include "channel.h"

#define VMCG_XENBUS_TYPE "vmcg"

#define VMCG_KEY_VERSION_MIN "version-min"
#define VMCG_KEY_VERSION_MAX "version-max"
#define VMCG_KEY_WINDOW_BYTES "window-bytes"
#define VMCG_KEY_ERROR "error"
#define VMCG_KEY_VERSION "version"
#define VMCG_KEY_FEATURES "features"
#define VMCG_KEY_DIRECTORY_REF "directory-ref"
#define VMCG_KEY_EVENT_CHANNEL "event-channel"

#define VMCG_DIRECTORY_REFS 1023U

struct vmcg_directory {
	__u32 next; /* the grant reference of the next page, if more references are needed */
	__u32 refs[VMCG_DIRECTORY_REFS];
};
VMCG_ASSERT(sizeof(struct vmcg_directory) == VMCG_PAGE_BYTES);

#endif
