#pragma once

#include <array>
#include <chrono>
#include <cstddef>

namespace vmcg::sched {

// Learns how long a worker should keep its Turn when its guest runs dry.
//
// A synchronous guest (submit, wait, submit) looks idle after every block. If it yielded each time, it
// would get one tiny block for each long block of its neighbour.
class Anticipation {
public:
    // Above a round trip through a guest on a loaded host, and well below the gap between frames.
    static constexpr std::chrono::nanoseconds kDefaultMaximum = std::chrono::milliseconds(3);

    explicit Anticipation(std::chrono::nanoseconds maximum = kDefaultMaximum) : maximum_(maximum) {}

    // The time from running dry (nothing queued, nothing in flight) to the guest's next block. Report
    // every gap, whether or not the lease was kept through it.
    void observe(std::chrono::nanoseconds gap);

    // How long to wait before yielding: at most the maximum, and zero if most gaps are longer than that.
    [[nodiscard]] std::chrono::nanoseconds window() const;

private:
    std::chrono::nanoseconds maximum_;
    std::array<std::chrono::nanoseconds, 32> gaps_{};
    std::size_t seen_ = 0;
};

}  // namespace vmcg::sched
