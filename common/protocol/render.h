/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The render queue: virgl contexts, resources and command streams.
 *
 * The frontend chooses the ids of contexts and resources, from 1 to VMCG_RENDER_ID_MAX, so that
 * creating one needs no reply. A context can name only the resources that are attached to it.
 * Resources live on the host alone; their contents move by struct vmcg_transfer.
 */
#ifndef VMCG_PROTOCOL_RENDER_H
#define VMCG_PROTOCOL_RENDER_H

#include "channel.h"

/*
 * Writes virgl capability set args[0], version args[1] (0 for the newest), to the request's bytes,
 * cut to their length. The completion's value is the set's whole size. A set that does not exist
 * is VMCG_STATUS_INVALID.
 */
#define VMCG_RENDER_GET_CAPS 1
/* Creates or destroys `context`. Destroying it leaves its resources alive. */
#define VMCG_RENDER_CONTEXT_CREATE 2
#define VMCG_RENDER_CONTEXT_DESTROY 3
/* args are a struct vmcg_resource_info. Also attaches it to `context`, unless that is 0. */
#define VMCG_RENDER_RESOURCE_CREATE 4
/* args[0] is the resource. Destroying it detaches it from every context. */
#define VMCG_RENDER_RESOURCE_DESTROY 5
#define VMCG_RENDER_RESOURCE_ATTACH 6
#define VMCG_RENDER_RESOURCE_DETACH 7
/*
 * Runs a command block in `context`. The request's bytes, at most VMCG_RENDER_BLOCK_MAX_BYTES, are
 * whole virgl commands: a header word (length in words << 16 | object type << 8 | opcode) and that
 * many words. Opcodes are those of virgl up to VMCG_VIRGL_LINK_SHADER, less the ones that
 * vmcg_virgl_allowed() refuses, and VMCG_CMD_TRANSFER. A command that the renderer refuses ends
 * the block with VMCG_STATUS_INVALID.
 */
#define VMCG_RENDER_SUBMIT 8
/* Flag of SUBMIT: another block of this context follows at once, so this one needs no flush. */
#define VMCG_RENDER_MORE 1U

#define VMCG_RENDER_ID_MAX 0x7ffffffeU
#define VMCG_RENDER_BLOCK_MAX_BYTES (272U << 10)
#define VMCG_RENDER_CAPS_MAX_BYTES 8192U
/* Per domain. Beyond these, creating one fails with VMCG_STATUS_NO_MEMORY. */
#define VMCG_RENDER_CONTEXTS_MAX 1024U
#define VMCG_RENDER_RESOURCES_MAX (1U << 20)

/* The fields of virtio-gpu's RESOURCE_CREATE_3D, with the same meanings. */
struct vmcg_resource_info {
	__u32 id;
	__u32 target;
	__u32 format;
	__u32 bind;
	__u32 width;
	__u32 height;
	__u32 depth;
	__u32 array_size;
	__u32 last_level;
	__u32 samples;
	__u32 flags;
	__u32 reserved;
};
VMCG_ASSERT(sizeof(struct vmcg_resource_info) == 48);

/*
 * A command that moves a rectangle of one layer of a resource, or a range of a buffer, to or from
 * the window. The rectangle is packed: `size` bytes, in rows of `stride` bytes. The window holds
 * `bytes` of them, from byte `skip` on, at `offset`.
 *
 * An upload is always whole (skip is 0, bytes is size): the frontend cuts a large one into smaller
 * rectangles. A readback cannot be cut like that, because for some formats the renderer reads only
 * from the origin. So a large one repeats its rectangle with rising `skip`: the backend reads all
 * of it when skip is 0, and serves the later pieces, which must follow at once, from that copy.
 */
#define VMCG_CMD_TRANSFER 0xf0U
#define VMCG_TRANSFER_SYNCHRONIZED 1U /* wait for earlier commands that use the resource */
#define VMCG_TRANSFER_READBACK 2U
#define VMCG_TRANSFER_MAX_BYTES (1U << 30)

struct vmcg_transfer {
	__u32 header; /* 13 << 16 | VMCG_CMD_TRANSFER */
	__u32 flags;
	__u32 resource;
	__u32 level;
	__u32 x;
	__u32 y;
	__u32 layer;
	__u32 width;
	__u32 height;
	__u32 stride;
	__u32 size;
	__u32 skip;
	__u32 offset;
	__u32 bytes;
};
VMCG_ASSERT(sizeof(struct vmcg_transfer) == 56);
#define VMCG_TRANSFER_HEADER (13U << 16 | VMCG_CMD_TRANSFER)

/* The values of the virgl protocol that either side looks at. */
#define VMCG_VIRGL_CLEAR 7U
#define VMCG_VIRGL_DRAW_VBO 8U
#define VMCG_VIRGL_BLIT 16U
#define VMCG_VIRGL_SET_SUB_CTX 28U
#define VMCG_VIRGL_LAUNCH_GRID 37U
#define VMCG_VIRGL_SET_DEBUG_FLAGS 41U
#define VMCG_VIRGL_TRANSFER3D 43U
#define VMCG_VIRGL_END_TRANSFERS 44U
#define VMCG_VIRGL_COPY_TRANSFER3D 45U
#define VMCG_VIRGL_PIPE_RESOURCE_CREATE 48U
#define VMCG_VIRGL_PIPE_RESOURCE_SET_TYPE 49U
#define VMCG_VIRGL_GET_MEMORY_INFO 50U
#define VMCG_VIRGL_LINK_SHADER 52U
#define VMCG_VIRGL_TARGET_BUFFER 0U
#define VMCG_VIRGL_FORMAT_R8 64U
#define VMCG_VIRGL_BIND_CUSTOM (1U << 17)
#define VMCG_VIRGL_BIND_STAGING (1U << 19)

/* The refused commands need guest memory behind a resource, or change the host's logging. */
static inline int vmcg_virgl_allowed(__u32 opcode)
{
	switch (opcode) {
	case VMCG_VIRGL_SET_DEBUG_FLAGS:
	case VMCG_VIRGL_TRANSFER3D:
	case VMCG_VIRGL_COPY_TRANSFER3D:
	case VMCG_VIRGL_PIPE_RESOURCE_CREATE:
	case VMCG_VIRGL_PIPE_RESOURCE_SET_TYPE:
	case VMCG_VIRGL_GET_MEMORY_INFO:
		return 0;
	default:
		return opcode <= VMCG_VIRGL_LINK_SHADER;
	}
}

#endif
