// The worker's end of a V-Channel's notifications.
#pragma once

#include <cstdint>
#include <memory>

#include "common/fd.hpp"
#include "common/protocol/channel.h"

namespace vmcg {

class Doorbell {
public:
    virtual ~Doorbell() = default;
    // Readable when the guest has rung.
    virtual int fd() const = 0;
    // Takes the ring, if there is one, and allows the next. Never blocks.
    virtual void acknowledge() = 0;
    // Wakes the guest.
    virtual void notify() = 0;
};

// Wakes every process that waits on a local channel.
void notify_local(vmcg_channel& channel);

// Each takes Channel::doorbell.
Result<std::unique_ptr<Doorbell>> local_doorbell(Fd eventfd, vmcg_channel& channel);
Result<std::unique_ptr<Doorbell>> xen_doorbell(Fd evtchn, uint32_t port);

}  // namespace vmcg
