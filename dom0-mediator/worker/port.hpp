// All that an engine sees of its worker: a queue, the lease, and a way to sleep.
#pragma once

#include <array>
#include <deque>

#include "dom0-mediator/transport/doorbell.hpp"
#include "dom0-mediator/worker/crew.hpp"
#include "dom0-mediator/worker/lease_holder.hpp"
#include "dom0-mediator/worker/queue.hpp"

namespace vmcg {

// What the engines of a worker share.
struct Worker {
    WorkerPage& page;
    vmcg_channel& channel;
    Doorbell& doorbell;
    LeaseHolder lease;
    Crew crew;
    Fd render_node;  // none on a software device
};

class Port {
public:
    Port(Worker& worker, size_t engine);

    Worker& worker() const { return worker_; }
    const Queue& queue() const { return queue_; }
    EngineCounters& counters() const { return worker_.page.engines[engine_]; }

    void complete(vmcg_completion completion);
    void retire(uint32_t sequence);
    sched::Lease acquire_lease() { return worker_.lease.acquire(engine_, monotonic_now()); }

    // The ids, first and last, of a local client that has left and whose requests are all completed.
    std::optional<std::pair<uint32_t, uint32_t>> departed_ids();

    struct Wait {
        bool in_flight;  // the device is working for this engine, so the lease must be kept
        bool for_request;
        int device_fd;
    };
    // Sleeps until the lease changes, a client leaves, `device_fd` is readable or, if asked, a request
    // arrives. It may return early.
    void sleep(const Wait& wait);
    // Sleeps until the guest first uses this engine, so that its drivers are loaded only then.
    void await_first_request();

private:
    struct Departure {
        uint32_t client;
        uint32_t after;  // the newest request when it left
    };

    void answer_doorbell();

    Worker& worker_;
    size_t engine_;
    Queue queue_;
    RateLimit idle_doorbells_;
    Nanos deaf_until_{0};
    uint32_t completed_at_doorbell_ = 0;
    uint32_t departures_total_ = 0;
    std::array<uint8_t, VMCG_LOCAL_CLIENTS_MAX + 1> departures_seen_{};
    std::deque<Departure> departures_;
};

}  // namespace vmcg
