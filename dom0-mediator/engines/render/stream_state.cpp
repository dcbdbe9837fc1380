#include "dom0-mediator/engines/render/stream_state.hpp"

#include <bit>

#include "common/protocol/render.h"

namespace vmcg {
namespace {

// More of virgl's opcodes, and its numbers for the shader stages.
constexpr uint32_t set_viewport_state = 4;
constexpr uint32_t resource_copy_region = 17;
constexpr uint32_t create_sub_context = 29;
constexpr uint32_t bind_shader = 31;
constexpr uint32_t clear_texture = 47;
constexpr uint32_t fragment_stage = 1;
constexpr uint32_t compute_stage = 5;

uint32_t word(std::span<const uint32_t> command, size_t index) {
    return index < command.size() ? command[index] : 0;
}

float number(std::span<const uint32_t> command, size_t index) {
    return static_cast<float>(word(command, index));
}

// Of the width, height and depth that start at that word.
float volume(std::span<const uint32_t> command, size_t first) {
    return number(command, first) * number(command, first + 1) * number(command, first + 2);
}

// Six bits that change with every factor of four.
uint64_t magnitude(float size) {
    return std::bit_cast<uint32_t>(size) >> 24 & 0x3f;
}

}  // namespace

bool is_draw(uint32_t opcode) {
    return opcode == VMCG_VIRGL_DRAW_VBO || opcode == VMCG_VIRGL_LAUNCH_GRID || opcode == VMCG_VIRGL_BLIT ||
           opcode == VMCG_VIRGL_CLEAR || opcode == resource_copy_region || opcode == clear_texture;
}

void StreamState::follow(std::span<const uint32_t> command) {
    switch (command[0] & 0xff) {
        case VMCG_VIRGL_SET_SUB_CTX:
        case create_sub_context:
            sub_context_ = word(command, 1);
            break;
        case bind_shader:
            if (word(command, 2) == fragment_stage) {
                fragment_shader_ = word(command, 1);
            } else if (word(command, 2) == compute_stage) {
                compute_shader_ = word(command, 1);
            }
            break;
        case set_viewport_state:
            viewport_area_ = std::bit_cast<float>(word(command, 2)) * std::bit_cast<float>(word(command, 3));
            break;
        default:
            break;
    }
}

uint64_t StreamState::kind_of(std::span<const uint32_t> draw) const {
    const uint32_t opcode = draw[0] & 0xff;
    const auto kind = [opcode](uint64_t shader, float size, float vertices = 0) {
        return shader << 32 | magnitude(size) << 16 | magnitude(vertices) / 2 << 8 | opcode;
    };
    switch (opcode) {
        case VMCG_VIRGL_DRAW_VBO:
            return kind(fragment_shader_, viewport_area_, number(draw, 2) * number(draw, 5));
        case VMCG_VIRGL_LAUNCH_GRID:
            return kind(compute_shader_, volume(draw, 4));
        case VMCG_VIRGL_BLIT:
            return kind(0, volume(draw, 10));
        case resource_copy_region:
            return kind(0, volume(draw, 11));
        case clear_texture:
            return kind(0, volume(draw, 6));
        default:
            return kind(0, viewport_area_);
    }
}

}  // namespace vmcg
