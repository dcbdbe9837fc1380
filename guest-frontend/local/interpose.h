/* What the interposed C library and libdrm functions call. */
#ifndef VMCG_LOCAL_INTERPOSE_H
#define VMCG_LOCAL_INTERPOSE_H

#include <dlfcn.h>
#include <stdbool.h>

#define VMCG_RENDER_NODE "/dev/dri/renderD128"
#define VMCG_PRIMARY_NODE "/dev/dri/card0"

#define VMCG_EXPORT __attribute__((visibility("default")))
/* The definition of a function that ours hides. */
#define VMCG_NEXT(function)                      \
    ({                                           \
        static __typeof__(&(function)) next_;    \
        if (!next_) {                            \
            next_ = dlsym(RTLD_NEXT, #function); \
        }                                        \
        next_;                                   \
    })

#ifdef __cplusplus
extern "C" {
#endif

/* These return as open() and ioctl() do, or this for another's descriptor. */
#define VMCG_NOT_OURS 1
int vmcg_drm_open(int flags);
int vmcg_drm_ioctl(int fd, unsigned long request, void* argument);
bool vmcg_is_drm_fd(int fd);
/* Tells the user, once, that the program has reached for `what` in place of VMCG. */
void vmcg_warn_of_bypass(const char* what);

#ifdef __cplusplus
}
#endif

#endif
