#include "dom0-mediator/engines/render/pacer.hpp"

#include "common/protocol/ring.h"

namespace vmcg {
namespace {

// Bounds what a guest gains by following cheap draws with dear ones.
constexpr size_t most_batches = 8;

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

uint32_t Pacer::batch_draws(uint32_t context, sched::Lease lease, Nanos tslice) const {
    const Nanos cost = draw_costs_.contains(context) ? draw_costs_.at(context) : tslice;
    return static_cast<uint32_t>(std::clamp<int64_t>(budget(lease, tslice) / 2 / cost, 1, UINT32_MAX));
}

uint32_t Pacer::add(uint32_t context, uint32_t draws, Nanos started, uint32_t sequence) {
    // Until its first draw has been timed, a context is taken to be dear.
    constexpr Nanos first_guess = std::chrono::milliseconds(10);
    const Nanos predicted = draws * draw_costs_.try_emplace(context, first_guess).first->second;
    batches_.push_back({++last_fence_, context, draws, sequence, started, predicted});
    predicted_ += predicted;
    return last_fence_;
}

std::optional<uint32_t> Pacer::finish(uint32_t fence, Nanos now) {
    const auto end = std::ranges::find_if(
        batches_, [fence](const Batch& batch) { return vmcg_reached(fence, batch.fence) == 0; });
    if (end == batches_.begin()) {
        return std::nullopt;
    }
    // Fences that signal together share the time between them.
    const Nanos each = (now - std::max(batches_.front().started, last_finish_)) / (end - batches_.begin());
    for (auto batch = batches_.begin(); batch != end; ++batch) {
        predicted_ -= batch->predicted;
        if (const auto cost = draw_costs_.find(batch->context);
            cost != draw_costs_.end() && batch->draws != 0) {
            // Quick to rise, because too little costs others their latency and too much only a flush.
            const Nanos sample = std::max(each / batch->draws, Nanos(1));
            cost->second = std::max(sample, (cost->second + sample) / 2);
        }
    }
    const uint32_t sequence = std::prev(end)->sequence;
    batches_.erase(batches_.begin(), end);
    last_finish_ = now;
    return sequence;
}

}  // namespace vmcg
