/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The virtgpu ioctls that Mesa's virgl driver uses. */
#ifndef VMCG_RENDER_IOCTL_H
#define VMCG_RENDER_IOCTL_H

#include <drm/drm_file.h>
#include <drm/drm_ioctl.h>
#include <drm/virtgpu_drm.h>

#define VMCG_IOCTLS (DRM_VIRTGPU_GET_CAPS + 1)

extern const struct drm_ioctl_desc vmcg_ioctls[VMCG_IOCTLS];

int vmcg_execbuffer_ioctl(struct drm_device *drm, void *data, struct drm_file *drm_file);

#endif
