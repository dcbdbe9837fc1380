// The devices of this process: a new one after each lost channel, and after a fork.
#include <fcntl.h>

#include <array>
#include <atomic>
#include <cstdio>

#include "guest-frontend/local/drm_device.hpp"
#include "guest-frontend/local/interpose.h"

namespace vmcg::local {
namespace {

// A descriptor's file position is this mark, the process's id, its device's number and a count.
constexpr off_t tag_mark = off_t{0x56} << 56;
constexpr int pid_shift = 34;
constexpr int device_shift = 24;
constexpr size_t max_devices = 1U << (pid_shift - device_shift);

off_t pid_in(off_t tag) {
    return (tag ^ tag_mark) >> pid_shift;
}

// Never destroyed, because other threads may be in an ioctl while the program exits.
struct Process {
    Process* parent = nullptr;  // as it was at the fork
    off_t pid = getpid();
    std::mutex mutex;
    std::array<std::atomic<DrmDevice*>, max_devices> devices{};
    size_t device_count = 0;
    off_t opens = 0;
    std::string last_complaint;
    std::atomic<DrmDevice*> mourned = nullptr;
    std::atomic_flag told_of_fork;

    DrmDevice* device_for(off_t tag) const {
        return pid_in(tag) == pid ? devices[(tag >> device_shift) % max_devices].load() : nullptr;
    }

    Result<Fd> open(bool close_on_exec) {
        if (device_count == 0 || !devices[device_count - 1].load()->alive()) {
            auto device =
                device_count < max_devices ? DrmDevice::join() : fail("the channel was lost too often");
            if (!device) {
                return device.error();
            }
            devices[device_count++] = device->release();
        }
        const auto number = static_cast<off_t>(device_count - 1);
        const off_t tag =
            tag_mark | pid << pid_shift | number << device_shift | (++opens % (1 << device_shift));
        return devices[number].load()->open(tag, close_on_exec);
    }

    bool inherited_unused(off_t tag) const {
        for (const Process* ancestor = parent; ancestor != nullptr; ancestor = ancestor->parent) {
            if (DrmDevice* device = ancestor->device_for(tag)) {
                return device->was_unused(tag);
            }
        }
        return false;
    }

    // Puts a descriptor of our own in the place of another process's, if nothing is lost by that, as after
    // eglInitialize() and before the first context. Returns the tag that `fd` then has.
    off_t adopt(int fd) {
        const std::lock_guard lock(mutex);
        if (inherited_unused(lseek(fd, 0, SEEK_CUR))) {
            if (const auto own = open(true)) {
                dup3(own->get(), fd, (fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
            }
        }
        return lseek(fd, 0, SEEK_CUR);
    }
};

Process*& process() {
    static Process* current = [] {
        pthread_atfork(nullptr, nullptr, [] {
            const Process* parent = std::exchange(process(), new Process{.parent = process()});
            for (size_t i = 0; i < parent->device_count; ++i) {
                parent->devices[i].load()->abandon();
            }
        });
        return new Process;
    }();
    return current;
}

}  // namespace
}  // namespace vmcg::local

using namespace vmcg::local;

int vmcg_drm_open(int flags) {
    Process& self = *process();
    const std::lock_guard lock(self.mutex);
    auto fd = self.open((flags & O_CLOEXEC) != 0);
    if (fd) {
        return fd->release();
    }
    if (std::exchange(self.last_complaint, fd.error().message) != fd.error().message) {
        std::fprintf(stderr, "vmcg: %s has no GPU, and may fall back to rendering outside VMCG: %s\n",
                     program_invocation_short_name, fd.error().message.c_str());
    }
    errno = ENODEV;
    return -1;
}

bool vmcg_is_drm_fd(int fd) {
    const int saved = errno;
    const off_t tag = lseek(fd, 0, SEEK_CUR);
    errno = saved;
    return tag >> 56 == tag_mark >> 56;
}

int vmcg_drm_ioctl(int fd, unsigned long request, void* argument) {
    Process& self = *process();
    off_t tag = lseek(fd, 0, SEEK_CUR);
    if (tag >> 56 != tag_mark >> 56) {
        return VMCG_NOT_OURS;
    }
    DrmDevice* device = nullptr;
    int error = -ENODEV;
    try {
        tag = pid_in(tag) == self.pid ? tag : self.adopt(fd);
        device = self.device_for(tag);
        error = device != nullptr ? device->ioctl(tag, request, argument) : error;
    } catch (const std::bad_alloc&) {
        error = -ENOMEM;
    }
    // Mesa carries on regardless, so the user hears it from us.
    if (error == -ENODEV && device == nullptr && !self.told_of_fork.test_and_set()) {
        std::fprintf(stderr,
                     "vmcg: %s cannot use the GPU through a descriptor that another process has used. "
                     "Fork before creating the first OpenGL context\n",
                     program_invocation_short_name);
    }
    if (error == -ENODEV && device != nullptr && self.mourned.exchange(device) != device) {
        std::fprintf(stderr, "vmcg: %s has lost its GPU and its OpenGL contexts. vmcgd's log says why\n",
                     program_invocation_short_name);
    }
    errno = error != 0 ? -error : errno;
    return error != 0 ? -1 : 0;
}
