// Keeps the work that is in flight short enough to be given up soon after a revoke.
//
// A device cannot be stopped in mid-draw, but it can be fed a few draws at a time. Each batch ends in
// a fence, the time between fences predicts the next batch, and a long block is cut into batches.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "common/rate_limit.hpp"
#include "scheduler/scheduler.hpp"

namespace vmcg {

class Pacer {
public:
    bool in_flight() const { return !batches_.empty(); }
    bool has_room(sched::Lease lease, Nanos tslice) const;
    // How many draws of `context` make a batch. At least 1.
    uint32_t batch_draws(uint32_t context, sched::Lease lease, Nanos tslice) const;

    // Returns the batch's fence. When that signals, request `sequence` retires.
    uint32_t add(uint32_t context, uint32_t draws, Nanos started, uint32_t sequence);
    // Lets a later request that put nothing on the device retire with the newest batch.
    void retire_with_newest(uint32_t sequence) { batches_.back().sequence = sequence; }
    // Every batch up to `fence` has finished. Returns the request that retires, if any batch did.
    std::optional<uint32_t> finish(uint32_t fence, Nanos now);

    void forget(uint32_t context) { draw_costs_.erase(context); }

private:
    struct Batch {
        uint32_t fence;
        uint32_t context;
        uint32_t draws;
        uint32_t sequence;
        Nanos started;
        Nanos predicted;
    };

    std::deque<Batch> batches_;
    std::map<uint32_t, Nanos> draw_costs_;
    uint32_t last_fence_ = 0;
    Nanos predicted_{0};
    Nanos last_finish_{0};
};

}  // namespace vmcg
