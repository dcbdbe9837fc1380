#include "tools/benchmarks/glload/display.hpp"

#include <EGL/eglext.h>
#include <fcntl.h>
#include <gbm.h>
#include <unistd.h>

#include <cerrno>
#include <sstream>
#include <stdexcept>
#include <system_error>

namespace vmcg::glload {
namespace {

[[noreturn]] void fail_egl(const std::string& what) {
    std::ostringstream text;
    text << "cannot " << what << ": EGL error 0x" << std::hex << eglGetError()
         << ". Run with EGL_LOG_LEVEL=debug to see which driver Mesa tried";
    throw std::runtime_error(text.str());
}

int open_render_node(const std::string& device) {
    constexpr int first_minor = 128;
    constexpr int last_minor = 191;
    int fd = device.empty() ? -1 : open(device.c_str(), O_RDWR | O_CLOEXEC);
    for (int minor = first_minor; device.empty() && fd < 0 && minor <= last_minor; ++minor) {
        fd = open(("/dev/dri/renderD" + std::to_string(minor)).c_str(), O_RDWR | O_CLOEXEC);
    }
    if (fd < 0) {
        throw std::system_error(errno, std::generic_category(),
                                "cannot open " + (device.empty() ? "any render node in /dev/dri" : device));
    }
    return fd;
}

}  // namespace

struct Display::Node {
    explicit Node(const std::string& device) : fd(open_render_node(device)), gbm(gbm_create_device(fd)) {
        if (gbm == nullptr) {
            close(fd);
            throw std::runtime_error("GBM has no driver for the render node. Name another with --device");
        }
    }
    ~Node() {
        gbm_device_destroy(gbm);
        close(fd);
    }
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;

    int fd;
    gbm_device* gbm;
};

Display::Display(const std::string& platform, const std::string& device) {
    if (platform == "gbm") {
        node_ = std::make_unique<Node>(device);
        display_ = eglGetPlatformDisplay(EGL_PLATFORM_GBM_KHR, node_->gbm, nullptr);
    } else {
        display_ = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, EGL_DEFAULT_DISPLAY, nullptr);
    }
    if (eglInitialize(display_, nullptr, nullptr) != EGL_TRUE || eglBindAPI(EGL_OPENGL_ES_API) != EGL_TRUE) {
        fail_egl("open the " + platform + " platform");
    }
}

Display::~Display() {
    eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    eglTerminate(display_);
}

EGLContext Display::create_context() {
    const EGLint attributes[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
    EGLContext context = eglCreateContext(display_, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, attributes);
    if (context == EGL_NO_CONTEXT) {
        fail_egl("create an OpenGL ES 3 context");
    }
    make_current(context);
    return context;
}

void Display::make_current(EGLContext context) {
    if (context != current_ &&
        eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context) != EGL_TRUE) {
        fail_egl("make a context current");
    }
    current_ = context;
}

}  // namespace vmcg::glload
