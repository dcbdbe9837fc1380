#include "dom0-mediator/engines/render/command_block.hpp"

#include <fmt/core.h>

#include <cstring>

#include "dom0-mediator/worker/queue.hpp"

namespace vmcg {
namespace {

uint32_t opcode_of(uint32_t header) {
    return header & 0xff;
}

size_t words_of(uint32_t header) {
    return (header >> 16) + 1;
}

vmcg_transfer transfer_at(const uint32_t* words) {
    vmcg_transfer transfer;
    std::memcpy(&transfer, words, sizeof(transfer));
    return transfer;
}

void check(const vmcg_transfer& transfer) {
    const bool readback = (transfer.flags & VMCG_TRANSFER_READBACK) != 0;
    if ((transfer.flags & ~(VMCG_TRANSFER_READBACK | VMCG_TRANSFER_SYNCHRONIZED)) != 0) {
        throw ChannelError(VMCG_FATAL_REQUEST, fmt::format("unknown transfer flags {:#x}", transfer.flags));
    }
    if (transfer.size > VMCG_TRANSFER_MAX_BYTES || uint64_t{transfer.skip} + transfer.bytes > transfer.size ||
        (!readback && transfer.bytes != transfer.size)) {
        throw ChannelError(VMCG_FATAL_RANGE, fmt::format("impossible transfer: {} bytes from byte {} of {}",
                                                         transfer.bytes, transfer.skip, transfer.size));
    }
}

}  // namespace

void CommandBlock::load(std::span<const uint8_t> untrusted) {
    if (untrusted.size() % sizeof(uint32_t) != 0 || untrusted.size() > VMCG_RENDER_BLOCK_MAX_BYTES) {
        throw ChannelError(
            VMCG_FATAL_RANGE,
            fmt::format("a command block of {} bytes: it must be whole words, {} bytes at most",
                        untrusted.size(), VMCG_RENDER_BLOCK_MAX_BYTES));
    }
    words_.resize(untrusted.size() / sizeof(uint32_t));
    std::copy(untrusted.begin(), untrusted.end(), reinterpret_cast<uint8_t*>(words_.data()));
    next_ = 0;
    has_work_ = false;
    for (size_t at = 0; at < words_.size(); at += words_of(words_[at])) {
        const uint32_t header = words_[at];
        const uint32_t opcode = opcode_of(header);
        if (words_of(header) > words_.size() - at) {
            throw ChannelError(VMCG_FATAL_REQUEST,
                               fmt::format("command {} runs past its block's end", opcode));
        }
        if (header == VMCG_TRANSFER_HEADER) {
            check(transfer_at(&words_[at]));
        } else if (vmcg_virgl_allowed(opcode) == 0) {
            throw ChannelError(VMCG_FATAL_REQUEST, fmt::format("command {} is not allowed", opcode));
        }
        has_work_ = has_work_ || opcode != VMCG_VIRGL_SET_SUB_CTX;
    }
}

CommandBlock::Run CommandBlock::next_run(StreamState& state,
                                         const std::function<bool(uint64_t kind)>& admit) {
    Run run;
    size_t end = next_;
    for (; end < words_.size(); end += words_of(words_[end])) {
        if (words_[end] == VMCG_TRANSFER_HEADER) {
            run.transfer = transfer_at(&words_[end]);
            break;
        }
        const auto command = std::span(words_).subspan(end, words_of(words_[end]));
        if (!is_draw(opcode_of(words_[end]))) {
            state.follow(command);
        } else if (!admit(state.kind_of(command))) {
            break;
        }
    }
    run.commands = std::span(words_).subspan(next_, end - next_);
    next_ = end + (run.transfer ? words_of(VMCG_TRANSFER_HEADER) : 0);
    return run;
}

}  // namespace vmcg
