// The backend's end of one queue. This is the only code that reads a ring, and the only source of
// addresses in the window.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include "common/protocol/ring.h"

namespace vmcg {

// The guest has sent what no correct frontend sends, and its channel ends.
struct ChannelError : std::runtime_error {
    ChannelError(uint32_t fatal_code, const std::string& reason)
        : std::runtime_error(reason), code(fatal_code) {}
    uint32_t code;  // VMCG_FATAL_*
};

class Queue {
public:
    // The window follows `channel` in memory.
    Queue(vmcg_channel& channel, size_t number, uint32_t window_bytes);

    // A private copy of the next request, which stays the next until it is completed.
    std::optional<vmcg_request> copy_untrusted_request() const;
    // Bytes that the guest can change at any time.
    std::span<uint8_t> untrusted_window(uint32_t offset, uint32_t bytes) const;

    // These return whether the guest must be notified.
    [[nodiscard]] bool complete(vmcg_completion completion);
    [[nodiscard]] bool retire(uint32_t sequence);

    // The sequence numbers of the last request completed and of the last one posted.
    uint32_t executed() const { return executed_; }
    uint32_t produced() const;

    // Asks for the doorbell at the next request. Returns false if that is already here.
    bool arm() { return vmcg_index_arm(&ring_.produced, executed_ + 1) == 0; }
    void disarm() { vmcg_index_disarm(&ring_.produced); }

private:
    vmcg_ring& ring_;
    std::span<uint8_t> window_;
    uint32_t executed_;
};

}  // namespace vmcg
