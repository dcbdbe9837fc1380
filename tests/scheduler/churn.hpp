// A seeded history of one device: guests join, leave and change their work, and the operator changes
// shares, transfers and parameters.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/scheduler/rig.hpp"

namespace vmcg::sim {

class Churn {
public:
    static constexpr std::size_t kMostGuests = 8;
    static constexpr Duration kLongestSlice = 20ms;

    struct Guest {
        std::string name;
        Share share;
        double entitlement = 0;
    };

    // With `all_busy`, every guest would fill the device by itself.
    Churn(Device device, std::uint64_t seed, bool all_busy, sched::TraceSink trace = {})
        : rig(device, {.seed = seed}, std::move(trace)), random_(seed), all_busy_(all_busy) {}

    // Makes a change, calls `begin`, runs on for up to 3 s with `watch` after each event, and so on.
    void play(int changes, const std::function<void()>& begin, const std::function<void()>& watch = {}) {
        for (int i = 0; i < changes; ++i) {
            change();
            for (auto& [id, guest] : guests) {
                guest.entitlement = rig.account(id).entitlement;
            }
            begin();
            rig.sim.run_for(spread(1ms, 3s), watch);
            if (watch) {
                watch();
            }
        }
    }

    Rig rig;
    // One new workload in four then has draws that last longer than Params::overrun.
    bool long_draws = false;
    std::map<GuestId, Guest> guests;  // those that are attached

private:
    // The standard's distributions differ between libraries, and a seed must mean one history.
    int between(int least, int most) {
        return least + static_cast<int>(random_() % static_cast<unsigned>(most - least + 1));
    }
    // As likely in each decade as in any other.
    double spread(double least, double most) {
        return least * std::pow(most / least, between(0, 1000) / 1000.0);
    }
    Duration spread(Duration least, Duration most) {
        return Duration(std::llround(spread(ratio(least, 1ns), ratio(most, 1ns))));
    }
    GuestId anyone() {
        return std::next(guests.begin(), between(0, static_cast<int>(guests.size()) - 1))->first;
    }

    Share share() {
        Share share{static_cast<int>(between(0, 3) == 0 ? spread(1, sched::kMaxWeight) : spread(64, 1024))};
        share.cap = between(0, 3) == 0 ? between(1, 100) : 0;
        share.reserve = between(0, 3) == 0 ? between(1, 60) : 0;
        return share;
    }

    Workload workload() {
        if (long_draws && between(0, 3) == 0) {
            return busy(spread(300ms, 1s));
        }
        const Duration draw = spread(300us, 20ms);
        switch (all_busy_ ? between(0, 1) : between(0, 5)) {
            case 0:
                return busy(draw);
            case 1:
                return busy(draw, between(2, 30));
            case 2:
                return {.streams = 1, .draw = draw, .pause = spread(10us, 5ms)};
            case 3:
                return desktop(draw);
            case 4:
                return {.streams = between(1, 4),
                        .draws = between(1, 20),
                        .draw = draw,
                        .pause = spread(5ms, 1s)};
            default:
                return {};
        }
    }

    void join() {
        // Names come back, and their debts with them.
        std::string name;
        do {
            name = "guest " + std::to_string(between(1, kMostGuests));
        } while (std::ranges::any_of(guests, [&](const auto& each) { return each.second.name == name; }));
        const GuestId id = rig.add({}, workload(), name);
        guests[id] = {name};
        reshare(id);
    }

    // Some of these are refused, which must do no harm.
    void reshare(GuestId id) {
        if (const Share wanted = share(); rig.set_share(id, wanted)) {
            guests.at(id).share = wanted;
        }
    }

    void retune() {
        sched::Params params = rig.vmcg.scheduler.params();
        params.tslice = spread(2ms, kLongestSlice);
        params.ratelimit = between(0, 1) == 0 ? 0us : spread(100us, 2ms);
        rig.sim.mediate([&] {
            if (const auto refusal = rig.vmcg.scheduler.set_params(rig.sim.now(), params)) {
                throw std::logic_error(refusal->message);
            }
        });
    }

    void change() {
        const int kind = between(0, 11);
        if (guests.empty() || (kind < 3 && guests.size() < kMostGuests)) {
            return join();
        }
        const GuestId id = anyone();
        if (kind < 5) {
            rig.remove(id);
            guests.erase(id);
        } else if (kind < 7) {
            reshare(id);
        } else if (kind < 9) {
            rig.sim.set_workload(id, workload());
        } else if (kind < 11) {
            const GuestId to = anyone();
            rig.transfer(id, to, 25 * between(0, 4));
        } else {
            retune();
        }
    }

    std::mt19937_64 random_;
    bool all_busy_;
};

}  // namespace vmcg::sim
