// A client of the compute queue, as common/protocol/compute.h defines it, on either transport.
#pragma once

#include <memory>

#include "common/protocol/compute.h"
#include "common/result.hpp"

namespace vmcg::opencl {

// Thread-safe. Both functions return 0 or a negative errno.
class Link {
public:
    // Whether this process is under `vmcg run`, or in a guest that has the device.
    static bool offered();
    static Result<std::shared_ptr<Link>> open();

    virtual ~Link() = default;
    virtual int call(vmcg_compute_call& call) = 0;
    virtual int wait(uint32_t ticket) = 0;
    // For a forked child, which must not keep its parent's client alive. No other call may follow.
    virtual void abandon() = 0;
};

}  // namespace vmcg::opencl
