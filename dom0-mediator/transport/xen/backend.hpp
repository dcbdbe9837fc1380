// The backend's half of the state machine in common/protocol/xenbus.h, for one guest.
//
// Events from xenstore merge, so each step looks only at the two states as they are now.
#pragma once

#include "dom0-mediator/daemon/event_loop.hpp"
#include "dom0-mediator/transport/transport.hpp"
#include "dom0-mediator/transport/xen/device_nodes.hpp"

namespace vmcg {

class Domain;

class Backend final : public Link {
public:
    // `nodes` hold an offer and `state`. `detached` is called when the domain should be removed.
    Backend(Domain& domain, DeviceNodes nodes, XenbusState state, std::function<void()> detached);
    // Leaves the device Closed, for the next mediator to adopt.
    ~Backend() override;

    void channel_ended() override;
    void detach() override;

private:
    void watch_frontend();
    void frontend_changed();
    // May destroy this.
    void step();
    void connect();
    Result<Channel> open_channel() const;
    // Ends the channel or withdraws the offer. `fault` is empty when nobody is to blame.
    void close(std::string_view fault);
    void enter(XenbusState state);
    void log_failure(const Result<>& result);
    // Destroys this.
    void finish_detach();

    Domain& domain_;
    DeviceNodes nodes_;
    XenbusState state_;
    std::function<void()> detached_;
    bool online_ = true;
    Timer detach_deadline_;

    RateLimit event_limit_;
    Timer resume_watch_;
    std::unique_ptr<Xenstore::Watch> watch_;
};

}  // namespace vmcg
