// What the hypervisor knows of domains, on libxenctrl.
#pragma once

#include <cstdint>
#include <memory>
#include <set>

#include "common/result.hpp"

struct xc_interface_core;

namespace vmcg {

class Hypervisor {
public:
    static Result<Hypervisor> open();

    // The domains that can still run. That includes a suspended one, since a checkpoint or a failed
    // migration resumes it with its grants and its xenstore keys as they were.
    Result<std::set<uint32_t>> live_domains() const;

private:
    explicit Hypervisor(xc_interface_core* handle);

    std::unique_ptr<xc_interface_core, int (*)(xc_interface_core*)> handle_;
};

}  // namespace vmcg
