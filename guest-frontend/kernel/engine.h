/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* An engine is the user of one queue: a device that programs open, and its state per V-Channel. */
#ifndef VMCG_ENGINE_H
#define VMCG_ENGINE_H

#include "common/protocol/channel.h"

struct vmcg_device;
struct vmcg_lane;

struct vmcg_engine {
	/*
	 * Registers the engine's device and returns it, or an ERR_PTR. It outlasts every link, so
	 * that its node keeps its name across reconnections.
	 */
	void *(*add)(struct vmcg_device *device);
	void (*remove)(void *added);
	/* Makes the state for a new link and calls vmcg_lane_bind(). Sends nothing. */
	int (*init_lane)(struct vmcg_lane *lane);
	/* The link is lost and has no user left. Every lane's own work stops before any is freed. */
	void (*stop_lane)(struct vmcg_lane *lane);
	void (*free_lane)(struct vmcg_lane *lane);
};

/* By queue number. NULL for a queue that this module does not use. */
extern const struct vmcg_engine *const vmcg_engines[VMCG_QUEUES];

extern const struct vmcg_engine vmcg_render_engine;
extern const struct vmcg_engine vmcg_compute_engine;

#endif
