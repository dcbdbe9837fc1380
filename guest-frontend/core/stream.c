// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Turns Mesa's command stream into command blocks. Mesa's transfers name guest memory, which the
 * host never sees, so each becomes copies through the window, in its place in the stream. A block
 * is its transfers' bytes followed by its commands, and ends when it is full or has a readback.
 */
#include "common/protocol/formats.h"
#include "render.h"

#define BLOCK_MAX_BYTES (2U << 20)
/* A larger upload goes round this much of the window, which stays in the CPU's cache. */
#define STREAM_SPAN_BYTES (2U << 20)
#define STREAM_BLOCK_BYTES (STREAM_SPAN_BYTES / 4)
#define DATA_ALIGN 64U
/* A buffer is cut at multiples of this. */
#define BUFFER_UNIT 4096U

/* The words of TRANSFER3D and COPY_TRANSFER3D. The first twelve are common to both. */
enum {
	WORD_RESOURCE = 1,
	WORD_LEVEL,
	WORD_USAGE,
	WORD_STRIDE,
	WORD_LAYER_STRIDE,
	WORD_X,
	WORD_Y,
	WORD_Z,
	WORD_WIDTH,
	WORD_HEIGHT,
	WORD_DEPTH,
	TRANSFER_OFFSET = 12,
	TRANSFER_DIRECTION,
	TRANSFER_WORDS,
	COPY_STAGING = 12,
	COPY_OFFSET,
	COPY_FLAGS,
	COPY_WORDS,
};

#define DIRECTION_TO_HOST 1
#define DIRECTION_FROM_HOST 2

struct block {
	struct vmcg_render *render;
	struct vmcg_client *client;
	bool open;
	__u32 capacity;
	__u32 span;
	__u32 offset;
	__u32 data_bytes;
	__u32 command_bytes;
};

/* One layer of a transfer, and where its rows lie in guest memory. */
struct rows {
	struct vmcg_transfer command;
	__u8 *memory;
	__u32 stride;
	__u32 count;
	__u32 height; /* of a row, in pixels */
};

static struct block block_for(struct vmcg_render *render, struct vmcg_client *client)
{
	struct block block = {.render = render, .client = client, .span = render->queue.size};

	/* Several fit in the window, so the host works on one while we fill the next. */
	block.capacity =
		vmcg_min(vmcg_queue_size(&render->queue) / 8, BLOCK_MAX_BYTES) & ~(DATA_ALIGN - 1);
	if (block.capacity < VMCG_QUEUE_MIN_BYTES)
		block.capacity = VMCG_QUEUE_MIN_BYTES;
	return block;
}

static void post(struct block *block, __u16 flags)
{
	struct vmcg_queue *queue = &block->render->queue;
	struct vmcg_request request = {
		.op = VMCG_RENDER_SUBMIT,
		.flags = flags,
		.context = block->client->context,
		.offset = block->offset + block->data_bytes,
		.bytes = block->command_bytes,
	};

	memcpy(queue->window + request.offset, block->render->scratch, request.bytes);
	vmcg_queue_post(queue, &request, block->offset, block->data_bytes + request.bytes);
	block->open = false;
}

/* The room for data that is left once `command_bytes` more are in. */
static __u32 data_room(const struct block *block, __u32 command_bytes)
{
	__u32 used = block->data_bytes + block->command_bytes + command_bytes;

	return used < block->capacity ? (block->capacity - used) & ~(DATA_ALIGN - 1) : 0;
}

static int make_room(struct block *block, __u32 command_bytes, __u32 data_bytes)
{
	int err;

	if (block->open) {
		if (block->command_bytes + command_bytes <= VMCG_RENDER_BLOCK_MAX_BYTES &&
		    data_room(block, command_bytes) > data_bytes)
			return 0;
		post(block, VMCG_RENDER_MORE);
	}
	block->data_bytes = 0;
	block->command_bytes = 0;
	if (data_room(block, command_bytes) <= data_bytes)
		return -E2BIG;
	err = vmcg_queue_reserve_within(&block->render->queue, block->capacity, block->span,
					&block->offset);
	block->open = !err;
	return err;
}

static void add_command(struct block *block, const void *command, __u32 bytes)
{
	memcpy((__u8 *)block->render->scratch + block->command_bytes, command, bytes);
	block->command_bytes += bytes;
}

/* Adds a transfer and returns where its bytes go in the window. */
static __u8 *add_transfer(struct block *block, struct vmcg_transfer *command)
{
	command->offset = block->offset + block->data_bytes;
	block->data_bytes += (command->bytes + DATA_ALIGN - 1) & ~(DATA_ALIGN - 1);
	add_command(block, command, sizeof(*command));
	return block->render->queue.window + command->offset;
}

