// Small steps of OpenGL ES that the workloads share. Each throws std::runtime_error when it fails.
#pragma once

#include <GLES3/gl3.h>

#include <cstdint>
#include <span>
#include <string>

namespace vmcg::glload {

void check_gl(const std::string& doing);

GLuint link_program(const std::string& vertex_source, const std::string& fragment_source);

// An RGBA8 texture, left bound.
GLuint create_texture(int width, int height);

// A framebuffer that holds the texture, left bound for both drawing and reading.
GLuint create_framebuffer(GLuint texture);

// Pixel `index` of the endless picture that `seed` names: SplitMix64's output function.
constexpr std::uint32_t seeded_pixel(std::uint32_t seed, std::uint64_t index) {
    std::uint64_t bits = (index + (std::uint64_t{seed} << 40)) * 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    return static_cast<std::uint32_t>(((bits ^ (bits >> 27)) * 0x94d049bb133111eb) >> 32);
}

// FNV-1a, a pixel at a time.
class Checksum {
public:
    void add(std::span<const std::uint32_t> pixels);
    std::string text() const;

private:
    std::uint64_t state_ = 0xcbf29ce484222325;
};

}  // namespace vmcg::glload
