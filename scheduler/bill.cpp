#include "scheduler/bill.hpp"

#include <algorithm>

namespace vmcg::sched {
namespace {

// The most that a meter which has just moved may still be behind.
constexpr double kLongestLag = 250e6;

// Fullness is judged over many of the CPU meter's 4 ms ticks.
constexpr double kMemory = 50e6;
// Holders pay for none of the gaps at kFull, and for all at kSparse. One busy llvmpipe worker fills 0.9.
constexpr double kFull = 0.8;
constexpr double kSparse = 0.7;

}  // namespace

double Bill::believe(double reading, double elapsed) {
    unmetered_ += elapsed;
    const double measured = std::min(reading, unmetered_);
    if (reading > 0) {
        unmetered_ = std::min(unmetered_ - measured, kLongestLag);
    }
    return measured;
}

double Bill::charge(double measured, const Interval& all) {
    const bool moved = all.measured > 0;
    double due = measured;
    if (all.anyone_waiting) {
        blind_ += all.elapsed;
        double& fullness = all.holders == 1 ? fullness_alone_ : fullness_in_company_;
        const double latest = fullness + (all.measured - fullness * blind_) / (kMemory + blind_);
        const double blame = std::clamp((kFull - latest) / (kFull - kSparse), 0.0, 1.0);
        const double part = moved ? measured / all.measured : 1 / static_cast<double>(all.holders);
        due += blame * std::max(0.0, blind_ * part - measured);
        fullness = moved ? latest : fullness;
    }
    const double cost = std::max(0.0, due - prepaid_);
    prepaid_ += cost;
    // Until a meter moves, the whole of the blind time is judged afresh at each call.
    if (moved) {
        prepaid_ -= due;
        blind_ = 0;
    }
    return cost;
}

void Fullness::observe(double measured, double elapsed) {
    constexpr double kLongMemory = 4 * kMemory;
    recent_ += (measured - recent_ * elapsed) / (kLongMemory + elapsed);
}

double Fullness::full_speed() const {
    const double filled = std::clamp((recent_ - kSparse) / (kFull - kSparse), 0.0, 1.0);
    return 1 - filled * std::max(0.0, 1 - recent_);
}

}  // namespace vmcg::sched
