// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/slab.h>

#include "client.h"

struct attachment {
	struct vmcg_chore detach; /* first, so that the chore frees the rest */
	/*
	 * With a reference. Some kernels let a handle be closed before object_open() has returned,
	 * and the attachment that this leaves behind lasts until the file is closed.
	 */
	struct vmcg_object *object;
	unsigned int handles; /* under the xarray's lock */
};

/* Another thread may close the handle at any time, so the object is held until the unlock. */
static struct vmcg_resource *find_resource(struct vmcg_client *client, u32 id)
{
	struct vmcg_file *file = container_of(client, struct vmcg_file, client);
	struct attachment *attachment;
	struct vmcg_object *object;

	xa_lock(&file->attachments);
	attachment = xa_load(&file->attachments, id);
	object = attachment ? attachment->object : NULL;
	if (object && list_empty(&object->found)) {
		drm_gem_object_get(&object->shmem.base);
		list_add(&object->found, &file->found);
	}
	xa_unlock(&file->attachments);
	return object ? &object->resource : NULL;
}

static void *map_resource(struct vmcg_client *client, struct vmcg_resource *resource)
{
	return vmcg_object_backing(container_of(resource, struct vmcg_object, resource));
}

struct vmcg_file *vmcg_file_open(struct vmcg_lane *lane)
{
	struct vmcg_file *file = kzalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);

	if (!file || vmcg_gpu_alloc_id(vmcg_gpu_of(lane), &file->client.context)) {
		kfree(file);
		vmcg_link_put(lane->link);
		return ERR_PTR(-ENOMEM);
	}
	file->gpu = vmcg_gpu_of(lane);
	file->client.find = find_resource;
	file->client.map = map_resource;
	xa_init_flags(&file->attachments, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&file->found);
	return file;
}

void vmcg_file_close(struct vmcg_file *file)
{
	struct vmcg_gpu *gpu = file->gpu;
	struct attachment *attachment;
	unsigned long id;

	/* They need no detach, since the context goes. */
	xa_for_each(&file->attachments, id, attachment) {
		vmcg_object_put(attachment->object);
		kfree(attachment);
	}
	xa_destroy(&file->attachments);
	if (file->context == VMCG_CONTEXT_NONE) {
		vmcg_gpu_free_id(gpu, file->client.context);
		kfree(file);
	} else {
		file->destroy.op = VMCG_RENDER_CONTEXT_DESTROY;
		file->destroy.context = file->client.context;
		vmcg_gpu_leave_chore(gpu, &file->destroy);
	}
	vmcg_link_put(gpu->lane->link);
}

static int create_context(struct vmcg_file *file)
{
	struct vmcg_render *render = &file->gpu->render;
	int err = 0;

	/* A process that shares the descriptor may have been killed before it had the answer. */
	if (file->context == VMCG_CONTEXT_UNSURE)
		err = vmcg_context_destroy(render, file->client.context);
	if (!err)
		err = vmcg_context_create(render, file->client.context);
	file->context = err ? VMCG_CONTEXT_UNSURE : VMCG_CONTEXT_READY;
	return err;
}

int vmcg_file_lock(struct vmcg_file *file)
{
	int err = vmcg_gpu_lock(file->gpu);

	if (err)
		return err;
	/* A program that does anything between its polls is not waiting. */
	WRITE_ONCE(file->polls.count, 0);
	if (file->context != VMCG_CONTEXT_READY)
		err = create_context(file);
	if (err)
		vmcg_gpu_unlock(file->gpu);
	return err;
}

void vmcg_file_unlock(struct vmcg_file *file)
{
	struct vmcg_object *object, *next;

	list_for_each_entry_safe(object, next, &file->found, found) {
		list_del_init(&object->found);
		vmcg_object_put(object);
	}
	vmcg_gpu_unlock(file->gpu);
}

void vmcg_file_lost(struct vmcg_file *file, struct vmcg_object *object)
{
	if (vmcg_lane_lock(file->gpu->lane))
		return;
	vmcg_resource_lost(&file->client, &object->resource);
	vmcg_lane_unlock(file->gpu->lane);
}

static bool add_handle(struct vmcg_file *file, u32 id)
{
	struct attachment *attachment;

	xa_lock(&file->attachments);
	attachment = xa_load(&file->attachments, id);
	if (attachment)
		attachment->handles++;
	xa_unlock(&file->attachments);
	return attachment;
}

static int send_attach(struct vmcg_file *file, struct vmcg_object *object)
{
	struct vmcg_render *render = &file->gpu->render;
	/* The last handle may have been closed since we took the lock, and its detach goes first. */
	int err = vmcg_gpu_send_chores(file->gpu);

	if (err)
		return err;
	if (object->created)
		return vmcg_resource_attach(render, file->client.context, &object->resource);
	err = vmcg_resource_create(render, file->client.context, &object->resource);
	object->created = !err;
	return err;
}

static int add_attachment(struct vmcg_file *file, struct vmcg_object *object)
{
	struct attachment *attachment = kzalloc(sizeof(*attachment), GFP_KERNEL_ACCOUNT);
	const u32 id = object->resource.info.id;
	int err = attachment ? xa_reserve(&file->attachments, id, GFP_KERNEL) : -ENOMEM;

	if (!err)
		err = send_attach(file, object);
	if (err) {
		xa_release(&file->attachments, id);
		kfree(attachment);
		return err;
	}
	attachment->detach.op = VMCG_RENDER_RESOURCE_DETACH;
	attachment->detach.context = file->client.context;
	attachment->detach.resource = object->resource;
	drm_gem_object_get(&object->shmem.base);
	attachment->object = object;
	attachment->handles = 1;
	xa_store(&file->attachments, id, attachment, GFP_KERNEL);
	return 0;
}

int vmcg_file_attach(struct vmcg_file *file, struct vmcg_object *object)
{
	int err;

	/* One of the two is from a link that is lost. */
	if (object->gpu != file->gpu)
		return -ENODEV;
	err = vmcg_file_lock(file);
	if (err)
		return err;
	if (!add_handle(file, object->resource.info.id))
		err = add_attachment(file, object);
	vmcg_file_unlock(file);
	return err;
}

void vmcg_file_detach(struct vmcg_file *file, struct vmcg_object *object)
{
	const u32 id = object->resource.info.id;
	struct attachment *attachment;
	bool last;

	xa_lock(&file->attachments);
	attachment = xa_load(&file->attachments, id);
	last = attachment && attachment->object == object && !--attachment->handles;
	if (last) {
		__xa_erase(&file->attachments, id);
		vmcg_gpu_leave_chore(file->gpu, &attachment->detach);
	}
	xa_unlock(&file->attachments);
	if (last)
		vmcg_object_put(object);
}
