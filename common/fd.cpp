#include "common/fd.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>

namespace vmcg {

Result<Fd> sealed_memory(const char* name, size_t bytes) {
    Fd fd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!fd || ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0 ||
        fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return fail_errno("cannot create shared memory");
    }
    return fd;
}

Result<Fd> make_eventfd() {
    Fd fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!fd) {
        return fail_errno("cannot create an eventfd");
    }
    return fd;
}

void ring_eventfd(int fd) {
    eventfd_write(fd, 1);  // It fails only when the counter is full, and so already rung.
}

void drain_eventfd(int fd) {
    eventfd_t count = 0;
    eventfd_read(fd, &count);
}

}  // namespace vmcg
