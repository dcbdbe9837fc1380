// libdrm learns about devices from sysfs, where ours is not.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xf86drm.h>

#include "guest-frontend/local/interpose.h"

// libdrm is often loaded privately, as a dependency of a driver, where RTLD_NEXT does not look.
#define LIBDRM(function) ((__typeof__(&(function)))dlsym(dlopen("libdrm.so.2", RTLD_LAZY), #function))

// One block, but for the list of compatible names, so that libdrm's own drmFreeDevice() frees it.
struct Device {
    drmDevice device;
    char* nodes[DRM_NODE_MAX];
    drmPlatformBusInfo bus;
    drmPlatformDeviceInfo info;
    char primary[sizeof(VMCG_PRIMARY_NODE)];
    char render[sizeof(VMCG_RENDER_NODE)];
};

static int describe(drmDevicePtr* result) {
    struct Device* made = malloc(sizeof(*made));
    char** compatible = calloc(2, sizeof(char*));
    if (!made || !compatible) {
        free(made);
        free(compatible);
        return -ENOMEM;
    }
    compatible[0] = strdup("vmcg");
    *made = (struct Device){
        .device = {.nodes = made->nodes,
                   .available_nodes = 1 << DRM_NODE_PRIMARY | 1 << DRM_NODE_RENDER,
                   .bustype = DRM_BUS_PLATFORM,
                   .businfo.platform = &made->bus,
                   .deviceinfo.platform = &made->info},
        .nodes = {[DRM_NODE_PRIMARY] = made->primary, [DRM_NODE_RENDER] = made->render},
        .bus = {"vmcg"},
        .info = {compatible},
        .primary = VMCG_PRIMARY_NODE,
        .render = VMCG_RENDER_NODE,
    };
    *result = &made->device;
    return 0;
}

VMCG_EXPORT int drmGetDevices2(uint32_t flags, drmDevicePtr devices[], int max_devices) {
    (void)flags;
    if (!devices) {
        return 1;
    }
    return max_devices < 1 ? 0 : describe(&devices[0]) ?: 1;
}

VMCG_EXPORT int drmGetDevices(drmDevicePtr devices[], int max_devices) {
    return drmGetDevices2(0, devices, max_devices);
}

VMCG_EXPORT int drmGetDevice2(int fd, uint32_t flags, drmDevicePtr* device) {
    return vmcg_is_drm_fd(fd) ? describe(device) : LIBDRM(drmGetDevice2)(fd, flags, device);
}

VMCG_EXPORT int drmGetNodeTypeFromFd(int fd) {
    return vmcg_is_drm_fd(fd) ? DRM_NODE_RENDER : LIBDRM(drmGetNodeTypeFromFd)(fd);
}

VMCG_EXPORT char* drmGetRenderDeviceNameFromFd(int fd) {
    return vmcg_is_drm_fd(fd) ? strdup(VMCG_RENDER_NODE) : LIBDRM(drmGetRenderDeviceNameFromFd)(fd);
}

VMCG_EXPORT char* drmGetDeviceNameFromFd2(int fd) {
    return vmcg_is_drm_fd(fd) ? strdup(VMCG_RENDER_NODE) : LIBDRM(drmGetDeviceNameFromFd2)(fd);
}
