// For the threads that hand work on, and so run for microseconds at a time.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace vmcg {

// From Linux 6.12, a thread that wakes waits for the running one's slice to end, which is milliseconds,
// unless its own slice is shorter. This asks for a short slice, or for the usual one again; its part of the
// CPU stays as it was. Threads that it starts inherit the choice. Older kernels ignore it, and need none.
inline void set_thread_prompt(bool prompt) {
    // The first version of the kernel's struct sched_attr, whose header clashes with the C library's.
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes{};
    constexpr uint32_t normal_policy = 0;
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) == 0 &&
        attributes.policy == normal_policy) {
        attributes.runtime_ns = prompt ? 300'000 : 0;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

}  // namespace vmcg
