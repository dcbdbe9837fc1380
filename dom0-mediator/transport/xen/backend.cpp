#include "dom0-mediator/transport/xen/backend.hpp"

#include "common/protocol/xenbus.h"
#include "dom0-mediator/daemon/domain.hpp"
#include "dom0-mediator/transport/xen/event_channel.hpp"
#include "dom0-mediator/transport/xen/grants.hpp"

namespace vmcg {
namespace {

using namespace std::chrono_literals;

// A whole connection is five events, so a correct frontend seldom meets this limit.
constexpr int event_burst = 20;
constexpr Nanos event_interval = 50ms;
constexpr Nanos watch_retry = 1s;
constexpr Nanos detach_patience = 5s;

}  // namespace

Backend::Backend(Domain& domain, DeviceNodes nodes, XenbusState state, std::function<void()> detached)
    : domain_(domain),
      nodes_(std::move(nodes)),
      state_(state),
      detached_(std::move(detached)),
      detach_deadline_([this] { finish_detach(); }),
      event_limit_(event_burst, event_interval),
      resume_watch_([this] { watch_frontend(); }) {
    watch_frontend();
}

Backend::~Backend() {
    // The domain is half destroyed, so a failure cannot be logged. The next mediator writes this too.
    if (state_ != XenbusStateClosed) {
        (void)nodes_.set_error({});
        (void)nodes_.set_state(XenbusStateClosed);
    }
}

void Backend::channel_ended() {
    if (state_ == XenbusStateConnected) {
        log_failure(nodes_.set_error("its worker has ended, and vmcgd's log says why"));
    }
    enter(XenbusStateClosed);
    step();
}

void Backend::detach() {
    if (!online_) {
        return;
    }
    online_ = false;
    log_failure(nodes_.set_offline());
    detach_deadline_.set_after(detach_patience);
    close({});
    step();
}

void Backend::watch_frontend() {
    auto watch = nodes_.watch_frontend([this] { frontend_changed(); });
    if (!watch) {
        log_failure(watch.error());
        resume_watch_.set_after(watch_retry);
        return;
    }
    watch_ = std::move(*watch);
}

void Backend::frontend_changed() {
    if (event_limit_.allow(monotonic_now())) {
        step();
        return;
    }
    // Without the watch a flood stays in xenstored. A new watch fires at once, so no state is missed.
    watch_.reset();
    resume_watch_.set(event_limit_.next_allowed());
}

void Backend::step() {
    const auto frontend = nodes_.untrusted_state();
    if (!frontend) {
        close(frontend.error().message);
        return;
    }
    const bool idle = *frontend == XenbusStateInitialising || *frontend == XenbusStateClosed;
    switch (state_) {
        case XenbusStateInitWait:
            if (*frontend == XenbusStateInitialised) {
                connect();
            } else if (*frontend == XenbusStateConnected) {
                close("the frontend's state is Connected, but it has no channel");
            } else if (*frontend != XenbusStateInitialising) {
                close({});
            }
            break;
        case XenbusStateConnected:
            if (idle || *frontend == XenbusStateClosing) {
                close({});
            }
            break;
        case XenbusStateClosed:
            if (online_ && *frontend == XenbusStateInitialising) {
                enter(XenbusStateInitWait);
            } else if (!online_ && idle) {
                finish_detach();
            }
            break;
        default:  // Closing lasts until channel_ended().
            break;
    }
}

void Backend::connect() {
    auto channel = open_channel();
    if (!channel) {
        close(channel.error().message);
        return;
    }
    domain_.connect(std::move(*channel));
    enter(XenbusStateConnected);
}

Result<Channel> Backend::open_channel() const {
    const auto version = nodes_.untrusted_number(VMCG_KEY_VERSION);
    if (!version) {
        return version.error();
    }
    if (*version < VMCG_VERSION_MIN || *version > VMCG_VERSION) {
        return fail("the frontend speaks protocol version {}, and vmcgd {} to {}. Update {}", *version,
                    VMCG_VERSION_MIN, VMCG_VERSION,
                    *version < VMCG_VERSION_MIN ? "vmcg.ko in the guest" : "vmcgd on the host");
    }
    // Every feature on offer is served whether or not it is asked for, so the bits need only be a number.
    const auto features = nodes_.untrusted_number(VMCG_KEY_FEATURES);
    const auto directory_ref = nodes_.untrusted_number(VMCG_KEY_DIRECTORY_REF);
    const auto remote_port = nodes_.untrusted_number(VMCG_KEY_EVENT_CHANNEL);
    for (const auto* number : {&features, &directory_ref, &remote_port}) {
        if (!*number) {
            return number->error();
        }
    }
    auto memory =
        open_granted_memory(domain_.domid(), *directory_ref, VMCG_CONTROL_BYTES + domain_.window_bytes());
    if (!memory) {
        return memory.error();
    }
    auto doorbell = bind_event_channel(domain_.domid(), *remote_port);
    if (!doorbell) {
        return doorbell.error();
    }
    return Channel{std::move(memory->fd), memory->offset, std::move(doorbell->fd), doorbell->port};
}

void Backend::close(std::string_view fault) {
    if (state_ == XenbusStateClosing || state_ == XenbusStateClosed) {
        return;
    }
    const bool connected = state_ == XenbusStateConnected;
    if (!fault.empty()) {
        domain_.log(spdlog::level::warn,
                    fmt::format("channel {}: {}", connected ? "ended" : "refused", fault));
    }
    log_failure(nodes_.set_error(fault));
    enter(connected ? XenbusStateClosing : XenbusStateClosed);
    if (connected) {
        domain_.disconnect();
    }
}

void Backend::enter(XenbusState state) {
    state_ = state;
    log_failure(nodes_.set_state(state));
}

void Backend::log_failure(const Result<>& result) {
    if (!result) {
        domain_.log(spdlog::level::err, result.error().message);
    }
}

void Backend::finish_detach() {
    const std::function<void()> survives_this = detached_;
    survives_this();
}

}  // namespace vmcg
