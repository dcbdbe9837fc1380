// A frontend's event channel, on libxenevtchn. The worker's end is xen_doorbell().
#pragma once

#include <cstdint>

#include "common/fd.hpp"

namespace vmcg {

struct BoundPort {
    // Does not block, and reaches no domain but the frontend's. The port is unbound with its last copy.
    Fd fd;
    uint32_t port = 0;
};

// Fails if this kernel cannot bind event channels.
Result<> check_event_device();

Result<BoundPort> bind_event_channel(uint32_t domid, uint32_t remote_port);

}  // namespace vmcg
