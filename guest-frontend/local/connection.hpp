// A process's membership of a local domain: what vmcg.ko's channel is to a Xen guest.
#pragma once

#include <pthread.h>

#include <memory>
#include <optional>
#include <string>

#include "common/fd.hpp"
#include "common/protocol/local.h"
#include "common/rate_limit.hpp"
#include "common/spinner.hpp"

extern "C" {
#include "guest-frontend/core/queue.h"
}

namespace vmcg::local {

class Connection {
public:
    // Joins $VMCG_DOMAIN through $VMCG_SOCKET.
    static Result<std::unique_ptr<Connection>> join();

    // The ids that this process may give its objects.
    uint32_t first_id() const { return joined_.client << VMCG_LOCAL_ID_BITS; }
    static constexpr uint32_t id_count = 1U << VMCG_LOCAL_ID_BITS;

    bool serves(unsigned queue) const { return (joined_.features >> queue & 1) != 0; }
    // Whether the mediator still has us.
    bool alive() const;

private:
    friend class QueueEnd;
    struct Shared;

    Result<> map(const Fd& memory);

    vmcg_joined joined_{};
    Fd socket_;
    Fd doorbell_;
    Mapping memory_;
    Shared* shared_ = nullptr;
};

// This process's end of one queue. As a lock, it excludes every thread of the domain, and survives one
// that is killed while it holds it. It sets `queue` up, and outlives neither argument.
class QueueEnd {
public:
    QueueEnd(Connection& connection, unsigned number, vmcg_queue& queue);
    QueueEnd(const QueueEnd&) = delete;
    QueueEnd& operator=(const QueueEnd&) = delete;

    void lock();
    void unlock() { pthread_mutex_unlock(mutex_); }

    // Locked. Has the core's waits look for this long before they sleep.
    void set_spin(Nanos spin) { spin_ = spin; }

    // Needs no lock. Returns 0 once `index` has passed `seq`, or -EBUSY at the deadline, or -ENODEV.
    int wait(vmcg_index& index, uint32_t seq, std::optional<Nanos> deadline = {});

private:
    int spin_then_wait(vmcg_index& index, uint32_t seq);

    Nanos spin_{0};
    Spinner spinner_;
    vmcg_queue& queue_;
    Connection* connection_;
    pthread_mutex_t* mutex_;
};

// Another open file description of what `fd` names.
Fd reopen(int fd, int flags);

}  // namespace vmcg::local
