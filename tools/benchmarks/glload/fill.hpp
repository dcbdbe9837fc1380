#pragma once

#include <cstdint>
#include <string>

namespace vmcg::glload {

struct FillResult {
    std::uint64_t bytes = 0;
    std::uint64_t largest_texture_bytes = 0;
    std::size_t textures = 0;
    double upload_s = 0;
    double verify_s = 0;
    std::string checksum;
};

// Fills at least that many MiB of textures in the current context, and only then reads each one back.
// Throws at the first pixel that differs.
FillResult fill_and_verify(int mebibytes, std::uint32_t seed);

}  // namespace vmcg::glload
