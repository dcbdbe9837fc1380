#pragma once

#include "common/compute/rules.hpp"

namespace vmcg::opencl {

// Rows of the program's own memory, which a command reads or writes.
struct HostBox {
    char* data = nullptr;
    compute::Size3 size{};  // bytes, rows and slices
    uint64_t row_pitch = 0;
    uint64_t slice_pitch = 0;

    uint64_t bytes() const { return compute::volume(size); }
    uint64_t span() const { return compute::span_bytes(size, row_pitch, slice_pitch); }
    bool is_packed() const { return span() == bytes(); }
    bool may_overlap(const HostBox& other) const {
        return data < other.data + other.span() && other.data < data + span();
    }

    compute::Bytes pack() const {
        compute::Bytes packed;
        packed.reserve(bytes());
        for (uint64_t index = 0; index < size[1] * size[2]; ++index) {
            packed.append(row(index), size[0]);
        }
        return packed;
    }
    void unpack(std::string_view packed) const {
        for (uint64_t index = 0; index < size[1] * size[2]; ++index) {
            packed.copy(row(index), size[0], index * size[0]);
        }
    }

private:
    char* row(uint64_t index) const {
        return data + index / size[1] * slice_pitch + index % size[1] * row_pitch;
    }
};

}  // namespace vmcg::opencl
