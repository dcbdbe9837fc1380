#include "scheduler/sim/reports.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <functional>
#include <numeric>
#include <string_view>
#include <vector>

#include "scheduler/sim/models.hpp"

namespace vmcg::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration kMixLength = 60s;

struct Policy {
    std::string_view name;
    bool is_model;
    Model (*make)();
};

template <bool Overlap>
Model vmcg() {
    return {std::make_unique<Vmcg>(sched::Params{.overlap = Overlap})};
}

constexpr std::array<Policy, 6> kPolicies{{{"VMCG, overlap", false, vmcg<true>},
                                           {"VMCG, hold", false, vmcg<false>},
                                           {"FIFO", true, fifo},
                                           {"round robin by block", true, round_robin},
                                           {"equal time slices", true, equal_slices},
                                           {"Xen credit", true, xen_credit}}};

struct Member {
    int weight;
    Workload workload;
};

struct Outcome {
    std::vector<double> shares;
    double min_max = 0;            // of the work per unit of weight
    std::vector<Duration> frames;  // of the first member
};

double seconds(Duration duration) {
    return std::chrono::duration<double>(duration).count();
}

Outcome run_mix(const Policy& policy, const std::vector<Member>& members) {
    const Model model = policy.make();
    Simulation sim(*model.arbiter, model.machine);
    for (GuestId id = 0; id < members.size(); ++id) {
        sim.add(fmt::format("guest{}", id), {members[id].weight}, members[id].workload);
    }
    sim.run_for(kMixLength);
    Outcome outcome{.frames = sim.frame_times(0)};
    std::vector<double> per_weight;
    for (GuestId id = 0; id < members.size(); ++id) {
        outcome.shares.push_back(seconds(sim.work(id)) / seconds(kMixLength));
        per_weight.push_back(outcome.shares.back() / members[id].weight);
    }
    outcome.min_max = std::ranges::min(per_weight) / std::ranges::max(per_weight);
    return outcome;
}

struct Figure {
    std::string_view key;
    std::string_view heading;
    int decimals;
    double value;
};

std::vector<Figure> measure(const Policy& policy) {
    const Outcome weights = run_mix(policy, {{128, busy()}, {256, busy()}, {512, busy()}, {1024, busy()}});
    const Outcome mixed = run_mix(policy, {{256, busy(2ms)},
                                           {768, busy(500us)},
                                           {128, busy(8ms)},
                                           {512, busy(1ms, 40)},
                                           {1024, busy(2ms)},
                                           {64, busy(500us)},
                                           {300, busy(8ms)},
                                           {2048, busy(1ms, 40)}});
    const Outcome sizes = run_mix(policy, {{256, busy(1ms)}, {256, busy(100ms)}});
    const Outcome tiny = run_mix(policy, {{256, synchronous()}, {256, busy(100ms)}});
    const Outcome tiny_alone = run_mix(policy, {{256, synchronous()}});
    Workload four = busy();
    four.streams *= 4;
    const Outcome processes = run_mix(policy, {{256, busy()}, {256, four}});
    const Outcome light = run_mix(policy, {{256, desktop()}, {256, busy(1ms, 30)}, {256, busy(1ms, 30)}});
    return {{"weights_min_max", "Weights", 3, weights.min_max},
            {"device_use", "Device use", 3, std::reduce(weights.shares.begin(), weights.shares.end())},
            {"mixed_min_max", "Mixed", 3, mixed.min_max},
            {"block_sizes_min_max", "Block sizes", 3, sizes.min_max},
            {"processes_min_max", "Processes", 3, processes.min_max},
            {"synchronous_rate", "Synchronous", 3, tiny.shares[0] / tiny_alone.shares[0]},
            {"desktop_fps", "Desktop fps", 1, static_cast<double>(light.frames.size()) / seconds(kMixLength)},
            {"desktop_p99_ms", "Desktop p99 (ms)", 1, 1000 * seconds(percentile(light.frames, 0.99))}};
}

Duration processor_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

// The least that a mediator does, with domains that always have work and yield 1 ms after a revoke.
class BusyDevice {
public:
    BusyDevice(int domains, bool overlap) : vmcg_({.overlap = overlap}) {
        for (int i = 0; i < domains; ++i) {
            vmcg_.want(now_, vmcg_.add(now_, fmt::format("guest{}", i), {64 + i * 397 % 961}));
        }
    }

