// SPDX-License-Identifier: MIT OR GPL-2.0
/* The compute engine: /dev/vmcg-compute, which carries each process's OpenCL messages unread. */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/xarray.h>

#include "guest-frontend/core/compute.h"
#include "guest-frontend/kernel/device.h"
#include "guest-frontend/kernel/engine.h"

/* Marks a client whose file is closed, until the worker has been told. */
#define CLOSED XA_MARK_1

struct compute_node {
	struct miscdevice misc;
	struct vmcg_device *device;
};

struct compute_lane {
	struct vmcg_queue queue;
	struct vmcg_lane *lane;
	struct xarray clients;
	struct work_struct closer; /* a file's last close must not wait for the ring */
};

struct compute_file {
	struct vmcg_device *device;
	struct mutex lock;	/* held while `lane` is being set, which happens once */
	struct vmcg_lane *lane; /* with a reference to its link */
	u32 client;
};

static struct compute_lane *compute_of(struct vmcg_lane *lane)
{
	return container_of(lane->queue, struct compute_lane, queue);
}

static void close_clients(struct work_struct *work)
{
	struct compute_lane *compute = container_of(work, struct compute_lane, closer);
	unsigned long client;
	void *entry;

	if (vmcg_lane_lock(compute->lane))
		return;
	xa_for_each_marked(&compute->clients, client, entry, CLOSED)
	{
		if (!vmcg_compute_close(&compute->queue, client))
			xa_erase(&compute->clients, client);
	}
	vmcg_lane_unlock(compute->lane);
}

static int claim_window(struct vmcg_lane *lane)
{
	struct vmcg_lane *render = &lane->link->lanes[VMCG_QUEUE_RENDER];
	int err;

	if (!render->queue)
		return 0;
	err = vmcg_lane_lock(render);
	if (err)
		return err;
	err = vmcg_queue_cede(render->queue, lane->window_base);
	vmcg_lane_unlock(render);
	return err;
}

/* Not in open(), because this may wait for a link, and open() holds the lock of all misc devices. */
static int bind_file(struct compute_file *file)
{
	struct vmcg_lane *lane;
	int err = mutex_lock_killable(&file->lock);

	if (err)
		return err;
	lane = file->lane ? ERR_PTR(-EINVAL) : vmcg_device_open(file->device, VMCG_QUEUE_COMPUTE);
	err = PTR_ERR_OR_ZERO(lane);
	if (!err) {
		err = claim_window(lane);
		if (!err && xa_alloc(&compute_of(lane)->clients, &file->client, xa_mk_value(0),
				     XA_LIMIT(1, VMCG_COMPUTE_CLIENTS_MAX), GFP_KERNEL))
			err = -ENOMEM;
		if (err) {
			vmcg_link_put(lane->link);
		} else {
			/* Pairs with the acquire in compute_ioctl(), which also reads `client`. */
			smp_store_release(&file->lane, lane);
		}
	}
	mutex_unlock(&file->lock);
	return err;
}

static long compute_ioctl(struct file *filp, unsigned int command, unsigned long argument)
{
	struct compute_file *file = filp->private_data;
	void __user *user = (void __user *)argument;
	struct vmcg_compute_call call = {};
	struct vmcg_lane *lane;
	int err;

	if (command != VMCG_COMPUTE_IOCTL_CALL && command != VMCG_COMPUTE_IOCTL_WAIT)
		return -ENOTTY;
	if (command == VMCG_COMPUTE_IOCTL_CALL && copy_from_user(&call, user, sizeof(call)))
		return -EFAULT;
	err = call.op == VMCG_COMPUTE_OPEN ? bind_file(file) : 0;
	if (err)
		return err;
	/* Pairs with the release in bind_file(). */
	lane = smp_load_acquire(&file->lane);
	if (!lane)
		return -EINVAL;
	if (command == VMCG_COMPUTE_IOCTL_WAIT)
		return vmcg_lane_wait_retired(lane, argument, KTIME_MAX);

	err = vmcg_lane_lock(lane);
	if (err)
		return err;
	err = vmcg_compute_serve(lane->queue, file->client, &call);
	vmcg_lane_unlock(lane);
	if (!err && copy_to_user(user, &call, sizeof(call)))
		return -EFAULT;
	return err;
}

static int compute_open(struct inode *inode, struct file *filp)
{
	struct compute_node *node = container_of(filp->private_data, struct compute_node, misc);
	struct compute_file *file = kzalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);

	if (!file)
		return -ENOMEM;
	vmcg_device_get(node->device);
	file->device = node->device;
	mutex_init(&file->lock);
	filp->private_data = file;
	return nonseekable_open(inode, filp);
}

static int compute_release(struct inode *inode, struct file *filp)
{
	struct compute_file *file = filp->private_data;

	if (file->lane) {
		struct compute_lane *compute = compute_of(file->lane);

		xa_set_mark(&compute->clients, file->client, CLOSED);
		queue_work(system_long_wq, &compute->closer);
		vmcg_link_put(file->lane->link);
	}
	vmcg_device_put(file->device);
	kfree(file);
	return 0;
}

static const struct file_operations compute_fops = {
	.owner = THIS_MODULE,
	.open = compute_open,
	.release = compute_release,
	.unlocked_ioctl = compute_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static void *compute_add(struct vmcg_device *device)
{
	struct compute_node *node = kzalloc(sizeof(*node), GFP_KERNEL);
	int err;

	if (!node)
		return ERR_PTR(-ENOMEM);
	node->device = device;
	node->misc.minor = MISC_DYNAMIC_MINOR;
	node->misc.name = VMCG_COMPUTE_NODE;
	node->misc.fops = &compute_fops;
	node->misc.parent = device->parent;
	err = misc_register(&node->misc);
	if (!err)
		return node;
	kfree(node);
	return ERR_PTR(err);
}

static void compute_remove(void *added)
{
	struct compute_node *node = added;

	misc_deregister(&node->misc);
	kfree(node);
}

static int compute_init_lane(struct vmcg_lane *lane)
{
	struct compute_lane *compute = kzalloc(sizeof(*compute), GFP_KERNEL);

	if (!compute)
		return -ENOMEM;
	compute->lane = lane;
	xa_init_flags(&compute->clients, XA_FLAGS_ALLOC1);
	INIT_WORK(&compute->closer, close_clients);
	vmcg_lane_bind(lane, &compute->queue);
	return 0;
}

static void compute_stop_lane(struct vmcg_lane *lane)
{
	cancel_work_sync(&compute_of(lane)->closer);
}

static void compute_free_lane(struct vmcg_lane *lane)
{
	struct compute_lane *compute = compute_of(lane);

	xa_destroy(&compute->clients);
	kfree(compute);
}

const struct vmcg_engine vmcg_compute_engine = {
	.add = compute_add,
	.remove = compute_remove,
	.init_lane = compute_init_lane,
	.stop_lane = compute_stop_lane,
	.free_lane = compute_free_lane,
};
