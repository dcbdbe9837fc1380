#include "dom0-mediator/daemon/hardware.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <xf86drm.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <set>

namespace vmcg {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_devices = 64;

Result<Hardware> probe(const std::string& path) {
    const auto node = open_render_node(path);
    if (!node) {
        return node.error();
    }
    if (drmGetNodeTypeFromFd(node->get()) != DRM_NODE_RENDER) {
        return fail("{} is not a render node. Give one such as /dev/dri/renderD128, or \"software\"", path);
    }
    const std::unique_ptr<drmVersion, decltype(&drmFreeVersion)> version(drmGetVersion(node->get()),
                                                                         drmFreeVersion);
    if (!version) {
        return fail_errno("cannot ask for the driver of " + path);
    }
    if (version->name == std::string_view("vgem")) {
        return fail("{} belongs to vgem, which has no GPU behind it", path);
    }
    return Hardware{fs::canonical(path), version->name};
}

std::vector<Hardware> every_render_node() {
    std::set<std::string> paths;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator("/dev/dri", ignored)) {
        if (entry.path().filename().native().starts_with("renderD")) {
            paths.insert(entry.path());
        }
    }
    std::vector<Hardware> found;
    for (const std::string& path : paths) {
        if (const auto hardware = probe(path)) {
            found.push_back(*hardware);
        } else {
            spdlog::warn("passing a device over: {}", hardware.error().message);
        }
    }
    return found;
}

}  // namespace

Result<Fd> open_render_node(const std::string& path) {
    Fd node(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY));
    if (!node) {
        return fail_errno("cannot open the device " + path);
    }
    return node;
}

Result<std::vector<Hardware>> find_hardware(const std::vector<std::string>& specs) {
    const Hardware software{"", "llvmpipe"};
    if (specs.size() > max_devices) {
        return fail("{} devices were given, and the limit is {}", specs.size(), max_devices);
    }
    std::vector<Hardware> found = specs.empty() ? every_render_node() : std::vector<Hardware>();
    for (const std::string& spec : specs) {
        const auto hardware = spec == "software" ? software : probe(spec);
        if (!hardware) {
            return hardware.error();
        }
        if (!hardware->software() && std::ranges::count(found, hardware->path, &Hardware::path) != 0) {
            return fail("the device {} is given twice, and two schedulers cannot share it", spec);
        }
        found.push_back(*hardware);
    }
    if (found.empty()) {
        found.push_back(software);
    }
    return found;
}

}  // namespace vmcg
