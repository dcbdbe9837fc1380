#pragma once

#include <sched.h>

#include <algorithm>

#include "common/rate_limit.hpp"

namespace vmcg {

// Waits without sleeping, for what comes sooner than a sleep and a wake-up would take. It yields, since
// what it waits for may need this core. Beside a busy thread that gives away a whole time slice, so after
// such a yield it does not wait at all for a while.
class Spinner {
public:
    // Returns false, perhaps without a yield, once the caller had better sleep.
    bool yield_before(Nanos deadline) {
        using namespace std::chrono_literals;
        const Nanos before = monotonic_now();
        if (before >= deadline || before < resting_until_) {
            return false;
        }
        sched_yield();
        // So such yields take at most about 3% of the time.
        if (const Nanos took = monotonic_now() - before; took > 500us) {
            resting_until_ = before + std::min<Nanos>(32 * took, 1s);
        }
        return true;
    }

private:
    Nanos resting_until_{0};
};

}  // namespace vmcg
