#pragma once

#include "dom0-mediator/worker/port.hpp"

namespace vmcg {

// Serves the compute queue. Returns only by an exception.
void serve_compute(Port& port);
// hardware, software or unavailable. It loads the drivers to find out.
std::string_view compute_device_kind();

}  // namespace vmcg
