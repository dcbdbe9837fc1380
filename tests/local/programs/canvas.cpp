#include "tests/local/programs/canvas.hpp"

#include <array>
#include <stdexcept>

namespace vmcg::gltest {
namespace {

constexpr const char* vertex_shader = R"(#version 300 es
void main() {
    gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0);
})";

constexpr const char* fragment_shader = R"(#version 300 es
precision highp float;
precision highp int;
uniform int rounds;
out vec4 colour;
void main() {
    uint bits = uint(gl_FragCoord.x);
    for (int i = 0; i < rounds; ++i) {
        bits = (bits ^ (bits >> 15)) * 0x2c1b3c6du + 7u;
    }
    colour = vec4(float(bits & 255u) / 255.0, 0.0, 0.0, 0.5);
})";

}  // namespace

Canvas::Canvas(glload::Display& display, int side) {
    display.create_context();
    const std::string renderer = reinterpret_cast<const char*>(glGetString(GL_RENDERER));
    if (!renderer.starts_with("virgl")) {
        throw std::runtime_error("the renderer is " + renderer + ", not virgl");
    }
    glload::create_framebuffer(glload::create_texture(side, side));
    glViewport(0, 0, side, side);
    // So that the host cannot skip a draw that a later one covers.
    glEnable(GL_BLEND);
    glBlendFunc(GL_SRC_ALPHA, GL_ONE_MINUS_SRC_ALPHA);
    const GLuint program = glload::link_program(vertex_shader, fragment_shader);
    glUseProgram(program);
    rounds_location_ = glGetUniformLocation(program, "rounds");
}

void Canvas::draw(int rounds) const {
    glUniform1i(rounds_location_, rounds);
    glDrawArrays(GL_TRIANGLES, 0, 3);
}

bool Canvas::clears(unsigned seed) const {
    using Pixel = std::array<GLubyte, 4>;
    const auto red = static_cast<GLubyte>(seed);
    glClearColor(static_cast<float>(red) / 255, 0, 1, 1);
    glClear(GL_COLOR_BUFFER_BIT);
    Pixel pixel{};
    glReadPixels(0, 0, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, pixel.data());
    return pixel == Pixel{red, 0, 255, 255};
}

}  // namespace vmcg::gltest
