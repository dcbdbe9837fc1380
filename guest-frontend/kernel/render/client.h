/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* An open descriptor: one virgl context, and the resources that it has handles for. */
#ifndef VMCG_RENDER_CLIENT_H
#define VMCG_RENDER_CLIENT_H

#include "object.h"

struct vmcg_file {
	struct vmcg_chore destroy; /* first, so that the chore frees the rest */
	struct vmcg_client client;
	struct vmcg_gpu *gpu;	   /* with a reference to its link */
	struct xarray attachments; /* by resource id */
	struct vmcg_polls polls;

	/* The queue's lock protects the rest. */
	enum {
		VMCG_CONTEXT_NONE,
		VMCG_CONTEXT_UNSURE,
		VMCG_CONTEXT_READY
	} context;
	struct list_head found; /* the objects that the core has looked up, with references */
};

/* Takes over the caller's reference to the lane's link, also when it returns an ERR_PTR. */
struct vmcg_file *vmcg_file_open(struct vmcg_lane *lane);
/* Its handles are closed by now. */
void vmcg_file_close(struct vmcg_file *file);

/* vmcg_gpu_lock(), which also creates the context. An open alone starts nothing on the host. */
int vmcg_file_lock(struct vmcg_file *file);
void vmcg_file_unlock(struct vmcg_file *file);

/* vmcg_resource_lost(), under the lock that vmcg_file_lock() refuses once the link is lost. */
void vmcg_file_lost(struct vmcg_file *file, struct vmcg_object *object);

/* For each handle that is opened or closed. Attaching creates the resource if it is new. */
int vmcg_file_attach(struct vmcg_file *file, struct vmcg_object *object);
void vmcg_file_detach(struct vmcg_file *file, struct vmcg_object *object);

#endif
