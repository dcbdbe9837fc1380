// SPDX-License-Identifier: MIT OR GPL-2.0
/* The module: a xenbus driver whose device is one handshake and the engines that use its links. */
#include <linux/module.h>
#include <linux/slab.h>
#include <xen/platform_pci.h>
#include <xen/xen.h>

#include "common/protocol/xenbus.h"
#include "engine.h"
#include "handshake.h"

const struct vmcg_engine *const vmcg_engines[VMCG_QUEUES] = {
	[VMCG_QUEUE_RENDER] = &vmcg_render_engine,
	[VMCG_QUEUE_COMPUTE] = &vmcg_compute_engine,
};

struct vmcg_frontend {
	struct vmcg_device *device;
	struct vmcg_handshake handshake;
	void *added[VMCG_QUEUES];
};

static int add_engines(struct vmcg_frontend *frontend)
{
	unsigned int queue;

	for (queue = 0; queue < VMCG_QUEUES; queue++) {
		void *added =
			vmcg_engines[queue] ? vmcg_engines[queue]->add(frontend->device) : NULL;

		if (IS_ERR(added))
			return PTR_ERR(added);
		frontend->added[queue] = added;
	}
	return 0;
}

static void free_frontend(struct vmcg_frontend *frontend)
{
	unsigned int queue;

	for (queue = 0; queue < VMCG_QUEUES; queue++) {
		if (frontend->added[queue])
			vmcg_engines[queue]->remove(frontend->added[queue]);
	}
	if (frontend->device)
		vmcg_device_put(frontend->device);
	kfree(frontend);
}

static int frontend_probe(struct xenbus_device *xendev, const struct xenbus_device_id *id)
{
	struct vmcg_frontend *frontend = kzalloc(sizeof(*frontend), GFP_KERNEL);
	int err;

	if (!frontend)
		return -ENOMEM;
	frontend->device = vmcg_device_create(&xendev->dev);
	err = frontend->device ? add_engines(frontend) : -ENOMEM;
	if (!err)
		err = vmcg_handshake_start(&frontend->handshake, xendev, frontend->device);
	if (err) {
		free_frontend(frontend);
		return err;
	}
	dev_set_drvdata(&xendev->dev, frontend);
	return 0;
}

static void frontend_remove(struct xenbus_device *xendev)
{
	struct vmcg_frontend *frontend = dev_get_drvdata(&xendev->dev);

	vmcg_handshake_stop(&frontend->handshake);
	free_frontend(frontend);
}

#ifdef VMCG_XENBUS_REMOVE_RETURNS_INT
static int frontend_remove_int(struct xenbus_device *xendev)
{
	frontend_remove(xendev);
	return 0;
}
#define frontend_remove frontend_remove_int
#endif

static int frontend_suspend(struct xenbus_device *xendev)
{
	struct vmcg_frontend *frontend = dev_get_drvdata(&xendev->dev);

	vmcg_handshake_suspend(&frontend->handshake);
	return 0;
}

static const struct xenbus_device_id frontend_ids[] = {{VMCG_XENBUS_TYPE}, {""}};

static struct xenbus_driver frontend_driver = {
	.ids = frontend_ids,
	.not_essential = true,
	.probe = frontend_probe,
	.remove = frontend_remove,
	.suspend = frontend_suspend,
};

static int __init vmcg_init(void)
{
	if (!xen_domain() || !xen_has_pv_devices())
		return -ENODEV;
	/*
	 * xenbus pins a driver's owner for as long as a device is bound, which would make rmmod fail
	 * in every guest that has one. Descriptors, buffers and fences pin the module themselves.
	 */
	return __xenbus_register_frontend(&frontend_driver, NULL, KBUILD_MODNAME);
}
module_init(vmcg_init);

static void __exit vmcg_exit(void)
{
	xenbus_unregister_driver(&frontend_driver);
}
module_exit(vmcg_exit);

MODULE_DESCRIPTION("VMCG: a shared GPU for Xen guests");
MODULE_LICENSE("Dual MIT/GPL");
MODULE_ALIAS("xen:" VMCG_XENBUS_TYPE);
