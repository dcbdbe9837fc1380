#pragma once

#include "tools/benchmarks/glload/gl.hpp"
#include "tools/benchmarks/glload/options.hpp"

#include <vector>

namespace vmcg::glload {

// What a workload draws, in the context that was current when it was made.
//
// Every draw is blended over what was there, and nothing is cleared between frames, so a driver cannot
// drop a draw as hidden. The shader uses integers only, so its result is the same on any path.
class Scene {
public:
    explicit Scene(const Options& options);

    void draw(std::uint32_t frame);

    // Of frame 1 drawn over a plain background. Throws if the device drew nothing.
    std::string checksum();
    // Throws unless the device still draws. Mesa reports no loss, and a readback then gives stale bytes.
    void verify_device();

private:
    void upload(std::uint32_t frame);
    void place(int draw, std::uint32_t frame) const;
    void read_pixels();

    int size_;
    int draws_;
    std::uint32_t seed_;
    bool scattered_;
    bool reads_back_;
    std::uint32_t verifications_ = 0;
    GLint rectangle_location_;
    GLint salt_location_;
    std::vector<std::uint32_t> texels_;  // empty unless the workload uploads
    std::vector<std::uint32_t> pixels_;
};

}  // namespace vmcg::glload
