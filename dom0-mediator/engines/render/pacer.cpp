#include "dom0-mediator/engines/render/pacer.hpp"

#include <algorithm>

#include "common/protocol/ring.h"

namespace vmcg {
namespace {

using namespace std::chrono_literals;

// Bounds what a guest gains by following cheap draws with dear ones of the same kind.
constexpr size_t most_batches = 8;
// Beyond this all are learnt afresh.
constexpr size_t most_costs = 65536;
constexpr Nanos least_cost = 100ns;
constexpr Nanos greatest_cost = 10s;

// With nobody waiting, longer batches cost fewer flushes, and a newcomer still waits only a moment.
Nanos budget(sched::Lease lease, Nanos tslice) {
    return lease == sched::Lease::Standing ? 2 * tslice : tslice;
}

}  // namespace

bool Pacer::has_room(sched::Lease lease, Nanos tslice) const {
    // A second batch, however long, keeps the device full while the fence of the first travels.
    const size_t always = lease == sched::Lease::Standing ? 2 : 1;
    return batches_.size() < always || (batches_.size() < most_batches && predicted_ < budget(lease, tslice));
}

bool Pacer::admit(Batch& batch, uint64_t kind, sched::Lease lease, Nanos tslice) {
    if (costs_.size() == most_costs) {
        costs_.clear();
    }
    // Until it has been timed, a kind of draw is taken to be dear enough for a batch of its own.
    const Nanos cost = costs_.try_emplace({batch.context, kind}, tslice).first->second;
    if (batch.has_draws() && batch.predicted + cost > budget(lease, tslice) / 2) {
        return false;
    }
    batch.predicted += cost;
    if (!batch.has_draws() || batch.kinds.back().kind != kind) {
        batch.kinds.push_back({kind, cost});
    }
    return true;
}

uint32_t Pacer::add(Batch batch, uint32_t sequence) {
    predicted_ += batch.predicted;
    batches_.push_back({std::move(batch), ++last_fence_, sequence});
    return last_fence_;
}

std::optional<uint32_t> Pacer::finish(uint32_t fence, Nanos now) {
    const auto end = std::ranges::find_if(
        batches_, [fence](const Fenced& fenced) { return vmcg_reached(fence, fenced.fence) == 0; });
    if (end == batches_.begin()) {
        return std::nullopt;
    }
    // Fences that signal together share the time between them.
    const Nanos each =
        (now - std::max(batches_.front().batch.started, last_finish_)) / (end - batches_.begin());
    for (auto fenced = batches_.begin(); fenced != end; ++fenced) {
        predicted_ -= fenced->batch.predicted;
        learn(fenced->batch, each);
    }
    const uint32_t sequence = std::prev(end)->sequence;
    batches_.erase(batches_.begin(), end);
    last_finish_ = now;
    return sequence;
}

void Pacer::learn(Batch& batch, Nanos took) {
    std::ranges::sort(batch.kinds, {}, &Batch::Draws::kind);
    for (auto draws = batch.kinds.begin(); draws != batch.kinds.end(); ++draws) {
        const auto cost = costs_.find({batch.context, draws->kind});
        if (cost == costs_.end() || (draws != batch.kinds.begin() && std::prev(draws)->kind == draws->kind)) {
            continue;
        }
        const double scale = static_cast<double>(took.count()) / static_cast<double>(batch.predicted.count());
        const Nanos sample =
            std::clamp(std::chrono::duration_cast<Nanos>(draws->cost * scale), least_cost, greatest_cost);
        // Quick to rise, because too little costs others their latency and too much only a flush.
        cost->second = std::max(sample, (cost->second + sample) / 2);
    }
}

void Pacer::forget(uint32_t context) {
    costs_.erase(costs_.lower_bound({context, 0}), costs_.upper_bound({context, UINT64_MAX}));
}

}  // namespace vmcg
