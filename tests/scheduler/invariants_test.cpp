// What holds in every history. Use is counted by the simulated device, not by the scheduler, and the
// Referee checks each decision on the way. A failure names its seed; VMCG_TEST_SEEDS=N tries N seeds.
#include <gtest/gtest.h>

#include <cstdlib>

#include "scheduler/anticipation.hpp"
#include "tests/scheduler/churn.hpp"

namespace vmcg::sim {
namespace {

constexpr int kChanges = 60;
// Whatever the length of the history, with up to Churn::kMostGuests guests.
constexpr double kMostTurns = 4;

double ms(Duration duration) {
    return ratio(duration, 1ms);
}

// In units of the history's longest turn: a slice, and what a worker had in flight at its end.
double in_turns(double milliseconds, const Churn& churn) {
    return milliseconds / ms(Churn::kLongestSlice + churn.rig.sim.most_in_flight());
}

// The most by which a quantity has risen over any stretch of time.
class Rise {
public:
    double add(double step) { return rise_ = std::max(0.0, rise_ + step); }

private:
    double rise_ = 0;
};

// Gives the time since it was last called, and each guest's part of it, in milliseconds.
class Stopwatch {
public:
    explicit Stopwatch(const Simulation& sim) : sim_(sim) {}

    double elapsed() { return ms(sim_.now() - std::exchange(then_, sim_.now())); }
    double used(GuestId id) {
        return ms(sim_.device_time(id) - std::exchange(used_[id], sim_.device_time(id)));
    }

private:
    const Simulation& sim_;
    Time then_{};
    std::map<GuestId, Duration> used_;
};

class Invariants : public testing::TestWithParam<Device> {
protected:
    // `worst` plays a history, and returns the greatest value that it saw. Each seed is played once for each
    // of `long_draws`, since they make a turn, and any bound in turns, far longer.
    static void expect_at_most(double bound, bool all_busy, const std::function<double(Churn&)>& worst,
                               std::initializer_list<bool> long_draws = {false, true}) {
        const char* asked = std::getenv("VMCG_TEST_SEEDS");
        const std::uint64_t seeds = asked != nullptr ? std::stoul(asked) : 30;
        for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
            for (const bool with_long_draws : long_draws) {
                SCOPED_TRACE(testing::Message()
                             << "seed " << seed << (with_long_draws ? ", long draws" : ""));
                Churn churn(GetParam(), seed, all_busy);
                churn.long_draws = with_long_draws;
                double seen = 0;
                ASSERT_NO_THROW(seen = worst(churn));
                ASSERT_LE(seen, bound);
            }
        }
    }
};

INSTANTIATE_TEST_SUITE_P(On, Invariants, testing::Values(Device::Hold, Device::Overlap, Device::Software),
                         testing::PrintToStringParamName());

TEST_P(Invariants, TheLedgerBalances) {
    expect_at_most(ms(1us), false, [](Churn& churn) {
        double imbalance = 0;
        sched::Ledger last;
        churn.play(kChanges, [&] {
            const sched::Ledger ledger = churn.rig.vmcg.scheduler.ledger(churn.rig.sim.now());
            EXPECT_GE(ledger.lent, last.lent);
            imbalance = std::max(imbalance, std::abs(ms(ledger.lent - ledger.borrowed)));
            last = ledger;
        });
        EXPECT_GT(last.lent, 0ns);
        EXPECT_LE(last.lent, churn.rig.sim.now());
        return imbalance;
    });
}

// Against a device that could be divided without end, over any stretch between two changes.
TEST_P(Invariants, LagIsBounded) {
    expect_at_most(kMostTurns, true, [](Churn& churn) {
        double lag = 0;
        Stopwatch watch(churn.rig.sim);
        std::map<GuestId, std::pair<Rise, Rise>> drift;
        churn.play(
            kChanges, [&] { drift.clear(); },
            [&] {
                const double elapsed = watch.elapsed();
                for (const auto& [id, guest] : churn.guests) {
                    const double ahead = watch.used(id) - guest.entitlement * elapsed;
                    lag = std::max({lag, drift[id].first.add(ahead), drift[id].second.add(-ahead)});
                }
            });
        return in_turns(lag, churn);
    });
}

TEST_P(Invariants, CreditAndDebtAreBounded) {
    expect_at_most(kMostTurns, false, [](Churn& churn) {
        double most = 0;
        churn.play(kChanges, [&] {
            for (const auto& [id, guest] : churn.guests) {
                most = std::max(most, std::abs(ms(churn.rig.account(id).credit)));
            }
        });
        // What a domain is owed for waiting may stay with it while it pauses.
        return in_turns(most - ms(sched::Params{}.overrun), churn);
    });
}

TEST_P(Invariants, UncappedWorkWaitsOnAnIdleDeviceOnlyForASynchronousGuest) {
    // A want, a revoke, a yield and a grant may have to travel as well.
    const Duration stated = sched::Anticipation::kDefaultMaximum + 5 * Machine{}.signal;
    expect_at_most(ms(stated), false, [](Churn& churn) {
        const Simulation& sim = churn.rig.sim;
        double longest = 0;
        Time since = Time::max();
        const auto look = [&] {
            longest = std::max(longest, ms(sim.now() - std::min(since, sim.now())));
            const bool wasted =
                !sim.device_busy() && std::ranges::any_of(churn.guests, [&](const auto& each) {
                    return each.second.share.cap == 0 && sim.has_work(each.first);
                });
            since = wasted ? std::min(since, sim.now()) : Time::max();
        };
        churn.play(kChanges, look, look);
        return longest;
    });
}

// Over any stretch of time for which a guest has had a cap.
TEST_P(Invariants, CapsHold) {
    expect_at_most(kMostTurns, false, [](Churn& churn) {
        double excess = 0;
        Stopwatch watch(churn.rig.sim);
        std::map<GuestId, Rise> over;
        const auto look = [&] {
            const double elapsed = watch.elapsed();
            for (const auto& [id, guest] : churn.guests) {
                const double allowed = (guest.share.cap != 0 ? guest.share.cap : 100) / 100.0 * elapsed;
                excess = std::max(excess, over[id].add(watch.used(id) - allowed));
            }
        };
        churn.play(kChanges, look, look);
        return in_turns(excess, churn);
    });
}

// A guest with work runs before it has been denied more than a few turns' worth of its entitlement.
TEST_P(Invariants, NobodyStarves) {
    // Twice the lag, since it may have been that far ahead when it last ran.
    expect_at_most(2 * kMostTurns, false, [](Churn& churn) {
        double most = 0;
        Stopwatch watch(churn.rig.sim);
        std::map<GuestId, double> denied;
        const auto look = [&] {
            const double elapsed = watch.elapsed();
            for (const auto& [id, guest] : churn.guests) {
                const bool waits = watch.used(id) == 0 && churn.rig.sim.has_work(id);
                const auto was = denied.find(id);
                if (!waits) {
                    denied.erase(id);
                } else if (was == denied.end()) {
                    denied[id] = 0;
                } else {
                    most = std::max(most, was->second += guest.entitlement * elapsed);
                }
            }
        };
        churn.play(kChanges, look, look);
        return in_turns(most, churn);
    });
}

// Whatever came before, no error is left to build up.
TEST_P(Invariants, SharesSettleOnTheEntitlements) {
    const auto error = [](Churn& churn) {
        churn.play(kChanges / 2, [] {});
        if (churn.long_draws) {
            churn.rig.run(60s);
        }
        const std::vector<double> shares = churn.rig.run(churn.long_draws ? 200s : 60s);
        double most = 0;
        for (const auto& [id, guest] : churn.guests) {
            most = std::max(most, std::abs(shares[id] - guest.entitlement));
        }
        return most;
    };
    // Handovers take about 1% of the device at the shortest slice.
    expect_at_most(0.015, true, error, {false});
    // A device that interleaves gives an Overdue command an equal part, whatever its domain is entitled to.
    if (GetParam() != Device::Software) {
        expect_at_most(0.03, true, error, {true});
    }
}

}  // namespace
}  // namespace vmcg::sim
