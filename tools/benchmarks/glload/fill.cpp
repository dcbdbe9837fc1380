#include "tools/benchmarks/glload/fill.hpp"

#include "tools/benchmarks/glload/clock.hpp"
#include "tools/benchmarks/glload/gl.hpp"

#include <algorithm>
#include <sstream>
#include <stdexcept>
#include <utility>
#include <vector>

namespace vmcg::glload {
namespace {

constexpr std::uint64_t pixel_bytes = 4;

// Four times a 16 MiB window, one row more than it, exactly it, and sizes whose rows fit no alignment.
constexpr std::pair<int, int> shapes[] = {{1023, 517}, {1, 1},       {4096, 4096}, {61, 3001}, {4096, 1025},
                                          {256, 256},  {2048, 2048}, {3001, 1999}, {4093, 3}};

struct Texture {
    int width;
    int height;
    std::uint64_t first_pixel;  // its place in the seeded picture
    GLuint name = 0;

    std::uint64_t pixels() const { return static_cast<std::uint64_t>(width) * height; }
};

std::vector<Texture> plan(std::uint64_t total_pixels) {
    std::vector<Texture> textures;
    for (std::uint64_t planned = 0; planned < total_pixels; planned += textures.back().pixels()) {
        const auto [width, height] = shapes[textures.size() % std::size(shapes)];
        const std::uint64_t rows_left = (total_pixels - planned + width - 1) / width;
        textures.push_back({width, static_cast<int>(std::min<std::uint64_t>(height, rows_left)), planned});
    }
    return textures;
}

void upload(Texture& texture, std::uint32_t seed, std::vector<std::uint32_t>& pixels) {
    pixels.resize(texture.pixels());
    std::uint64_t index = texture.first_pixel;
    std::ranges::generate(pixels, [&] { return seeded_pixel(seed, index++); });
    texture.name = create_texture(texture.width, texture.height);
    glTexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, texture.width, texture.height, GL_RGBA, GL_UNSIGNED_BYTE,
                    pixels.data());
    check_gl("filling a texture");
}

// Reads a copy that the device makes: a guest's driver could answer for the original from its own memory.
void read_back(const Texture& texture, std::vector<std::uint32_t>& pixels) {
    const GLuint copy = create_texture(texture.width, texture.height);
    const GLuint framebuffers[] = {create_framebuffer(texture.name), create_framebuffer(copy)};
    glBindFramebuffer(GL_READ_FRAMEBUFFER, framebuffers[0]);
    glBlitFramebuffer(0, 0, texture.width, texture.height, 0, 0, texture.width, texture.height,
                      GL_COLOR_BUFFER_BIT, GL_NEAREST);
    glBindFramebuffer(GL_READ_FRAMEBUFFER, framebuffers[1]);
    pixels.assign(texture.pixels(), 0);
    glReadPixels(0, 0, texture.width, texture.height, GL_RGBA, GL_UNSIGNED_BYTE, pixels.data());
    glDeleteFramebuffers(2, framebuffers);
    glDeleteTextures(1, &copy);
    check_gl("reading a texture back");
}

void verify(const Texture& texture, std::uint32_t seed, const std::vector<std::uint32_t>& pixels) {
    for (std::size_t index = 0; index < pixels.size(); ++index) {
        const std::uint32_t expected = seeded_pixel(seed, texture.first_pixel + index);
        if (pixels[index] != expected) {
            std::ostringstream text;
            text << "texture " << texture.name << " (" << texture.width << "x" << texture.height
                 << ") came back changed: pixel " << index % texture.width << "," << index / texture.width
                 << " is 0x" << std::hex << pixels[index] << " and should be 0x" << expected;
            throw std::runtime_error(text.str());
        }
    }
}

}  // namespace

FillResult fill_and_verify(int mebibytes, std::uint32_t seed) {
    std::vector<Texture> textures = plan((static_cast<std::uint64_t>(mebibytes) << 20) / pixel_bytes);
    std::vector<std::uint32_t> pixels;
    FillResult result{.textures = textures.size()};

    const double started_s = now_s();
    for (Texture& texture : textures) {
        upload(texture, seed, pixels);
        result.bytes += texture.pixels() * pixel_bytes;
        result.largest_texture_bytes = std::max(result.largest_texture_bytes, texture.pixels() * pixel_bytes);
    }
    glFinish();
    result.upload_s = now_s() - started_s;

    Checksum sum;
    for (const Texture& texture : textures) {
        read_back(texture, pixels);
        verify(texture, seed, pixels);
        sum.add(pixels);
    }
    result.verify_s = now_s() - started_s - result.upload_s;
    result.checksum = sum.text();
    return result;
}

}  // namespace vmcg::glload
