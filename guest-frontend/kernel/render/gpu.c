// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/slab.h>

#include "gpu.h"

/* A busy program takes the lock sooner than this, and so no thread is woken for its chores. */
#define CHORES_DELAY_MS 20

int vmcg_gpu_alloc_id(struct vmcg_gpu *gpu, u32 *id)
{
	/* In rotation, so that an id which a program still remembers names nothing for long. */
	int err = xa_alloc_cyclic(&gpu->ids, id, NULL, XA_LIMIT(1, VMCG_RENDER_ID_MAX),
				  &gpu->next_id, GFP_KERNEL);

	return err < 0 ? -ENOMEM : 0;
}

void vmcg_gpu_free_id(struct vmcg_gpu *gpu, u32 id)
{
	xa_erase(&gpu->ids, id);
}

static int send_chore(struct vmcg_gpu *gpu, const struct vmcg_chore *chore)
{
	const bool context = chore->op == VMCG_RENDER_CONTEXT_DESTROY;
	int err;

	if (chore->op == VMCG_RENDER_RESOURCE_DETACH)
		return vmcg_resource_detach(&gpu->render, chore->context, &chore->resource);
	err = context ? vmcg_context_destroy(&gpu->render, chore->context)
		      : vmcg_resource_destroy(&gpu->render, &chore->resource);
	if (!err)
		vmcg_gpu_free_id(gpu, context ? chore->context : chore->resource.info.id);
	return err;
}

int vmcg_gpu_send_chores(struct vmcg_gpu *gpu)
{
	struct vmcg_chore *chore, *next;
	LIST_HEAD(chores);
	int err = 0;

	spin_lock(&gpu->chores_lock);
	list_splice_init(&gpu->chores, &chores);
	spin_unlock(&gpu->chores_lock);

	list_for_each_entry_safe(chore, next, &chores, node) {
		err = send_chore(gpu, chore);
		if (err)
			break;
		list_del(&chore->node);
		kfree(chore);
	}
	if (err) {
		/* The work that each chore scheduled is still to come, or waits for our lock. */
		spin_lock(&gpu->chores_lock);
		list_splice(&chores, &gpu->chores);
		spin_unlock(&gpu->chores_lock);
	}
	return err;
}

int vmcg_gpu_lock(struct vmcg_gpu *gpu)
{
	int err = vmcg_lane_lock(gpu->lane);

	if (err)
		return err;
	err = vmcg_queue_lost(&gpu->render.queue) ? -ENODEV : vmcg_gpu_send_chores(gpu);
	if (err)
		vmcg_lane_unlock(gpu->lane);
	return err;
}

void vmcg_gpu_unlock(struct vmcg_gpu *gpu)
{
	vmcg_lane_unlock(gpu->lane);
}

static void chores_work(struct work_struct *work)
{
	struct vmcg_gpu *gpu = container_of(work, struct vmcg_gpu, chores_work.work);

	if (!vmcg_gpu_lock(gpu))
		vmcg_gpu_unlock(gpu);
}

void vmcg_gpu_leave_chore(struct vmcg_gpu *gpu, struct vmcg_chore *chore)
{
	spin_lock(&gpu->chores_lock);
	list_add_tail(&chore->node, &gpu->chores);
	spin_unlock(&gpu->chores_lock);
	queue_delayed_work(system_long_wq, &gpu->chores_work, msecs_to_jiffies(CHORES_DELAY_MS));
}

int vmcg_gpu_init_lane(struct vmcg_lane *lane)
{
	struct vmcg_gpu *gpu = kzalloc(sizeof(*gpu), GFP_KERNEL);

	if (!gpu)
		return -ENOMEM;
	gpu->render.scratch = kvmalloc(VMCG_RENDER_BLOCK_MAX_BYTES, GFP_KERNEL);
	if (!gpu->render.scratch) {
		kfree(gpu);
		return -ENOMEM;
	}
	gpu->lane = lane;
	xa_init_flags(&gpu->ids, XA_FLAGS_ALLOC1);
	spin_lock_init(&gpu->chores_lock);
	INIT_LIST_HEAD(&gpu->chores);
	INIT_DELAYED_WORK(&gpu->chores_work, chores_work);
	vmcg_lane_bind(lane, &gpu->render.queue);
	return 0;
}

void vmcg_gpu_stop_lane(struct vmcg_lane *lane)
{
	cancel_delayed_work_sync(&vmcg_gpu_of(lane)->chores_work);
}

void vmcg_gpu_free_lane(struct vmcg_lane *lane)
{
	struct vmcg_gpu *gpu = vmcg_gpu_of(lane);
	struct vmcg_chore *chore, *next;

	list_for_each_entry_safe(chore, next, &gpu->chores, node)
		kfree(chore);
	xa_destroy(&gpu->ids);
	kvfree(gpu->render.scratch);
	kfree(gpu);
}
