#include "dom0-mediator/worker/port.hpp"

#include <poll.h>

namespace vmcg {
namespace {

using namespace std::chrono_literals;

// Doorbells that bring no request. A correct guest rings one only when it races with our waking.
constexpr int idle_doorbell_burst = 100;
constexpr Nanos idle_doorbell_interval = 1ms;

}  // namespace

Port::Port(Worker& worker, size_t engine)
    : worker_(worker),
      engine_(engine),
      queue_(worker.channel, engine, worker.page.window_bytes),
      idle_doorbells_(idle_doorbell_burst, idle_doorbell_interval) {}

void Port::complete(vmcg_completion completion) {
    if (queue_.complete(completion)) {
        worker_.doorbell.notify();
    }
    worker_.crew.count_completion();
    // While we are busy, nobody may be listening on behalf of an engine that is not in use yet.
    worker_.crew.pass_on_doorbell();
}

void Port::retire(uint32_t sequence) {
    if (queue_.retire(sequence)) {
        worker_.doorbell.notify();
    }
}

std::optional<std::pair<uint32_t, uint32_t>> Port::departed_ids() {
    if (const uint32_t total = worker_.page.departures_total; total != departures_total_) {
        departures_total_ = total;
        for (uint32_t client = 1; client < departures_seen_.size(); ++client) {
            const uint8_t count = worker_.page.departures[client];
            if (std::exchange(departures_seen_[client], count) != count) {
                departures_.push_back({client, queue_.produced()});
            }
        }
    }
    if (departures_.empty() || vmcg_reached(queue_.executed(), departures_.front().after) == 0) {
        return std::nullopt;
    }
    const uint32_t first = departures_.front().client << VMCG_LOCAL_ID_BITS;
    departures_.pop_front();
    return std::pair(first, first + ((1U << VMCG_LOCAL_ID_BITS) - 1));
}

void Port::sleep(const Wait& wait) {
    Crew& crew = worker_.crew;
    crew.set_awaits_request(engine_, wait.for_request);
    std::array<pollfd, 4> fds{};
    auto& [doorbell, bell, nudge, device] = fds;
    if (!wait.for_request || queue_.arm()) {
        const Nanos now = monotonic_now();
        std::optional<Nanos> deadline = worker_.lease.settle(engine_, wait.in_flight, now);
        const bool deaf = now < deaf_until_;
        if (deaf) {
            deadline = std::min(deadline.value_or(deaf_until_), deaf_until_);
        }
        const bool listens = crew.listens(engine_);
        doorbell = {listens && wait.for_request && !deaf ? worker_.doorbell.fd() : -1, POLLIN, 0};
        bell = {listens ? bell_fd : -1, POLLIN, 0};
        nudge = {crew.nudge_fd(engine_), POLLIN, 0};
        device = {wait.device_fd, POLLIN, 0};
        const Nanos left = deadline.value_or(now) - now;
        const timespec timeout{left / 1s, (left % 1s).count()};
        ppoll(fds.data(), fds.size(), deadline ? &timeout : nullptr, nullptr);
    }
    crew.set_awaits_request(engine_, false);
    queue_.disarm();

    if (nudge.revents != 0) {
        drain_eventfd(nudge.fd);
    }
    if (bell.revents != 0) {
        answer_bell(bell_fd);
        crew.pass_on_bell(engine_, worker_.page.departures_total != departures_total_);
    }
    if (doorbell.revents != 0) {
        answer_doorbell();
    }
}

void Port::answer_doorbell() {
    worker_.doorbell.acknowledge();
    worker_.crew.pass_on_doorbell();
    // Another engine's request is no reason to stop listening, and that engine may have taken it already.
    const uint32_t completed = worker_.crew.completed();
    const bool useful = std::exchange(completed_at_doorbell_, completed) != completed ||
                        queue_.produced() != queue_.executed();
    if (!useful && !idle_doorbells_.allow(monotonic_now())) {
        deaf_until_ = idle_doorbells_.next_allowed();
    }
}

void Port::await_first_request() {
    while (queue_.produced() == queue_.executed()) {
        while (departed_ids()) {  // They own nothing here.
        }
        sleep({.in_flight = false, .for_request = true, .device_fd = -1});
    }
    worker_.crew.set_in_use(engine_);
}

}  // namespace vmcg
