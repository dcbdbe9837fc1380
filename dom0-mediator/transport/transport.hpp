// What the mediator needs from a transport. Everything above this is the same for Xen and local.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/fd.hpp"
#include "common/settings.hpp"

namespace vmcg {

// A connected V-Channel, as the descriptors that its worker is given.
struct Channel {
    // The worker maps VMCG_CONTROL_BYTES and the window from this at the offset, then closes it.
    Fd memory;
    uint64_t memory_offset = 0;
    // Readable when the guest has rung. The mediator never reads it: it only waits for first use.
    Fd doorbell;
    // The event channel's local port on Xen, and nothing on the local transport.
    std::optional<uint32_t> port;
};

// A transport's side of one domain, which owns it.
class Link {
public:
    virtual ~Link() = default;
    // The channel's worker is dead and reaped, or never ran, and the mediator has closed the channel's
    // descriptors. Called once for each Domain::connect(), from the event loop, unless the domain is
    // removed first. It may remove the domain, and so destroy this.
    virtual void channel_ended() = 0;
    // The operator wants the domain gone. Calls Mediator::remove(), now or when the guest has let go.
    virtual void detach() = 0;
};

class Transport {
public:
    virtual ~Transport() = default;
    // `vmcg attach`: finds or makes the guest with this name or domid, and calls Mediator::add().
    // Returns its name.
    virtual Result<std::string> attach(const std::string& domain, const Settings& settings) = 0;
};

}  // namespace vmcg
