#pragma once

#include <algorithm>
#include <chrono>

namespace vmcg {

using Nanos = std::chrono::nanoseconds;

// CLOCK_MONOTONIC, which every process on the machine shares.
inline Nanos monotonic_now() {
    return std::chrono::steady_clock::now().time_since_epoch();
}

// Allows `burst` events at once, and one per `interval` after that.
class RateLimit {
public:
    RateLimit(int burst, Nanos interval) : interval_(interval), tolerance_(interval * (burst - 1)) {}

    bool allow(Nanos now) {
        if (now < next_allowed()) {
            return false;
        }
        due_ = std::max(due_, now) + interval_;
        return true;
    }

    Nanos next_allowed() const { return due_ - tolerance_; }

private:
    Nanos interval_;
    Nanos tolerance_;
    Nanos due_{0};
};

}  // namespace vmcg
