// A private, checked copy of a command block, taken apart in steps.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/protocol/render.h"

namespace vmcg {

class CommandBlock {
public:
    // Commands for the renderer, then perhaps one transfer.
    struct Run {
        std::span<uint32_t> commands;
        uint32_t draws = 0;
        std::optional<vmcg_transfer> transfer;
    };

    // Throws ChannelError unless `untrusted` is whole commands that the protocol allows.
    void load(std::span<const uint8_t> untrusted);

    // False for a block that only asks for a fence.
    bool has_work() const { return has_work_; }
    bool finished() const { return next_ == words_.size(); }
    bool has_draws_left() const { return draws_left_ != 0; }
    void skip_rest();

    // Stops after a transfer, or before the draw that would pass `most_draws`.
    Run next_run(uint32_t most_draws);

private:
    std::vector<uint32_t> words_;
    size_t next_ = 0;
    uint32_t draws_left_ = 0;
    bool has_work_ = false;
};

}  // namespace vmcg
