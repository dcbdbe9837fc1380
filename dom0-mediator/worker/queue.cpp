#include "dom0-mediator/worker/queue.hpp"

#include <fmt/core.h>

#include <cstring>

namespace vmcg {

Queue::Queue(vmcg_channel& channel, size_t number, uint32_t window_bytes)
    : ring_(channel.rings[number]),
      window_(reinterpret_cast<uint8_t*>(&channel + 1), window_bytes),
      executed_(vmcg_index_read(&ring_.executed)) {}

uint32_t Queue::produced() const {
    const uint32_t produced = vmcg_index_read(&ring_.produced);
    if (produced - executed_ > VMCG_RING_SLOTS) {
        throw ChannelError(VMCG_FATAL_INDEX,
                           fmt::format("impossible ring index: produced {} with executed {} in a ring of {}",
                                       produced, executed_, VMCG_RING_SLOTS));
    }
    return produced;
}

std::optional<vmcg_request> Queue::copy_untrusted_request() const {
    if (produced() == executed_) {
        return std::nullopt;
    }
    vmcg_request request;
    std::memcpy(&request, &ring_.requests[executed_ % VMCG_RING_SLOTS], sizeof(request));
    // Without this the compiler may read a field from the ring again after it has been checked.
    asm volatile("" : "+m"(request) : : "memory");
    return request;
}

std::span<uint8_t> Queue::untrusted_window(uint32_t offset, uint32_t bytes) const {
    if (offset > window_.size() || bytes > window_.size() - offset) {
        throw ChannelError(VMCG_FATAL_RANGE, fmt::format("{} bytes at offset {} lie outside the window of {}",
                                                         bytes, offset, window_.size()));
    }
    return window_.subspan(offset, bytes);
}

bool Queue::complete(vmcg_completion completion) {
    ring_.completions[executed_ % VMCG_RING_SLOTS] = completion;
    return vmcg_index_publish(&ring_.executed, ++executed_) != 0;
}

bool Queue::retire(uint32_t sequence) {
    return vmcg_index_publish(&ring_.retired, sequence) != 0;
}

}  // namespace vmcg