    // One decision: the meter's readings, at most one event, decide() and next_deadline().
    void wake() {
        const Time soonest = revoked_.empty() ? Time::max() : now_ + 1ms;
        const Time next = std::min(soonest, vmcg_.next_deadline().value_or(now_));
        for (const DomainId id : holders_) {
            vmcg_.used(next, id, (next - now_) / std::ssize(holders_));
        }
        now_ = next;
        if (!revoked_.empty()) {
            vmcg_.yielded(now_, revoked_.front(), true);
            std::erase(holders_, revoked_.front());
            revoked_.erase(revoked_.begin());
        }
        for (const Decision& decision : vmcg_.decide(now_)) {
            (decision.lease == Lease::None ? revoked_ : holders_).push_back(decision.id);
        }
    }

private:
    Vmcg vmcg_;
    Time now_{};
    std::vector<DomainId> holders_;
    std::vector<DomainId> revoked_;
};

// The median of several rounds' means, for each device. They take turns, so that a noisy spell on the
// host falls on all alike.
std::vector<double> decision_ns(std::vector<BusyDevice>& devices) {
    constexpr int kRounds = 15;
    constexpr int kDecisions = 50000;
    std::vector<std::vector<Duration>> rounds(devices.size());
    for (int round = 0; round < kRounds; ++round) {
        for (std::size_t each = 0; each < devices.size(); ++each) {
            const Duration start = processor_time();
            for (int i = 0; i < kDecisions; ++i) {
                devices[each].wake();
            }
            rounds[each].push_back(processor_time() - start);
        }
    }
    std::vector<double> costs;
    costs.reserve(rounds.size());
    for (const std::vector<Duration>& times : rounds) {
        costs.push_back(1e9 * seconds(percentile(times, 0.5)) / kDecisions);
    }
    return costs;
}

}  // namespace

void print_comparison(bool json) {
    for (const Policy& policy : kPolicies) {
        const bool first = &policy == &kPolicies.front();
        const std::vector<Figure> figures = measure(policy);
        if (json) {
            fmt::print(R"({}{{"policy": "{}", "model": {})", first ? "[" : " ", policy.name, policy.is_model);
            for (const Figure& figure : figures) {
                fmt::print(R"(, "{}": {:.4f})", figure.key, figure.value);
            }
            fmt::print("}}{}\n", &policy == &kPolicies.back() ? "]" : ",");
            continue;
        }
        if (first) {
            std::string rule = "|---|";
            fmt::print("| {:28} |", "Policy");
            for (const Figure& figure : figures) {
                fmt::print(" {} |", figure.heading);
                rule += "--:|";
            }
            fmt::print("\n{}\n", rule);
        }
        fmt::print("| {:28} |", fmt::format("{}{}", policy.name, policy.is_model ? " (model)" : ""));
        for (const Figure& figure : figures) {
            fmt::print(" {:{}.{}f} |", figure.value, figure.heading.size(), figure.decimals);
        }
        fmt::print("\n");
    }
}

void print_decision_costs(bool json) {
    constexpr int kFewest = 2;
    constexpr int kMost = 4096;
    std::vector<BusyDevice> devices;
    for (int domains = kFewest; domains <= kMost; domains *= 2) {
        devices.emplace_back(domains, true);
        devices.emplace_back(domains, false);
    }
    const std::vector<double> costs = decision_ns(devices);
    auto next = costs.begin();
    if (!json) {
        fmt::print("| Domains | Overlap (ns) | Hold (ns) |\n|--:|--:|--:|\n");
    }
    for (int domains = kFewest; domains <= kMost; domains *= 2) {
        const double overlap = *next++;
        const double hold = *next++;
        if (json) {
            fmt::print("{}{{\"domains\": {}, \"overlap_ns\": {:.1f}, \"hold_ns\": {:.1f}}}{}\n",
                       domains == kFewest ? "[" : " ", domains, overlap, hold, domains == kMost ? "]" : ",");
        } else {
            fmt::print("| {:7} | {:12.0f} | {:9.0f} |\n", domains, overlap, hold);
        }
    }
}

}  // namespace vmcg::sim
