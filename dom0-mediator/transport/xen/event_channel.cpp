#include "dom0-mediator/transport/xen/event_channel.hpp"

#include <fcntl.h>
#include <poll.h>

#include <memory>

extern "C" {
#include <xenevtchn.h>
}

#include "dom0-mediator/transport/doorbell.hpp"

namespace vmcg {
namespace {

using EventDevice = std::unique_ptr<xenevtchn_handle, decltype(&xenevtchn_close)>;

Result<EventDevice> open_device() {
    EventDevice device(xenevtchn_open(nullptr, 0), xenevtchn_close);
    if (!device) {
        return fail("{}. Run `modprobe xen-evtchn`", fail_errno("cannot open /dev/xen/evtchn").message);
    }
    return device;
}

// The kernel masks the port at each event, so one read takes all that there is.
void take_event(xenevtchn_handle* device) {
    if (const xenevtchn_port_or_error_t port = xenevtchn_pending(device); port >= 0) {
        xenevtchn_unmask(device, port);
    }
}

// Xen raises one event on every port that it binds, which would look like the guest's first use. It
// arrives within microseconds; if it does not, the only cost is a worker that starts early.
void discard_first_event(xenevtchn_handle* device) {
    constexpr int patience_ms = 10;
    pollfd readable{.fd = xenevtchn_fd(device), .events = POLLIN};
    ::poll(&readable, 1, patience_ms);
    take_event(device);
}

class XenDoorbell final : public Doorbell {
public:
    XenDoorbell(EventDevice device, uint32_t port) : device_(std::move(device)), port_(port) {}

    int fd() const override { return xenevtchn_fd(device_.get()); }
    void acknowledge() override { take_event(device_.get()); }
    void notify() override { xenevtchn_notify(device_.get(), port_); }

private:
    EventDevice device_;
    uint32_t port_;
};

}  // namespace

Result<> check_event_device() {
    if (const auto device = open_device(); !device) {
        return device.error();
    }
    return {};
}

Result<BoundPort> bind_event_channel(uint32_t domid, uint32_t remote_port) {
    const auto device = open_device();
    if (!device) {
        return device.error();
    }
    Fd fd(::fcntl(xenevtchn_fd(device->get()), F_DUPFD_CLOEXEC, 0));
    if (!fd || ::fcntl(fd.get(), F_SETFL, O_NONBLOCK) != 0 || xenevtchn_restrict(device->get(), domid) != 0) {
        return fail_errno("cannot restrict /dev/xen/evtchn to one domain");
    }
    const xenevtchn_port_or_error_t port = xenevtchn_bind_interdomain(device->get(), domid, remote_port);
    if (port < 0) {
        const int cause = errno;
        return fail_errno(fmt::format("cannot bind the frontend's event-channel {}", remote_port), cause);
    }
    discard_first_event(device->get());
    return BoundPort{std::move(fd), static_cast<uint32_t>(port)};
}

Result<std::unique_ptr<Doorbell>> xen_doorbell(Fd evtchn, uint32_t port) {
    EventDevice device(xenevtchn_fdopen(nullptr, evtchn.get(), 0), xenevtchn_close);
    if (!device) {
        return fail_errno("cannot use the event channel");
    }
    evtchn.release();
    return std::unique_ptr<Doorbell>(std::make_unique<XenDoorbell>(std::move(device), port));
}

}  // namespace vmcg
