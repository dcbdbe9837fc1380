#include "tools/benchmarks/glload/scene.hpp"

#include <algorithm>
#include <stdexcept>

namespace vmcg::glload {
namespace {

constexpr int upload_side = 1024;  // 4 MiB
constexpr int upload_variants = 64;
constexpr int variant_step_pixels = 16;  // keeps each variant on a cache line
constexpr int small_draw_side = 4;

constexpr const char* vertex_source = R"(#version 300 es
layout(location = 0) in vec2 corner;
uniform vec4 rectangle;
void main() {
    gl_Position = vec4((rectangle.xy + corner * rectangle.zw) * 2.0 - 1.0, 0.0, 1.0);
})";

// Each turn of the loop needs the one before, and the count is a uniform, so none can be folded away.
constexpr const char* fragment_body = R"(
precision highp float;
precision highp int;
uniform uint salt;
uniform int turns;
uniform highp sampler2D picture;
out vec4 colour;
void main() {
    uint bits = salt + uint(gl_FragCoord.x) + (uint(gl_FragCoord.y) << 12);
    for (int turn = 0; turn < turns; ++turn) {
        bits = (bits ^ (bits >> 15)) * 0x2c1b3c6du + 0x297a2d39u;
    }
#ifdef SAMPLE
    ivec2 cell = ivec2(gl_FragCoord.xy) * 8 + ivec2(uvec2(bits >> 29, bits >> 26) & 7u);
    colour = vec4(texelFetch(picture, cell % 1024, 0).rgb, 0.5);
#else
    colour = vec4(vec3(uvec3(bits >> 24, bits >> 16, bits >> 8) & 255u) / 255.0, 0.5);
#endif
})";

void bind_unit_square() {
    constexpr GLfloat corners[] = {0, 0, 1, 0, 0, 1, 1, 1};
    GLuint buffer = 0;
    glGenBuffers(1, &buffer);
    glBindBuffer(GL_ARRAY_BUFFER, buffer);
    glBufferData(GL_ARRAY_BUFFER, sizeof corners, corners, GL_STATIC_DRAW);
    glVertexAttribPointer(0, 2, GL_FLOAT, GL_FALSE, 0, nullptr);
    glEnableVertexAttribArray(0);
}

}  // namespace

Scene::Scene(const Options& options)
    : size_(options.size),
      draws_(options.draws),
      seed_(options.seed),
      scattered_(options.workload == "draws"),
      reads_back_(options.workload == "readback"),
      pixels_(static_cast<std::size_t>(size_) * size_) {
    const bool uploads = options.workload == "upload";
    const std::string preamble = uploads ? "#version 300 es\n#define SAMPLE" : "#version 300 es";
    const GLuint program = link_program(vertex_source, preamble + fragment_body);
    glUseProgram(program);
    glUniform1i(glGetUniformLocation(program, "turns"), options.cost);
    rectangle_location_ = glGetUniformLocation(program, "rectangle");
    salt_location_ = glGetUniformLocation(program, "salt");

    bind_unit_square();
    create_framebuffer(create_texture(size_, size_));
    glBindTexture(GL_TEXTURE_2D, 0);
    glViewport(0, 0, size_, size_);
    glDisable(GL_DITHER);
    glEnable(GL_BLEND);
    glBlendFunc(GL_SRC_ALPHA, GL_ONE_MINUS_SRC_ALPHA);

    if (uploads) {
        create_texture(upload_side, upload_side);
        texels_.resize(upload_side * upload_side + upload_variants * variant_step_pixels);
        std::uint64_t index = 0;
        std::ranges::generate(texels_, [&] { return seeded_pixel(seed_, index++); });
    }
    check_gl("setting up the scene");
}

void Scene::draw(std::uint32_t frame) {
    if (!texels_.empty()) {
        upload(frame);
    }
    glUniform1ui(salt_location_, seeded_pixel(seed_, frame));
    for (int draw = 0; draw < draws_; ++draw) {
        place(draw, frame);
        glDrawArrays(GL_TRIANGLE_STRIP, 0, 4);
    }
    if (reads_back_) {
        read_pixels();
    }
}

void Scene::verify_device() {
    const std::uint32_t colour = seeded_pixel(~seed_, ++verifications_);
    const auto channel = [&](int shift) { return static_cast<GLfloat>(colour >> shift & 255) / 255; };
    glClearColor(channel(0), channel(8), channel(16), channel(24));
    glClear(GL_COLOR_BUFFER_BIT);
    std::uint32_t pixel = ~colour;
    glReadPixels(0, 0, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, &pixel);
    if (pixel != colour) {
        throw std::runtime_error("a cleared frame came back in another colour: the device is lost");
    }
}

std::string Scene::checksum() {
    verify_device();
    glClearColor(0, 0, 0, 1);
    glClear(GL_COLOR_BUFFER_BIT);
    draw(1);
    std::ranges::fill(pixels_, 0);
    read_pixels();
    check_gl("drawing");
    if (std::ranges::count(pixels_, pixels_.front()) == std::ssize(pixels_)) {
        throw std::runtime_error("the frame came back blank: the device is lost or draws nothing");
    }
    Checksum sum;
    sum.add(pixels_);
    return sum.text();
}

// Starting at another offset changes every texel, at no cost to this program.
void Scene::upload(std::uint32_t frame) {
    glTexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, upload_side, upload_side, GL_RGBA, GL_UNSIGNED_BYTE,
                    &texels_[frame % upload_variants * variant_step_pixels]);
}

// A draw is a small square somewhere, or else one band of the frame.
void Scene::place(int draw, std::uint32_t frame) const {
    const auto scale = [&](auto pixels) {
        return static_cast<GLfloat>(pixels) / static_cast<GLfloat>(size_);
    };
    if (scattered_) {
        const std::uint32_t spot = seeded_pixel(seed_ + frame, draw);
        const int room = size_ - small_draw_side;
        glUniform4f(rectangle_location_, scale((spot & 0xffff) % room), scale((spot >> 16) % room),
                    scale(small_draw_side), scale(small_draw_side));
    } else {
        const int bottom = size_ * draw / draws_;
        const int top = size_ * (draw + 1) / draws_;
        glUniform4f(rectangle_location_, 0, scale(bottom), 1, scale(top - bottom));
    }
}

void Scene::read_pixels() {
    glReadPixels(0, 0, size_, size_, GL_RGBA, GL_UNSIGNED_BYTE, pixels_.data());
}

}  // namespace vmcg::glload