static void copy_rows(__u8 *to, size_t to_stride, const __u8 *from, size_t from_stride,
		      size_t row_bytes, size_t count)
{
	size_t row;

	if (to_stride == row_bytes && from_stride == row_bytes) {
		memcpy(to, from, row_bytes * count);
		return;
	}
	for (row = 0; row < count; row++)
		memcpy(to + row * to_stride, from + row * from_stride, row_bytes);
}

static void stream_if_large(struct block *block, const struct vmcg_transfer *command, __u32 bytes)
{
	if (bytes <= STREAM_SPAN_BYTES || command->flags & VMCG_TRANSFER_READBACK)
		return;
	block->capacity = vmcg_min(block->capacity, STREAM_BLOCK_BYTES);
	block->span = STREAM_SPAN_BYTES;
}

static int move_rows(struct block *block, const struct rows *rows, bool last)
{
	const __u32 row_bytes = rows->command.stride;
	const bool readback = rows->command.flags & VMCG_TRANSFER_READBACK;
	/* Cutting costs the host a copy of a readback, so start a new block if that avoids it. */
	const __u32 least = rows->command.size < block->capacity - 4 * DATA_ALIGN
				    ? rows->command.size
				    : row_bytes;
	__u32 done, count;

	stream_if_large(block, &rows->command, rows->command.size);
	for (done = 0; done < rows->count; done += count) {
		struct vmcg_transfer piece = rows->command;
		__u8 *memory = rows->memory + (size_t)done * rows->stride;
		__u8 *window;
		int err = make_room(block, sizeof(piece), least);

		if (err)
			return err;
		count = vmcg_min(rows->count - done, data_room(block, sizeof(piece)) / row_bytes);
		piece.bytes = count * row_bytes;
		if (!readback) {
			piece.y += done * rows->height;
			piece.height =
				vmcg_min(count * rows->height, piece.height - done * rows->height);
			piece.size = piece.bytes;
			window = add_transfer(block, &piece);
			copy_rows(window, row_bytes, memory, rows->stride, row_bytes, count);
			continue;
		}
		/* Mesa always waits for a readback at once, so waiting here delays nothing. */
		piece.skip = done * row_bytes;
		window = add_transfer(block, &piece);
		post(block, last && done + count == rows->count ? 0 : VMCG_RENDER_MORE);
		err = vmcg_queue_finish(&block->render->queue, NULL);
		if (err)
			return err;
		copy_rows(memory, rows->stride, window, row_bytes, row_bytes, count);
	}
	return 0;
}

/* A buffer is one row that may be far longer than a block, so it goes as several ranges. */
static int move_buffer(struct block *block, struct rows *rows, bool last)
{
	__u32 left = rows->command.width;
	__u32 most;
	int err = 0;

	stream_if_large(block, &rows->command, left);
	most = (block->capacity - BUFFER_UNIT) & ~(BUFFER_UNIT - 1);
	while (left && !err) {
		__u32 bytes = vmcg_min(left, most);

		rows->command.width = bytes;
		rows->command.stride = bytes;
		rows->command.size = bytes;
		rows->stride = bytes;
		left -= bytes;
		err = move_rows(block, rows, last && !left);
		rows->command.x += bytes;
		rows->memory += bytes;
	}
	return err;
}

static __u32 blocks_in(__u32 pixels, __u32 block_pixels)
{
	return (pixels - 1) / block_pixels + 1;
}

static __u32 at_level(__u32 pixels, __u32 level)
{
	return pixels >> level ? pixels >> level : 1;
}

/* Moves `box` of `resource` to or from the backing of `store`. */
static int move_box(struct block *block, const struct vmcg_resource *resource,
		    struct vmcg_resource *store, const struct vmcg_box *box, __u32 flags, bool last)
{
	const struct vmcg_resource_info *info = &resource->info;
	const bool buffer = info->target == VMCG_VIRGL_TARGET_BUFFER;
	const struct vmcg_format format =
		vmcg_format_of(buffer ? VMCG_VIRGL_FORMAT_R8 : info->format);
	__u64 row_bytes, stride, layer_stride, end;
	struct rows rows;
	__u8 *memory;
	__u32 layer;
	int err = 0;

	if (!box->width || !box->height || !box->depth)
		return 0;
	if (!format.bytes || box->level >= 32 || (buffer && (box->height > 1 || box->depth > 1)))
		return -EINVAL;
	rows.height = format.height;
	rows.count = blocks_in(box->height, format.height);
	row_bytes = (__u64)blocks_in(box->width, format.width) * format.bytes;
	stride = buffer ? row_bytes : box->stride;
	if (!stride)
		stride = (__u64)blocks_in(at_level(info->width, box->level), format.width) *
			 format.bytes;
	if (stride < row_bytes || stride > VMCG_BACKING_MAX_BYTES)
		return -EINVAL;
	layer_stride = box->layer_stride;
	if (!layer_stride)
		layer_stride =
			stride * blocks_in(at_level(info->height, box->level), format.height);
	if (box->depth > 1 && layer_stride > VMCG_BACKING_MAX_BYTES)
		return -EINVAL;
	/* Each product is below 2^63, so the sum cannot wrap. */
	end = layer_stride * (box->depth - 1) + stride * (rows.count - 1) + row_bytes + box->offset;
	if (end > store->size || (!buffer && row_bytes * rows.count > VMCG_TRANSFER_MAX_BYTES))
		return -EINVAL;
	memory = block->client->map(block->client, store);
	if (!memory)
		return -ENOMEM;

