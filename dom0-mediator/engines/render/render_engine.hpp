#pragma once

#include "dom0-mediator/worker/port.hpp"

namespace vmcg {

// Serves the render queue until it throws.
[[noreturn]] void serve_render(Port& port);

}  // namespace vmcg
