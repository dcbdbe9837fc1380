// A private, checked copy of a command block, taken apart in steps.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "common/protocol/render.h"
#include "dom0-mediator/engines/render/stream_state.hpp"

namespace vmcg {

class CommandBlock {
public:
    // Commands for the renderer, then perhaps one transfer.
    struct Run {
        std::span<uint32_t> commands;
        std::optional<vmcg_transfer> transfer;
    };

    // Throws ChannelError unless `untrusted` is whole commands that the protocol allows.
    void load(std::span<const uint8_t> untrusted);

    // False for a block that only asks for a fence.
    bool has_work() const { return has_work_; }
    bool finished() const { return next_ == words_.size(); }
    void skip_rest() { next_ = words_.size(); }

    // Stops after a transfer, or before a draw whose kind `admit` refuses. `state` follows the run.
    Run next_run(StreamState& state, const std::function<bool(uint64_t kind)>& admit);

private:
    std::vector<uint32_t> words_;
    size_t next_ = 0;
    bool has_work_ = false;
};

}  // namespace vmcg
