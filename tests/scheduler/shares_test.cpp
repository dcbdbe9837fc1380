// What docs/scheduling.md promises about shares, in the simulator.
#include <gtest/gtest.h>

#include <array>
#include <numeric>
#include <tuple>

#include "scheduler/sim/models.hpp"
#include "tests/scheduler/rig.hpp"

namespace vmcg::sim {
namespace {

class Shares : public testing::TestWithParam<Device> {
protected:
    static double alone(const Workload& workload) {
        Rig other(GetParam());
        other.add({}, workload);
        return other.run(3s)[0];
    }

    Rig rig{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(On, Shares, testing::Values(Device::Hold, Device::Overlap, Device::Software),
                         testing::PrintToStringParamName());

TEST_P(Shares, FollowUnevenWeightsAndKeepTheDeviceFull) {
    constexpr std::array kWeights{256, 768, 128, 512, 1024, 64, 300, 2048};
    const std::array workloads{busy(2ms), busy(500us), busy(8ms), busy(1ms, 40)};
    for (std::size_t count = 2; count <= kWeights.size(); ++count) {
        Rig mix(GetParam());
        for (std::size_t i = 0; i < count; ++i) {
            mix.add({kWeights.at(i)}, workloads.at(i % workloads.size()));
        }
        std::vector<double> shares = mix.run(30s);
        SCOPED_TRACE(testing::Message() << count << " guests");
        EXPECT_GE(std::reduce(shares.begin(), shares.end()), 0.99);
        std::vector<double> work;
        double all_work = 0;
        for (GuestId id = 0; id < count; ++id) {
            shares[id] /= kWeights.at(id);
            work.push_back(ratio(mix.sim.work(id), 30s) / kWeights.at(id));
            all_work += ratio(mix.sim.work(id), 30s);
        }
        EXPECT_GE(min_over_max(shares), 0.97);
        // Leases that overlap can pay for a switch with every draw, which is 10% of the shortest here.
        const double after_switches = GetParam() == Device::Hold ? 1 : 500.0 / 550;
        EXPECT_GE(min_over_max(work), 0.97 * after_switches);
        EXPECT_GE(all_work, 0.99 * after_switches);

        // One turn is 3% of what the lightest gets in 30 s, and the error is no more than that.
        mix.run(150s);
        for (GuestId id = 0; id < count; ++id) {
            shares[id] = ratio(mix.sim.device_time(id), 180s) / kWeights.at(id);
        }
        EXPECT_GE(min_over_max(shares), 0.99);
    }
}

TEST_P(Shares, FollowWeightsAmong256Domains) {
    const auto weight = [](std::size_t i) { return 128 << i % 3; };
    for (std::size_t i = 0; i < 256; ++i) {
        rig.add({weight(i)}, busy(2ms + i % 5 * 1ms));
    }
    // The lightest get 0.17% each, so it takes this long for one turn to be under 1% of their work.
    std::vector<double> shares = rig.run(2000s);
    for (std::size_t i = 0; i < shares.size(); ++i) {
        shares[i] /= weight(i);
    }
    EXPECT_GE(min_over_max(shares), 0.99);
}

TEST_P(Shares, TinySynchronousBlocksHoldTheirOwnBesideLongOnes) {
    for (const Workload& hog : {busy(100ms), busy(1ms, 100), synchronous(100ms)}) {
        Rig pair(GetParam());
        pair.add({}, synchronous());
        pair.add({}, hog);
        const auto shares = pair.run(10s);
        EXPECT_GE(shares[0], 0.45 * alone(synchronous())) << hog.streams << " x " << hog.draws;
        EXPECT_GE(shares[1], 0.45 * alone(hog)) << hog.streams << " x " << hog.draws;
    }
}

TEST(Overlap, ACapIsAPartOfFullSpeedWhereThatLeavesGaps) {
    Rig rig(Device::Software);
    rig.add({.cap = 70}, {.streams = 1, .draw = 4500us, .pause = 500us});
    EXPECT_NEAR(rig.run(30s)[0] / 0.9, 0.7, 0.02);
}

// The heavier is often the only holder, and the lighter never is.
TEST(Overlap, HoldersThatNearlyFillTheDeviceDoNotPayForTheGaps) {
    for (const Duration tick : {Duration(1ns), Duration(4ms)}) {
        Rig rig(Device::Software, {.meter_step = tick});
        const Workload nine_tenths{.streams = 1, .draw = 4500us, .pause = 500us};
        rig.add({768}, nine_tenths);
        rig.add({256}, nine_tenths);
        const auto shares = rig.run(30s);
        EXPECT_NEAR(shares[0] / shares[1], 3, 0.03) << tick.count();
    }
}

TEST_P(Shares, AHolderThatLeavesTheDeviceHalfEmptyPaysForTheGaps) {
    const Workload sparse{.streams = 1, .draw = 200us, .pause = 200us};
    rig.add({}, sparse);
    rig.add({}, busy(100ms));
    const auto shares = rig.run(20s);
    EXPECT_GE(shares[0], 0.47 * alone(sparse));
    EXPECT_GE(shares[1], 0.49);
}

TEST_P(Shares, MoreProcessesOrContextsGainNothing) {
    for (const int times : {4, 50}) {
        Rig pair(GetParam());
        Workload many = busy();
        many.streams *= times;
        pair.add({}, busy());
        pair.add({}, many);
        const auto shares = pair.run(20s);
        EXPECT_NEAR(shares[1] / shares[0], 1, 0.01) << times << " times as many";
    }
}

TEST_P(Shares, CapsHoldAloneAndInCompany) {
    for (const Workload& workload : {busy(), busy(40ms), busy(1ms, 100)}) {
        for (const int cap : {10, 30, 70}) {
            Rig mix(GetParam());
            mix.add({.weight = 4096, .cap = cap}, workload);
            EXPECT_NEAR(mix.run(10s)[0], cap / 100.0, 0.015) << "alone, " << workload.draw.count();
            mix.add({}, busy());
            mix.add({}, busy(5ms));
            const auto shares = mix.run(10s);
            EXPECT_NEAR(shares[0], cap / 100.0, 0.015) << "in company, " << workload.draw.count();
            EXPECT_GE(shares[0] + shares[1] + shares[2], 0.95);
        }
    }
}

TEST_P(Shares, ACappedDomainRunsEvenly) {
    rig.add({.cap = 30}, busy());
    rig.run(1s);
    for (int window = 0; window < 40; ++window) {
        EXPECT_NEAR(rig.run(250ms)[0], 0.30, 0.06);
    }
}

TEST_P(Shares, AReservationHoldsAgainstTheGreatestWeight) {
    for (const Workload& rival : {busy(), busy(100ms)}) {
        for (const int reserve : {10, 40, 90}) {
            Rig pair(GetParam());
            pair.add({.weight = 1, .reserve = reserve}, busy());
            pair.add({.weight = sched::kMaxWeight}, rival);
            const auto shares = pair.run(20s);
            EXPECT_NEAR(shares[0], reserve / 100.0, 0.015) << rival.draw.count();
            EXPECT_NEAR(shares[1], 1 - reserve / 100.0, 0.015) << rival.draw.count();
        }
    }
}

TEST_P(Shares, AReservationBelowTheWeightsShareAddsNothing) {
    rig.add({.reserve = 30}, busy());
    rig.add({}, busy());
    EXPECT_NEAR(rig.run(10s)[0], 0.5, 0.01);
}

TEST_P(Shares, AnIdleDomainLendsAllAndHasItBackWithin100ms) {
    const GuestId lender = rig.add({4096}, {});
    const GuestId borrower = rig.add({16}, busy());
    EXPECT_GE(rig.run(5s)[borrower], 0.995 * alone(busy()));
    EXPECT_NEAR(ratio(rig.account(lender).lent, 5s), 4096 / 4112.0, 0.01);
    EXPECT_NEAR(ratio(rig.account(borrower).borrowed, rig.account(lender).lent), 1, 1e-6);

    rig.sim.set_workload(lender, busy());
    rig.run(50ms);
    EXPECT_GE(rig.run(50ms)[lender], 0.95);
    EXPECT_GE(rig.run(1s)[lender], 0.97);
}

TEST_P(Shares, TransferringHalfTurnsOneToOneIntoOneToThree) {
    const GuestId giver = rig.add({}, busy());
    const GuestId taker = rig.add({}, busy());
    EXPECT_NEAR(rig.run(5s)[giver], 0.5, 0.01);
    ASSERT_TRUE(rig.transfer(giver, taker, 50));
    const auto shares = rig.run(10s);
    EXPECT_NEAR(shares[taker] / shares[giver], 3, 0.05);
    EXPECT_NEAR(ratio(rig.account(giver).lent, 10s), 0.25, 0.01);
    ASSERT_TRUE(rig.transfer(giver, taker, 0));
    EXPECT_NEAR(rig.run(5s)[giver], 0.5, 0.01);
}

TEST_P(Shares, ADomainThatGaveAllAwayRecoversWhenTheTransferEnds) {
    const GuestId giver = rig.add({}, busy());
    const GuestId taker = rig.add({}, busy());
    ASSERT_TRUE(rig.transfer(giver, taker, 100));
    EXPECT_LE(rig.run(5s)[giver], 0.01);
    rig.sim.set_workload(taker, {});
    EXPECT_GE(rig.run(5s)[giver], 0.98);
    rig.sim.set_workload(taker, busy());
    ASSERT_TRUE(rig.transfer(giver, taker, 0));
    EXPECT_NEAR(rig.run(2s)[giver], 0.5, 0.03);
}

TEST_P(Shares, ADesktopKeepsItsRateBesideTwoHogs) {
    const Workload hog = busy(1ms, 30);
    const auto beside_hogs = [&](Simulation& sim) {
        sim.add("desktop", {}, desktop());
        sim.add("hog1", {}, hog);
        sim.add("hog2", {}, hog);
        sim.run_for(10s);
        return sim.frame_times(0);
    };
    const std::vector<Duration> frames = beside_hogs(rig.sim);
    // Under the hold meter a frame waits for all that a hog has in flight, which can be most of a frame.
    EXPECT_GE(frames.size(), GetParam() == Device::Hold ? 570U : 594U);

    const Model peer = round_robin();
    Simulation unscheduled(*peer.arbiter, peer.machine);
    EXPECT_LE(ratio(percentile(frames, 0.99), percentile(beside_hogs(unscheduled), 0.99)), 0.5);
}

TEST_P(Shares, ACoarseMeterChangesNoShare) {
    Rig mix(GetParam(), {.meter_step = 10ms});
    mix.add({256}, busy());
    mix.add({512}, busy(7ms));
    mix.add({.weight = 1024, .cap = 25}, busy(1ms, 40));
    const auto shares = mix.run(30s);
    EXPECT_NEAR(shares[0], 0.25, 0.01);
    EXPECT_NEAR(shares[1], 0.50, 0.01);
    EXPECT_NEAR(shares[2], 0.25, 0.01);
}

TEST_P(Shares, AMeterThatMovesInLumpsChargesOnce) {
    for (const Machine& machine : {Machine{.meter_step = 100ms}, Machine{.meter_by_job = true}}) {
        Rig pair(GetParam(), machine);
        pair.add({}, busy(100ms));
        pair.add({}, busy(1ms));
        for (const double share : pair.run(60s)) {
            EXPECT_NEAR(share, 0.5, 0.015) << machine.meter_step.count();
        }
    }
}

TEST_P(Shares, AMeterThatCountsDoubleChargesNoMoreThanTheTimeHeld) {
    Rig doubled(GetParam(), {.meter_gain = 2});
    const GuestId capped = doubled.add({.cap = 50}, busy());
    EXPECT_NEAR(doubled.run(10s)[capped], 0.5, 0.015);
    doubled.add({}, busy());
    doubled.run(10s);
    for (const GuestId id : {0, 1}) {
        EXPECT_LE(doubled.account(id).charged, doubled.account(id).held);
    }
}

TEST_P(Shares, MinutesAloneMakeNoDebt) {
    const GuestId first = rig.add({}, busy(5ms));
    rig.run(300s);
    const GuestId second = rig.add({768}, busy(5ms));
    const auto shares = rig.run(1s);
    EXPECT_NEAR(shares[first], 0.25, 0.04);
    EXPECT_NEAR(shares[second], 0.75, 0.04);
}

TEST_P(Shares, LeavingAndRejoiningGainsNothing) {
    for (const Duration stay : {15ms, 60ms, 250ms}) {
        for (const int cap : {0, 20}) {
            Rig pair(GetParam());
            const GuestId steady = pair.add({}, busy());
            Duration taken{};
            while (pair.sim.now() < 20s) {
                const GuestId cheat = pair.add({.cap = cap}, busy(50ms), "cheat");
                pair.run(stay);
                pair.remove(cheat);
                taken += pair.sim.work(cheat);
            }
            EXPECT_LE(ratio(taken, pair.sim.work(steady)), 1.02) << stay.count();
            EXPECT_LE(ratio(taken, pair.sim.now()), cap != 0 ? 0.21 : 0.51) << stay.count();
        }
    }
}

TEST_P(Shares, SleepingBuysNoLongBurst) {
    rig.add({}, busy());
    const GuestId sleeper = rig.add({}, {});
    rig.run(60s);
    rig.sim.set_workload(sleeper, busy());
    EXPECT_LE(rig.run(500ms)[sleeper], 0.54);
}

TEST_P(Shares, LightWorkBuysNoLongBurst) {
    rig.add({}, busy(5ms));
    const GuestId desk = rig.add({}, desktop());
    rig.run(60s);
    rig.sim.set_workload(desk, busy());
    EXPECT_LE(rig.run(500ms)[desk], 0.6);
}

TEST_P(Shares, SleepingBetweenBurstsGainsNothing) {
    for (const Duration nap : {4ms, 20ms, 100ms}) {
        Rig pair(GetParam());
        pair.add({}, busy());
        pair.add({}, {.streams = 1, .draw = 200ms, .pause = nap});
        const auto shares = pair.run(60s);
        EXPECT_LE(shares[1] / shares[0], 1.02) << nap.count();
    }
}

TEST_P(Shares, ACommandThatOverrunsBadlyIsRepaid) {
    for (const Duration command : {300ms, 600ms, 3000ms}) {
        for (const int others : {1, 3}) {
            Rig mix(GetParam());
            const GuestId hog = mix.add({}, busy(command));
            for (int i = 0; i < others; ++i) {
                mix.add({}, busy());
            }
            const auto shares = mix.run(100 * command);
            for (const double share : shares) {
                EXPECT_NEAR(share, 1.0 / (others + 1), 0.03) << command.count() << " of " << shares[hog];
            }
        }
    }
}

TEST_P(Shares, SeveralDomainsThatOverrunBadlyStarveNobody) {
    for (const Duration command : {300ms, 600ms, 1000ms}) {
        for (const int others : {1, 2}) {
            Rig mix(GetParam());
            for (int i = 0; i < others; ++i) {
                mix.add({}, busy());
            }
            mix.add({}, busy(command));
            mix.add({}, busy(command));
            for (const double share : mix.run(120s)) {
                EXPECT_NEAR(share, 1.0 / (others + 2), 0.02) << command.count();
            }
        }
    }
}

TEST_P(Shares, DomainsThatAllOverrunBadlyKeepTheirWeights) {
    rig.add({256}, busy(600ms));
    rig.add({768}, busy(600ms));
    EXPECT_NEAR(rig.run(120s)[0], 0.25, 0.02);
}

TEST_P(Shares, TinySynchronousBlocksHoldTheirOwnBesideBadOverruns) {
    for (const Duration command : {300ms, 1000ms}) {
        for (const auto& [own, other] : {std::pair<Share, Share>{}, {{1, 0, 50}, {sched::kMaxWeight}}}) {
            Rig pair(GetParam());
            pair.add(own, synchronous());
            pair.add(other, busy(command));
            EXPECT_GE(pair.run(60s)[0], 0.47 * alone(synchronous()))
                << command.count() << ", " << own.reserve;
        }
    }
}

TEST_P(Shares, ReservationsAndCapsAreMadeUpAfterBadOverruns) {
    const std::vector<std::tuple<Share, Share, double>> cases{{{1, 0, 50}, {sched::kMaxWeight}, 0.5},
                                                              {{1, 0, 90}, {sched::kMaxWeight}, 0.9},
                                                              {{1, 30, 30}, {sched::kMaxWeight}, 0.3},
                                                              {{4096, 70}, {}, 0.7}};
    for (const auto& [own, other, expected] : cases) {
        Rig pair(GetParam());
        pair.add(own, busy());
        pair.add(other, busy(1s));
        EXPECT_NEAR(pair.run(120s)[0], expected, 0.015);
    }
}

TEST(HoldMeter, TwoEndlessCommandsHoldUpTheOthersOnlyForAWhile) {
    Rig rig(Device::Hold, {.quantum = 1ms});
    rig.add({}, busy(60s));
    rig.add({}, busy(60s));
    const GuestId other = rig.add({}, busy());
    rig.run(3s);
    EXPECT_GE(rig.run(10s)[other], 0.25);
}

TEST_P(Shares, ADomainQueuedBehindAHungOneGetsItsTimeToYieldAfresh) {
    if (GetParam() == Device::Software) {
        return;  // nothing queues there
    }
    for (const bool hung_first : {true, false}) {
        Rig pair(GetParam());
        const GuestId first = pair.add({}, busy());
        const GuestId second = pair.add({}, busy());
        const GuestId hung = hung_first ? first : second;
        const GuestId victim = hung_first ? second : first;
        pair.add({}, busy());
        pair.run(1s);
        pair.sim.set_workload(hung, busy(60s));
        pair.run(30s);
        pair.remove(hung);
        for (const GuestId id : {victim, GuestId{2}}) {
            const Time now = pair.sim.now();
            EXPECT_EQ(pair.vmcg.scheduler.revoked_at(pair.sim.domain(id)).value_or(now), now);
        }
    }
}

// On this device the light guest's draw ends, and it leaves, just as the other has paused.
TEST_P(Shares, TimeThatNobodyElseWantedLeavesNoDebt) {
    const GuestId heavy = rig.add({32}, {.streams = 1, .draw = 15ms, .pause = 4ms});
    rig.add({256}, {.streams = 1, .draw = 500us, .pause = 6ms});
    rig.run(60s);
    EXPECT_GE(rig.account(heavy).credit, -300ms);
}

TEST(HoldMeter, TheOthersRunBesideAnOverdueCommandAndKeepTheirWeightsAndCaps) {
    Rig rig(Device::Hold, {.quantum = 1ms});
    rig.add({}, busy(60s));
    rig.add({256}, busy());
    rig.add({768}, busy());
    const GuestId capped = rig.add({.weight = 4096, .cap = 10}, busy());
    rig.run(1s);
    const auto shares = rig.run(20s);
    // The device gives half of its time to the endless command, and they share the rest.
    EXPECT_GE(shares[1] + shares[2] + shares[capped], 0.4);
    EXPECT_NEAR(shares[2] / shares[1], 3, 0.1);
    EXPECT_NEAR(shares[capped], 0.10, 0.015);
}

// The example in docs/scheduling.md.
TEST_P(Shares, WeightsCapsReservationsAndTransfersCombine) {
    const GuestId desk = rig.add({.weight = 256, .reserve = 30}, busy());
    const GuestId batch = rig.add({.weight = 1024, .cap = 25}, busy());
    const GuestId build = rig.add({.weight = 512}, busy());
    const GuestId media = rig.add({.weight = 256}, busy());
    const auto expect = [&](const std::vector<double>& expected) {
        const auto shares = rig.run(20s);
        for (const GuestId id : {desk, batch, build, media}) {
            EXPECT_NEAR(shares[id], expected[id], 0.01) << "guest " << id;
            EXPECT_NEAR(rig.account(id).entitlement, expected[id], 1e-6) << "guest " << id;
        }
    };
    expect({0.30, 0.25, 0.30, 0.15});
    ASSERT_TRUE(rig.transfer(build, media, 50));
    expect({0.30, 0.25, 0.15, 0.30});
}

}  // namespace
}  // namespace vmcg::sim
