// Finds out what a device's OpenCL is. The mediator loads no driver, so a worker does it, with the rights
// and the environment that a guest's worker has.
#pragma once

#include "dom0-mediator/daemon/worker_process.hpp"

namespace vmcg {

class ComputeProbe {
public:
    ComputeProbe();

    // hardware, software or unavailable; or probing, and then ask again.
    std::string_view kind(const Hardware& hardware);

private:
    void conclude(std::string_view kind);

    std::string kind_;
    Nanos valid_until_{0};
    std::unique_ptr<WorkerProcess> worker_;
    Timer timeout_;
};

}  // namespace vmcg
