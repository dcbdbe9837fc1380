#pragma once

#include "tools/benchmarks/glload/display.hpp"
#include "tools/benchmarks/glload/gl.hpp"

namespace vmcg::gltest {

// A context that is current in the calling thread, with a square target and a shader of adjustable cost.
class Canvas {
public:
    // Throws unless the renderer is virgl.
    Canvas(glload::Display& display, int side);

    // Covers the viewport, with `rounds` of arithmetic for each pixel.
    void draw(int rounds) const;
    // Whether a clear to a colour that `seed` names can be read back.
    bool clears(unsigned seed) const;

private:
    GLint rounds_location_;
};

}  // namespace vmcg::gltest
