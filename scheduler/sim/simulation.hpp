// Guests, their workers, the mediator and one device, on a virtual clock.
//
// The device runs one batch of draws at a time, to its end, and pays to switch between domains. The
// workers follow the real ones (LeaseHolder and Pacer): they cut blocks into batches, bound what is in
// flight, wait for a synchronous guest, and hear of a lease only after a delay. A run depends on its
// seed alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <queue>
#include <string>
#include <vector>

#include "scheduler/anticipation.hpp"
#include "scheduler/sim/arbiter.hpp"

namespace vmcg::sim {

// Each of a guest's streams submits a block, waits for it, pauses, and does so again.
struct Workload {
    int streams = 0;  // 0 is an idle guest, and 1 a synchronous one
    int draws = 1;    // in a block
    Duration draw = std::chrono::milliseconds(1);
    Duration pause = std::chrono::microseconds(50);
    Duration period{};    // the least time from one submission to the next
    double jitter = 0.1;  // a block's draws take up to this fraction more or less

    [[nodiscard]] Duration block() const { return draws * draw; }
};

// Keeps the device full by itself.
inline Workload busy(Duration draw = std::chrono::milliseconds(2), int draws = 1) {
    return {.streams = 3, .draws = draws, .draw = draw};
}
inline Workload synchronous(Duration draw = std::chrono::microseconds(200)) {
    return {.streams = 1, .draw = draw};
}
inline Workload desktop(Duration frame = std::chrono::milliseconds(1)) {
    return {.streams = 1, .draw = frame, .period = std::chrono::microseconds(16667)};
}

struct Machine {
    Duration switching = std::chrono::microseconds(50);
    // From a worker to the mediator, from the mediator to a worker, and from the device to a worker.
    Duration signal = std::chrono::microseconds(20);
    // If not zero, the device interleaves domains in steps of this length, as a software device does.
    Duration quantum{};
    // The meter moves in whole steps, as one that is driven by the kernel's tick does.
    Duration meter_step{1};
    // The meter moves only when a run ends, as a driver's may.
    bool meter_by_job = false;
    // The meter counts all use this many times, as one does that sums the engines.
    int meter_gain = 1;
    // Batches run in the order of their arrival, rather than one from each domain in turn.
    bool in_order = false;
    // Workers cut blocks into batches and bound what is in flight.
    bool pace = true;
    bool anticipate = true;
    std::uint64_t seed = 1;
};

// Never given out again, unlike a DomainId.
using GuestId = std::size_t;

class Simulation {
public:
    Simulation(Arbiter& arbiter, const Machine& machine)
        : arbiter_(arbiter), machine_(machine), random_(machine.seed) {}

    GuestId add(const std::string& name, const Share& share, const Workload& workload);
    // Blocks already submitted still run.
    void set_workload(GuestId id, const Workload& workload);
    // Ends the worker and its work. Tell the arbiter in the same mediate().
    void kill(GuestId id);
    // Wakes the mediator: it reads the meter, calls `change`, and decides.
    void mediate(const std::function<void()>& change);

    // Calls `watch` after each event.
    void run_for(Duration duration, const std::function<void()>& watch = {});

    [[nodiscard]] Time now() const { return now_; }
    [[nodiscard]] bool device_busy() const { return running_.has_value(); }
    [[nodiscard]] DomainId domain(GuestId id) const { return guests_[id].domain; }
    // It has submitted draws that have not gone to the device.
    [[nodiscard]] bool has_work(GuestId id) const { return !guests_[id].blocks.empty(); }
    // The time for which the device has run its draws, without the switches.
    [[nodiscard]] Duration work(GuestId id) const;
    // Its work and the switches to it, which is what a meter sees.
    [[nodiscard]] Duration device_time(GuestId id) const;
    // The most work that any worker has had on the device at once, which no revoke can take back.
    [[nodiscard]] Duration most_in_flight() const { return most_in_flight_; }
    // From submission to completion, of each block of a workload that has a period.
    [[nodiscard]] const std::vector<Duration>& frame_times(GuestId id) const { return guests_[id].frames; }

private:
    struct Block {
        Time submitted;
        int draws;  // not yet in a batch
        Duration draw;
    };
    struct Batch {
        int draws;
        Duration left;
        Time started;
        Duration predicted;
        std::optional<Time> ends_block;  // when that block was submitted
    };
    struct Guest {
        DomainId domain = 0;
        bool alive = true;
        Workload workload;
        int streams = 0;
        std::deque<Block> blocks;
        std::vector<Duration> frames;

        // The worker.
        Lease lease = Lease::None;
        bool asked = false;
        bool yielded = true;  // nothing that the mediator says counts until its next grant
        std::optional<Time> dry_since;
        sched::Anticipation anticipation;
        std::deque<Batch> batches;
        Duration predicted{};
        Duration draw_cost = std::chrono::milliseconds(10);
        Time last_finish{};

        // The device.
        std::size_t finished = 0;  // batches whose fences are on their way
        bool in_line = false;
        Duration work{};
        Duration switching{};

        // The mediator.
        Duration metered{};
    };
    struct Run {
        GuestId guest;
        Time from;
        Time draws_from;
        Time until;
    };
    enum class Kind : std::uint8_t { Submit, Fence, Patience, Grant, Change, Want, Yield };
    struct Event {
        Time time;
        std::uint64_t order;
        Kind kind;
        GuestId guest;
        int value;

        bool operator>(const Event& other) const {
            return time != other.time ? time > other.time : order > other.order;
        }
    };

    void post(Time time, Kind kind, GuestId id, int value = 0);
    void handle(const Event& event);
    void submit(Guest& guest);
    void finish_batch(GuestId id);
    [[nodiscard]] Duration budget(const Guest& guest) const;
    [[nodiscard]] bool has_room(const Guest& guest) const;
    void start_batch(GuestId id);
    void run_worker(GuestId id);
    void start_run();
    void end_run(Run run);
    double uniform();

    Arbiter& arbiter_;
    Machine machine_;
    std::uint64_t random_;
    Time now_{};
    std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
    std::uint64_t posted_ = 0;

    std::vector<Guest> guests_;
    std::vector<GuestId> by_domain_;
    std::vector<GuestId> holders_;  // as the mediator sees them

    std::deque<GuestId> line_;
    std::optional<Run> running_;
    std::optional<GuestId> last_run_;
    Duration most_in_flight_{};
};

// The value that `fraction` of them do not exceed. Zero if there are none.
[[nodiscard]] Duration percentile(std::vector<Duration> values, double fraction);

}  // namespace vmcg::sim