	rows.stride = stride;
	for (layer = 0; layer < box->depth && !err; layer++) {
		rows.memory = memory + box->offset + layer * layer_stride;
		rows.command = (struct vmcg_transfer){
			.header = VMCG_TRANSFER_HEADER,
			.flags = flags,
			.resource = info->id,
			.level = box->level,
			.x = box->x,
			.y = box->y,
			.layer = box->z + layer,
			.width = box->width,
			.height = box->height,
			.stride = row_bytes,
			.size = row_bytes * rows.count,
		};
		err = buffer ? move_buffer(block, &rows, last)
			     : move_rows(block, &rows, last && layer + 1 == box->depth);
	}
	return err;
}

static int rewrite_transfer(struct block *block, const __u32 *words, __u32 count, bool last)
{
	struct vmcg_client *client = block->client;
	const bool copy = (words[0] & 0xff) == VMCG_VIRGL_COPY_TRANSFER3D;
	struct vmcg_resource *resource, *store;
	struct vmcg_box box;
	__u32 flags;

	if (count < (copy ? COPY_WORDS : TRANSFER_WORDS))
		return -EINVAL;
	resource = client->find(client, words[WORD_RESOURCE]);
	store = copy ? client->find(client, words[COPY_STAGING]) : resource;
	if (!resource || !store)
		return -ENOENT;
	if (copy) /* virgl's two flags have the values of ours */
		flags = words[COPY_FLAGS] & (VMCG_TRANSFER_SYNCHRONIZED | VMCG_TRANSFER_READBACK);
	else if (words[TRANSFER_DIRECTION] == DIRECTION_TO_HOST)
		flags = 0;
	else if (words[TRANSFER_DIRECTION] == DIRECTION_FROM_HOST)
		flags = VMCG_TRANSFER_READBACK;
	else
		return -EINVAL;
	box = (struct vmcg_box){
		.level = words[WORD_LEVEL],
		.stride = words[WORD_STRIDE],
		.layer_stride = words[WORD_LAYER_STRIDE],
		.x = words[WORD_X],
		.y = words[WORD_Y],
		.z = words[WORD_Z],
		.width = words[WORD_WIDTH],
		.height = words[WORD_HEIGHT],
		.depth = words[WORD_DEPTH],
		.offset = words[copy ? COPY_OFFSET : TRANSFER_OFFSET],
	};
	return move_box(block, resource, store, &box, flags, last);
}

/* What came before an error still runs, as it does when the renderer refuses a command. */
static int finish(struct block *block, int err)
{
	if (block->open)
		post(block, 0);
	return !err && vmcg_queue_lost(&block->render->queue) ? -ENODEV : err;
}

int vmcg_render_submit(struct vmcg_render *render, struct vmcg_client *client, const __u32 *words,
		       __u32 count)
{
	struct block block = block_for(render, client);
	__u32 at, length;
	int err = 0;

	for (at = 0; at < count && !err; at += length) {
		__u32 opcode = words[at] & 0xff;

		length = (words[at] >> 16) + 1;
		if (length > count - at) {
			err = -EINVAL;
		} else if (opcode == VMCG_VIRGL_TRANSFER3D ||
			   opcode == VMCG_VIRGL_COPY_TRANSFER3D) {
			err = rewrite_transfer(&block, words + at, length, at + length == count);
		} else if (opcode != VMCG_VIRGL_END_TRANSFERS) { /* which is only padding */
			/* The backend would end the channel, and with it every other program. */
			err = vmcg_virgl_allowed(opcode) ? make_room(&block, length * 4, 0)
							 : -EINVAL;
			if (!err)
				add_command(&block, words + at, length * 4);
		}
	}
	return finish(&block, err);
}

int vmcg_render_transfer(struct vmcg_render *render, struct vmcg_client *client,
			 struct vmcg_resource *resource, const struct vmcg_box *box, bool readback)
{
	struct block block = block_for(render, client);
	int err = finish(&block, move_box(&block, resource, resource, box,
					  readback ? VMCG_TRANSFER_READBACK : 0, true));

	if (!err && !readback)
		vmcg_resource_use(render, resource);
	return err;
}
