// The real scheduler in the simulator, on each kind of device.
#pragma once

#include <algorithm>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/sim/simulation.hpp"
#include "tests/scheduler/referee.hpp"

namespace vmcg::sim {

using namespace std::chrono_literals;

enum class Device : std::uint8_t {
    Hold,      // non-preemptive, under the hold meter
    Overlap,   // non-preemptive, with a meter that tells domains apart
    Software,  // interleaves its domains, as the kernel does llvmpipe's threads
};

inline std::ostream& operator<<(std::ostream& out, Device device) {
    return out << (device == Device::Hold ? "Hold" : device == Device::Overlap ? "Overlap" : "Software");
}

inline double ratio(Duration part, Duration whole) {
    return static_cast<double>(part.count()) / static_cast<double>(whole.count());
}

inline double min_over_max(const std::vector<double>& values) {
    return std::ranges::min(values) / std::ranges::max(values);
}

class Rig {
public:
    explicit Rig(Device device, const Machine& machine = {}, sched::TraceSink trace = {})
        : vmcg({.overlap = device != Device::Hold}, std::move(trace)), sim(vmcg, fitted(machine, device)) {}

    GuestId add(const Share& share, const Workload& workload, const std::string& name = {}) {
        const std::string unique = "guest" + std::to_string(guests_++);
        return sim.add(name.empty() ? unique : name, share, workload);
    }

    void remove(GuestId id) {
        sim.mediate([&] {
            vmcg.remove(sim.now(), sim.domain(id));
            sim.kill(id);
        });
    }

    // These two return whether the scheduler accepted.
    bool set_share(GuestId id, const Share& share) {
        bool accepted = false;
        sim.mediate([&] { accepted = !vmcg.scheduler.set_share(sim.now(), sim.domain(id), share); });
        return accepted;
    }
    bool transfer(GuestId from, GuestId to, int percent) {
        bool accepted = false;
        sim.mediate([&] {
            accepted = !vmcg.scheduler.set_transfer(sim.now(), sim.domain(from), sim.domain(to), percent);
        });
        return accepted;
    }

    sched::Account account(GuestId id) {
        sched::Account account;
        sim.mediate([&] { account = vmcg.scheduler.account(sim.now(), sim.domain(id)); });
        return account;
    }

    // Runs on, and returns the fraction of that time which the device spent on each guest. The simulated
    // device counts this, not the scheduler.
    std::vector<double> run(Duration duration, const std::function<void()>& watch = {}) {
        std::vector<Duration> before(guests_);
        for (GuestId id = 0; id < guests_; ++id) {
            before[id] = sim.device_time(id);
        }
        sim.run_for(duration, watch);
        std::vector<double> shares(guests_);
        for (GuestId id = 0; id < guests_; ++id) {
            shares[id] = ratio(sim.device_time(id) - before[id], duration);
        }
        return shares;
    }

    Referee vmcg;
    Simulation sim;

private:
    static Machine fitted(Machine machine, Device device) {
        machine.quantum = device == Device::Software ? 1ms : machine.quantum;
        return machine;
    }

    std::size_t guests_ = 0;
};

}  // namespace vmcg::sim
