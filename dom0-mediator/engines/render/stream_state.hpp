// The little that the worker follows of a context's state, from the commands that pass by.
#pragma once

#include <cstdint>
#include <span>

namespace vmcg {

// A command that keeps the device busy: a draw, a clear, a copy or a grid. "Draw" stands for them all.
bool is_draw(uint32_t opcode);

// Commands come with their header word, and may be shorter than their opcode needs.
class StreamState {
public:
    void follow(std::span<const uint32_t> command);

    uint32_t sub_context() const { return sub_context_; }
    // Equal for draws that are likely to take about as long: those with one shader and of a like size.
    uint64_t kind_of(std::span<const uint32_t> draw) const;

private:
    uint32_t sub_context_ = 0;
    uint32_t fragment_shader_ = 0;
    uint32_t compute_shader_ = 0;
    float viewport_area_ = 0;
};

}  // namespace vmcg
