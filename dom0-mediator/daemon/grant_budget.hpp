// The host-wide limit on mapped guest memory, which leaves disks and networks their grants.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

#include "common/protocol/channel.h"

namespace vmcg {

// The first domains get the largest windows, but never so much that fewer than 64 would fit.
class GrantBudget {
public:
    explicit GrantBudget(uint64_t total_bytes) : total_bytes_(total_bytes) {}

    // The window that take() would give the next domain, if any is left.
    std::optional<uint32_t> next_window() const {
        const uint64_t free_bytes = total_bytes_ - used_bytes_;
        if (free_bytes < least_channel_bytes) {
            return std::nullopt;
        }
        const uint64_t kept =
            (promised_domains - std::min(promised_domains, windows_ + 1)) * least_channel_bytes;
        const uint64_t spare = free_bytes - std::min(free_bytes, kept);
        return std::clamp<uint64_t>(std::bit_floor(spare / 4), VMCG_WINDOW_MIN_BYTES, largest_window_bytes);
    }

    void take(uint32_t window_bytes) {
        used_bytes_ += window_bytes + VMCG_CONTROL_BYTES;
        ++windows_;
    }

    void give_back(uint32_t window_bytes) {
        used_bytes_ -= window_bytes + VMCG_CONTROL_BYTES;
        --windows_;
    }

    uint64_t total_bytes() const { return total_bytes_; }
    uint64_t used_bytes() const { return used_bytes_; }
    uint64_t windows() const { return windows_; }

private:
    static constexpr uint64_t promised_domains = 64;
    static constexpr uint64_t largest_window_bytes = 16U << 20;
    static constexpr uint64_t least_channel_bytes = VMCG_WINDOW_MIN_BYTES + VMCG_CONTROL_BYTES;

    uint64_t total_bytes_;
    uint64_t used_bytes_ = 0;
    uint64_t windows_ = 0;
};

}  // namespace vmcg
