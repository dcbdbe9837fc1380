#pragma once

#include <EGL/egl.h>

#include <memory>
#include <string>

namespace vmcg::glload {

// A headless EGL display. It owns its contexts, and with them every GL object.
class Display {
public:
    // The platform is "surfaceless" or "gbm". For gbm, an empty device means the first render node.
    Display(const std::string& platform, const std::string& device);
    ~Display();
    Display(const Display&) = delete;
    Display& operator=(const Display&) = delete;

    // The new context is current.
    EGLContext create_context();
    void make_current(EGLContext context);

private:
    struct Node;

    std::unique_ptr<Node> node_;
    EGLDisplay display_ = EGL_NO_DISPLAY;
    EGLContext current_ = EGL_NO_CONTEXT;
};

}  // namespace vmcg::glload
