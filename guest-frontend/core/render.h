/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * What the virtgpu ioctls do, apart from handles, memory and sleeping, which vmcg.ko and the local
 * library each supply. Functions that take a struct vmcg_render are locked, as in queue.h.
 */
#ifndef VMCG_CORE_RENDER_H
#define VMCG_CORE_RENDER_H

#include "common/protocol/render.h"
#include "queue.h"

/* Mesa's command buffers reach 260 KiB. */
#define VMCG_EXECBUFFER_MAX_BYTES (4U << 20)
#define VMCG_EXECBUFFER_MAX_HANDLES 65536U
#define VMCG_BACKING_MAX_BYTES (2U << 30)
/* How long a program that keeps polling a busy resource may be put to sleep. */
#define VMCG_POLL_SLEEP_US 2000U

struct vmcg_render {
	struct vmcg_queue queue;
	__u32 *scratch; /* VMCG_RENDER_BLOCK_MAX_BYTES, in which a block's commands are gathered */
};

struct vmcg_resource {
	struct vmcg_resource_info info;
	__u32 size;  /* of its backing, the guest memory that programs map */
	__u32 fence; /* the last request that used it */
};

/* One open descriptor: a context, and the resources that it may name. */
struct vmcg_client {
	__u32 context;
	/* NULL unless the client holds it. The resource must live until the core's call returns. */
	struct vmcg_resource *(*find)(struct vmcg_client *client, __u32 id);
	/* The address of the backing, for as long, or NULL if there is no memory for it. */
	void *(*map)(struct vmcg_client *client, struct vmcg_resource *resource);
};

/* A run of polls that found one resource busy, with next to no time between them. */
struct vmcg_polls {
	__u32 what;
	__u32 count; /* set it to 0 when the program does anything else */
	__u32 answered_us;
};

/* The arguments of the two TRANSFER ioctls. Strides of 0 mean those of the whole level. */
struct vmcg_box {
	__u32 level;
	__u32 stride;
	__u32 layer_stride;
	__u32 x, y, z;
	__u32 width, height, depth;
	__u32 offset;
};

int vmcg_render_param(__u64 param, int *value);
/* Copies at most `*bytes` of a capability set to `caps`, and sets `*bytes` to how many. */
int vmcg_render_caps(struct vmcg_render *render, __u32 set, __u32 version, void *caps,
		     __u32 *bytes);

int vmcg_context_create(struct vmcg_render *render, __u32 context);
int vmcg_context_destroy(struct vmcg_render *render, __u32 context);

/* The caller fills in `info` and `size`. Also attaches it to `context`, unless that is 0. */
int vmcg_resource_create(struct vmcg_render *render, __u32 context, struct vmcg_resource *resource);
int vmcg_resource_destroy(struct vmcg_render *render, const struct vmcg_resource *resource);
int vmcg_resource_attach(struct vmcg_render *render, __u32 context,
			 const struct vmcg_resource *resource);
int vmcg_resource_detach(struct vmcg_render *render, __u32 context,
			 const struct vmcg_resource *resource);
/* Makes the resource busy until the newest request retires. For each handle of an EXECBUFFER. */
void vmcg_resource_use(struct vmcg_render *render, struct vmcg_resource *resource);

/*
 * Mesa reads a query's buffer back until it says that the result is there, whatever errors it gets.
 * So call this, locked, when a WAIT or a readback fails with -ENODEV. It gives a query the result 0,
 * and leaves any other resource alone.
 */
void vmcg_resource_lost(struct vmcg_client *client, struct vmcg_resource *resource);

/*
 * Sends Mesa's command stream, with its transfers turned into copies through the window. Uploads
 * have left the backing, and readbacks have arrived in it, when this returns. The work's fence is
 * then vmcg_queue_newest(). `words` must be memory that nobody else can change.
 */
int vmcg_render_submit(struct vmcg_render *render, struct vmcg_client *client, const __u32 *words,
		       __u32 count);
int vmcg_render_transfer(struct vmcg_render *render, struct vmcg_client *client,
			 struct vmcg_resource *resource, const struct vmcg_box *box, bool readback);

/*
 * A program that only polls is waiting, and should cost no CPU. One that lets more than `gap_us` pass
 * between its polls has other things to do, and must not be held up.
 *
 * Call the first for each WAIT with NOWAIT that finds a resource busy. If it returns true, sleep until
 * the fence retires or for VMCG_POLL_SLEEP_US. Then call the second in any case. They need no lock.
 */
bool vmcg_poll_should_sleep(struct vmcg_polls *polls, const struct vmcg_resource *resource,
			    __u32 now_us, __u32 gap_us);
void vmcg_poll_answered(struct vmcg_polls *polls, __u32 now_us);

#endif
