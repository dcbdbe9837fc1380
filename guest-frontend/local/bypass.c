// Under X11 or Wayland, Mesa gets its device from the display server and never opens ours. We cannot
// stop that, but it must not happen in silence.
#include <errno.h>
#include <netinet/in.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "guest-frontend/local/interpose.h"

enum { x11_first_port = 6000 };

void vmcg_warn_of_bypass(const char* what) {
    static bool warned;
    const int saved = errno;
    if (!__atomic_exchange_n(&warned, true, __ATOMIC_RELAXED)) {
        fprintf(stderr,
                "vmcg: warning: %s uses %s. What it draws there bypasses VMCG, and is neither scheduled nor "
                "counted. Use headless EGL (surfaceless or GBM)\n",
                program_invocation_short_name, what);
    }
    errno = saved;
}

static bool ends_with(const char* text, const char* end) {
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static const char* display_at(const struct sockaddr* address, socklen_t length) {
    if (address->sa_family == AF_UNIX) {
        char name[sizeof(struct sockaddr_un) + 1] = {0};
        memcpy(name, address, length < sizeof(struct sockaddr_un) ? length : sizeof(struct sockaddr_un));
        const char* path = name + offsetof(struct sockaddr_un, sun_path);
        path += !*path;  // an abstract name
        const char* wayland = getenv("WAYLAND_DISPLAY");
        return strstr(path, "/.X11-unix/X")                                    ? "an X11 display"
               : ends_with(path, wayland && *wayland ? wayland : "/wayland-0") ? "a Wayland display"
                                                                               : NULL;
    }
    const char* display = getenv("DISPLAY");
    const char* number = display ? strrchr(display, ':') : NULL;
    // The port is in the same place in both families.
    return number && (address->sa_family == AF_INET || address->sa_family == AF_INET6) &&
                   ntohs(((const struct sockaddr_in*)address)->sin_port) == x11_first_port + atol(number + 1)
               ? "an X11 display"
               : NULL;
}

VMCG_EXPORT int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length) {
    const int result = VMCG_NEXT(connect)(fd, address, length);
    const int saved = errno;
    const char* display =
        result == 0 || saved == EINPROGRESS ? display_at(address.__sockaddr__, length) : NULL;
    if (display) {
        vmcg_warn_of_bypass(display);
    }
    errno = saved;
    return result;
}

// llvmpipe reads this variable as it starts, however Mesa came to choose it. The search is our own,
// because allocators call getenv() before dlsym() can be used.
VMCG_EXPORT char* getenv(const char* name) {
    if (name[0] == 'L' && !strcmp(name, "LP_NUM_THREADS")) {
        vmcg_warn_of_bypass("Mesa's own software renderer");
    }
    const size_t length = strlen(name);
    for (char** entry = environ; entry && *entry && length; ++entry) {
        if (!strncmp(*entry, name, length) && (*entry)[length] == '=') {
            return *entry + length + 1;
        }
    }
    return NULL;
}
