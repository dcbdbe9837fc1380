#include "scheduler/anticipation.hpp"

#include <algorithm>
#include <cstdint>
#include <span>

namespace vmcg::sched {

using std::chrono::nanoseconds;

void Anticipation::observe(nanoseconds gap) {
    gaps_[seen_++ % gaps_.size()] = gap;
}

nanoseconds Anticipation::window() const {
    std::int64_t hits = 0;
    std::int64_t misses = 0;
    nanoseconds longest_hit{};
    for (const nanoseconds gap : std::span(gaps_).first(std::min(seen_, gaps_.size()))) {
        if (gap <= maximum_) {
            ++hits;
            longest_hit = std::max(longest_hit, gap);
        } else {
            ++misses;
        }
    }
    if (hits < misses) {
        return {};
    }
    // The window is spent in full only on a miss, while yielding too soon can cost a neighbour's whole
    // block. So the rarer the misses, the more margin it gets.
    const std::int64_t margin = 2 * std::max<std::int64_t>(1, hits / (misses + 1));
    return std::min(maximum_, longest_hit * margin);
}

}  // namespace vmcg::sched
