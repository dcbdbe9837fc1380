#include "tools/benchmarks/glload/gl.hpp"

#include <array>
#include <iomanip>
#include <sstream>
#include <stdexcept>

namespace vmcg::glload {
namespace {

using InfoLog = std::array<char, 2048>;

void attach_shader(GLuint program, GLenum stage, const std::string& source) {
    const GLuint shader = glCreateShader(stage);
    const char* text = source.c_str();
    glShaderSource(shader, 1, &text, nullptr);
    glCompileShader(shader);
    GLint compiled = GL_FALSE;
    glGetShaderiv(shader, GL_COMPILE_STATUS, &compiled);
    if (compiled != GL_TRUE) {
        InfoLog log{};
        glGetShaderInfoLog(shader, log.size(), nullptr, log.data());
        throw std::runtime_error(std::string("a shader does not compile: ") + log.data());
    }
    glAttachShader(program, shader);
    glDeleteShader(shader);
}

}  // namespace

void check_gl(const std::string& doing) {
    if (const GLenum error = glGetError(); error != GL_NO_ERROR) {
        std::ostringstream text;
        text << "GL error 0x" << std::hex << error << (error == GL_OUT_OF_MEMORY ? " (out of memory)" : "")
             << " while " << doing;
        throw std::runtime_error(text.str());
    }
}

GLuint link_program(const std::string& vertex_source, const std::string& fragment_source) {
    const GLuint program = glCreateProgram();
    attach_shader(program, GL_VERTEX_SHADER, vertex_source);
    attach_shader(program, GL_FRAGMENT_SHADER, fragment_source);
    glLinkProgram(program);
    GLint linked = GL_FALSE;
    glGetProgramiv(program, GL_LINK_STATUS, &linked);
    if (linked != GL_TRUE) {
        InfoLog log{};
        glGetProgramInfoLog(program, log.size(), nullptr, log.data());
        throw std::runtime_error(std::string("the shaders do not link: ") + log.data());
    }
    return program;
}

GLuint create_texture(int width, int height) {
    GLuint texture = 0;
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_2D, texture);
    glTexStorage2D(GL_TEXTURE_2D, 1, GL_RGBA8, width, height);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
    check_gl("creating a " + std::to_string(width) + "x" + std::to_string(height) + " texture");
    return texture;
}

GLuint create_framebuffer(GLuint texture) {
    GLuint framebuffer = 0;
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glFramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture, 0);
    if (glCheckFramebufferStatus(GL_FRAMEBUFFER) != GL_FRAMEBUFFER_COMPLETE) {
        throw std::runtime_error("the driver cannot render to an RGBA8 texture");
    }
    return framebuffer;
}

void Checksum::add(std::span<const std::uint32_t> pixels) {
    for (const std::uint32_t pixel : pixels) {
        state_ = (state_ ^ pixel) * 0x100000001b3;
    }
}

std::string Checksum::text() const {
    std::ostringstream text;
    text << std::hex << std::setfill('0') << std::setw(16) << state_;
    return text.str();
}

}  // namespace vmcg::glload
