#include <linux/futex.h>
#include <sys/syscall.h>

#include <climits>

#include "dom0-mediator/transport/doorbell.hpp"

namespace vmcg {
namespace {

class LocalDoorbell final : public Doorbell {
public:
    LocalDoorbell(Fd eventfd, vmcg_channel& channel) : eventfd_(std::move(eventfd)), channel_(channel) {}

    int fd() const override { return eventfd_.get(); }
    void acknowledge() override { drain_eventfd(eventfd_.get()); }
    void notify() override { notify_local(channel_); }

private:
    Fd eventfd_;
    vmcg_channel& channel_;
};

}  // namespace

void notify_local(vmcg_channel& channel) {
    __atomic_add_fetch(&channel.notifications, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, &channel.notifications, FUTEX_WAKE, INT_MAX);
}

Result<std::unique_ptr<Doorbell>> local_doorbell(Fd eventfd, vmcg_channel& channel) {
    return {std::make_unique<LocalDoorbell>(std::move(eventfd), channel)};
}

}  // namespace vmcg
