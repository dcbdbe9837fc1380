// Keeps the work that is in flight short enough to be given up soon after a revoke.
//
// A device cannot be stopped in mid-draw, but it can be fed a few draws at a time. Each batch ends in
// a fence, the time between fences corrects the cost of the kinds of draw in that batch, and a long
// block is cut into batches by those costs.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "common/rate_limit.hpp"
#include "scheduler/scheduler.hpp"

namespace vmcg {

// Commands of one context that the renderer is given between two fences.
struct Batch {
    struct Draws {
        uint64_t kind;
        Nanos cost;  // as predicted for each
    };

    uint32_t context = 0;
    Nanos started{0};
    Nanos predicted{0};
    std::vector<Draws> kinds;

    bool has_draws() const { return !kinds.empty(); }
};

class Pacer {
public:
    bool in_flight() const { return !batches_.empty(); }
    bool has_room(sched::Lease lease, Nanos tslice) const;
    // Adds a draw to `batch`, unless that would make it too long. The first always fits.
    bool admit(Batch& batch, uint64_t kind, sched::Lease lease, Nanos tslice);

    // Returns the batch's fence. When that signals, request `sequence` retires.
    uint32_t add(Batch batch, uint32_t sequence);
    // Lets a later request that put nothing on the device retire with the newest batch.
    void retire_with_newest(uint32_t sequence) { batches_.back().sequence = sequence; }
    // Every batch up to `fence` has finished. Returns the request that retires, if any batch did.
    std::optional<uint32_t> finish(uint32_t fence, Nanos now);

    void forget(uint32_t context);

private:
    struct Fenced {
        Batch batch;
        uint32_t fence;
        uint32_t sequence;
    };

    void learn(Batch& batch, Nanos took);

    std::deque<Fenced> batches_;
    std::map<std::pair<uint32_t, uint64_t>, Nanos> costs_;  // of one draw, by context and kind
    uint32_t last_fence_ = 0;
    Nanos predicted_{0};
    Nanos last_finish_{0};
};

}  // namespace vmcg
