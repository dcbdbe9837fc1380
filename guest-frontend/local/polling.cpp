#include "guest-frontend/local/polling.hpp"

#include <ctime>
#include <utility>

namespace vmcg::local {
namespace {

using namespace std::chrono_literals;

// Between two polls Mesa sleeps for 10 us, to which the kernel adds 50 us of timer slack and a wake-up.
constexpr uint32_t longest_gap_us = 150;
// More CPU time than that sleep costs is the program's own work.
constexpr Nanos most_cpu_in_gap = 50us;
constexpr Nanos shortest_sleep = std::chrono::microseconds(VMCG_POLL_SLEEP_US);
constexpr Nanos longest_sleep = 64ms;

uint32_t wrapping_us(Nanos time) {
    return static_cast<uint32_t>(time / 1us);
}

// This is a system call, so only a thread that seems to be waiting makes it.
Nanos thread_cpu_time() {
    timespec used{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return std::chrono::seconds(used.tv_sec) + Nanos(used.tv_nsec);
}

}  // namespace

std::optional<Nanos> Polling::deadline(const vmcg_resource& resource) {
    const Nanos now = monotonic_now();
    const uint32_t polled_before = polls_.what;
    const bool was_suspected = std::exchange(
        suspected_, vmcg_poll_should_sleep(&polls_, &resource, wrapping_us(now), longest_gap_us));
    if (polls_.what != polled_before) {
        sleep_ = 0ns;
    }
    if (suspected_ && was_suspected && thread_cpu_time() - cpu_at_answer_ <= most_cpu_in_gap) {
        sleep_ = std::clamp(2 * sleep_, shortest_sleep, longest_sleep);
        return now + sleep_;
    }
    // Not to nothing, since on a busy machine some of Mesa's own gaps are long too.
    if (was_suspected || polls_.count == 1) {
        sleep_ /= 4;
    }
    return {};
}

void Polling::answered() {
    if (suspected_) {
        cpu_at_answer_ = thread_cpu_time();
    }
    vmcg_poll_answered(&polls_, wrapping_us(monotonic_now()));
}

}  // namespace vmcg::local
