// SPDX-License-Identifier: MIT OR GPL-2.0
#include "render.h"

/* From virtgpu_drm.h, which the kernel and libdrm keep in different places. */
#define PARAM_3D_FEATURES 1
#define PARAM_CAPSET_QUERY_FIX 2
#define PARAM_CONTEXT_INIT 6

#define POLLS_BEFORE_SLEEP 4

/* virgl's struct virgl_host_query_state. */
struct query_state {
	__u32 state;
	__u32 result_size;
	__u64 result;
};

#define QUERY_STATE_DONE 1

int vmcg_render_param(__u64 param, int *value)
{
	if (param < PARAM_3D_FEATURES || param > PARAM_CONTEXT_INIT)
		return -EINVAL;
	*value = param <= PARAM_CAPSET_QUERY_FIX;
	return 0;
}

int vmcg_render_caps(struct vmcg_render *render, __u32 set, __u32 version, void *caps, __u32 *bytes)
{
	struct vmcg_request request = {
		.op = VMCG_RENDER_GET_CAPS,
		.bytes = vmcg_min(*bytes, VMCG_RENDER_CAPS_MAX_BYTES),
		.args = {set, version},
	};
	__u32 size;
	int err;

	if (!request.bytes)
		return -EINVAL;
	err = vmcg_queue_reserve(&render->queue, request.bytes, &request.offset);
	if (err)
		return err;
	vmcg_queue_post(&render->queue, &request, request.offset, request.bytes);
	err = vmcg_queue_finish(&render->queue, &size);
	if (err)
		return err;
	*bytes = vmcg_min(request.bytes, size);
	memcpy(caps, render->queue.window + request.offset, *bytes);
	return 0;
}

int vmcg_context_create(struct vmcg_render *render, __u32 context)
{
	struct vmcg_request request = {.op = VMCG_RENDER_CONTEXT_CREATE, .context = context};
	int err = vmcg_queue_send(&render->queue, &request);

	/* Rare, and a program is better off knowing than drawing into nothing. */
	return err ? err : vmcg_queue_finish(&render->queue, NULL);
}

int vmcg_context_destroy(struct vmcg_render *render, __u32 context)
{
	struct vmcg_request request = {.op = VMCG_RENDER_CONTEXT_DESTROY, .context = context};

	return vmcg_queue_send(&render->queue, &request);
}

/* Only transfers name a staging buffer, and the window stands in for it there. */
static bool is_staging(const struct vmcg_resource *resource)
{
	return resource->info.bind == VMCG_VIRGL_BIND_STAGING;
}

/* Without fence descriptors, Mesa makes such a buffer for each fence, only to wait on it. */
static bool is_fence(const struct vmcg_resource *resource)
{
	return resource->info.bind == VMCG_VIRGL_BIND_CUSTOM && resource->info.width == 8;
}

static int send_for(struct vmcg_render *render, __u16 op, __u32 context,
		    const struct vmcg_resource *resource)
{
	struct vmcg_request request = {.op = op, .context = context, .args = {resource->info.id}};

	if (is_staging(resource) || is_fence(resource))
		return vmcg_queue_lost(&render->queue) ? -ENODEV : 0;
	if (op == VMCG_RENDER_RESOURCE_CREATE)
		memcpy(request.args, &resource->info, sizeof(resource->info));
	return vmcg_queue_send(&render->queue, &request);
}

int vmcg_resource_create(struct vmcg_render *render, __u32 context, struct vmcg_resource *resource)
{
	if (resource->size > VMCG_BACKING_MAX_BYTES)
		return -ENOMEM;
	resource->fence = is_fence(resource) ? vmcg_queue_newest(&render->queue)
					     : vmcg_index_read(&render->queue.ring->retired);
	return send_for(render, VMCG_RENDER_RESOURCE_CREATE, context, resource);
}

int vmcg_resource_destroy(struct vmcg_render *render, const struct vmcg_resource *resource)
{
	return send_for(render, VMCG_RENDER_RESOURCE_DESTROY, 0, resource);
}

int vmcg_resource_attach(struct vmcg_render *render, __u32 context,
			 const struct vmcg_resource *resource)
{
	return send_for(render, VMCG_RENDER_RESOURCE_ATTACH, context, resource);
}

int vmcg_resource_detach(struct vmcg_render *render, __u32 context,
			 const struct vmcg_resource *resource)
{
	return send_for(render, VMCG_RENDER_RESOURCE_DETACH, context, resource);
}

void vmcg_resource_use(struct vmcg_render *render, struct vmcg_resource *resource)
{
	/* Its bytes were copied during the submit, so Mesa may use a staging buffer again at once. */
	if (!is_staging(resource))
		__atomic_store_n(&resource->fence, vmcg_queue_newest(&render->queue),
				 __ATOMIC_RELAXED);
}

void vmcg_resource_lost(struct vmcg_client *client, struct vmcg_resource *resource)
{
	struct query_state *query;

	if (resource->info.bind != VMCG_VIRGL_BIND_CUSTOM ||
	    resource->info.width != sizeof(*query) || resource->size < sizeof(*query))
		return;
	query = client->map(client, resource);
	if (query) {
		query->result = 0;
		__atomic_store_n(&query->state, QUERY_STATE_DONE, __ATOMIC_RELEASE);
	}
}

bool vmcg_poll_should_sleep(struct vmcg_polls *polls, const struct vmcg_resource *resource,
			    __u32 now_us, __u32 gap_us)
{
	/* A look at each of several buffers of one submit is no wait, so the id counts too. */
	const __u32 what = __atomic_load_n(&resource->fence, __ATOMIC_RELAXED) + resource->info.id;

	if (__atomic_exchange_n(&polls->what, what, __ATOMIC_RELAXED) != what ||
	    now_us - __atomic_load_n(&polls->answered_us, __ATOMIC_RELAXED) > gap_us)
		__atomic_store_n(&polls->count, 0, __ATOMIC_RELAXED);
	return __atomic_add_fetch(&polls->count, 1, __ATOMIC_RELAXED) >= POLLS_BEFORE_SLEEP;
}

void vmcg_poll_answered(struct vmcg_polls *polls, __u32 now_us)
{
	__atomic_store_n(&polls->answered_us, now_us, __ATOMIC_RELAXED);
}
