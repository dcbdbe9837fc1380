// Shows a program one GPU, ours, in place of the host's.
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "guest-frontend/local/interpose.h"

enum Node { other_file, hidden_node, render_node, primary_node };

static enum Node node_at(const char* volatile path) {  // volatile, since the headers promise it is not null
    if (!path || strncmp(path, "/dev/dri/", strlen("/dev/dri/")) != 0 || !path[strlen("/dev/dri/")]) {
        return other_file;
    }
    return !strcmp(path, VMCG_RENDER_NODE)    ? render_node
           : !strcmp(path, VMCG_PRIMARY_NODE) ? primary_node
                                              : hidden_node;
}

static int missing(void) {
    errno = ENOENT;
    return -1;
}

static int open_node(const char* path, int flags) {
    return node_at(path) == hidden_node ? missing() : vmcg_drm_open(flags);
}

#define UNPACK(...) __VA_ARGS__

#define DEFINE_OPEN(name, parameters, arguments)                                                          \
    VMCG_EXPORT int name(UNPACK parameters, int flags, ...) {                                             \
        va_list rest;                                                                                     \
        va_start(rest, flags);                                                                            \
        const mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(rest, mode_t) : 0;                          \
        va_end(rest);                                                                                     \
        return node_at(path) ? open_node(path, flags) : VMCG_NEXT(name)(UNPACK arguments, flags, mode);   \
    }                                                                                                     \
    VMCG_EXPORT int __##name##_2(UNPACK parameters, int flags) {                                          \
        return node_at(path) ? open_node(path, flags) : VMCG_NEXT(__##name##_2)(UNPACK arguments, flags); \
    }

DEFINE_OPEN(open, (const char* path), (path))
DEFINE_OPEN(open64, (const char* path), (path))
DEFINE_OPEN(openat, (int folder, const char* path), (folder, path))
DEFINE_OPEN(openat64, (int folder, const char* path), (folder, path))

// GBM accepts only a character device. A memfd has no links, which spares other files a system call.
#define DEFINE_STAT(stat)                                                                                    \
    static int describe_##stat(struct stat* status, enum Node node) {                                        \
        status->st_mode = S_IFCHR | 0666;                                                                    \
        status->st_rdev = makedev(226, node == render_node ? 128 : 0);                                       \
        status->st_size = 0;                                                                                 \
        return 0;                                                                                            \
    }                                                                                                        \
    VMCG_EXPORT int f##stat(int fd, struct stat* status) {                                                   \
        const int result = VMCG_NEXT(f##stat)(fd, status);                                                   \
        return result == 0 && !status->st_nlink && vmcg_is_drm_fd(fd) ? describe_##stat(status, render_node) \
                                                                      : result;                              \
    }                                                                                                        \
    VMCG_EXPORT int stat(const char* path, struct stat* status) {                                            \
        const enum Node node = node_at(path);                                                                \
        if (node == other_file) {                                                                            \
            return VMCG_NEXT(stat)(path, status);                                                            \
        }                                                                                                    \
        *status = (struct stat){.st_nlink = 1};                                                              \
        return node == hidden_node ? missing() : describe_##stat(status, node);                              \
    }

DEFINE_STAT(stat)
DEFINE_STAT(stat64)

VMCG_EXPORT int access(const char* path, int mode) {
    const enum Node node = node_at(path);
    return node == other_file ? VMCG_NEXT(access)(path, mode) : node == hidden_node ? missing() : 0;
}

VMCG_EXPORT int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void* argument = va_arg(rest, void*);
    va_end(rest);
    if (_IOC_TYPE(request) != 'd') {
        return VMCG_NEXT(ioctl)(fd, request, argument);
    }
    int result = vmcg_drm_ioctl(fd, request, argument);
    if (result == VMCG_NOT_OURS && (result = VMCG_NEXT(ioctl)(fd, request, argument)) == 0) {
        vmcg_warn_of_bypass("a GPU of the host's");
    }
    return result;
}
