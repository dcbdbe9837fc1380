// What a device is: a render node, or the host's own cores.
#pragma once

#include <string>
#include <vector>

#include "common/fd.hpp"

namespace vmcg {

struct Hardware {
    std::string path;  // empty for a software device
    std::string driver;

    bool software() const { return path.empty(); }
};

// Each spec is a render node's path or "software". With none: every render node, else one software device.
Result<std::vector<Hardware>> find_hardware(const std::vector<std::string>& specs);

Result<Fd> open_render_node(const std::string& path);

}  // namespace vmcg
