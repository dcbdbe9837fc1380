#pragma once

#include <chrono>

namespace vmcg::glload {

// Seconds of CLOCK_MONOTONIC, which every process on a machine shares.
inline double now_s() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace vmcg::glload
