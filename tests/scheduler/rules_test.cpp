// The scheduler call by call: refusals, leases, and traces with their replay.
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <sstream>

#include "scheduler/anticipation.hpp"
#include "scheduler/queue.hpp"
#include "scheduler/sim/replay.hpp"
#include "scheduler/trace.hpp"
#include "tests/scheduler/churn.hpp"

namespace vmcg::sim {
namespace {

using sched::Refusal;
using Decisions = std::vector<Decision>;

testing::AssertionResult says(const std::optional<Refusal>& refusal, std::string_view words) {
    if (refusal && refusal->message.find(words) != std::string::npos) {
        return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << (refusal ? refusal->message : "it was accepted");
}

// The parameter is Params::overlap.
class Calls : public testing::TestWithParam<bool> {
protected:
    DomainId add(const std::string& name, const Share& share = {}, const sched::Debt& debt = {}) {
        return std::get<DomainId>(gpu.add(now, name, share, debt));
    }
    std::optional<Refusal> try_add(const Share& share) {
        const auto added = gpu.add(now, "new", share);
        return added.index() == 0 ? std::nullopt : std::optional(std::get<Refusal>(added));
    }
    Decisions decide() {
        const auto decisions = gpu.decide(now);
        return {decisions.begin(), decisions.end()};
    }
    // Time passes, and `holder` uses all of it.
    void run(DomainId holder, Duration duration) {
        now += duration;
        if (GetParam()) {
            gpu.used(now, holder, duration);
        }
    }
    double entitlement(DomainId id) { return gpu.account(now, id).entitlement; }

    Time now = 1s;
    std::size_t accepted = 0;  // a trace has a line for each call that was not refused or ignored
    sched::Scheduler gpu{"gpu0", {.overlap = GetParam()}, [this](std::string_view) { ++accepted; }};
};

INSTANTIATE_TEST_SUITE_P(On, Calls, testing::Bool(),
                         [](const auto& each) { return each.param ? "Overlap" : "Hold"; });

TEST_P(Calls, SharesOutOfRangeAreRefused) {
    const DomainId id = add("desk", {.cap = 40});
    const std::size_t before = accepted;
    const std::vector<std::pair<Share, std::string>> cases{
        {{.weight = 0}, "weight of 0: it is out of range"},
        {{.weight = 65536}, "weight of 65536: it is out of range"},
        {{.cap = -1}, "at -1%: it is out of range"},
        {{.cap = 101}, "at 101%: it is out of range"},
        {{.reserve = -1}, "reserve -1%"},
        {{.reserve = 101}, "reserve 101%"},
        {{.cap = 20, .reserve = 21}, "the reservation is above the cap"}};
    for (const auto& [share, cause] : cases) {
        EXPECT_TRUE(says(gpu.set_share(now, id, share), cause));
        EXPECT_TRUE(says(try_add(share), cause));
    }
    EXPECT_EQ(accepted, before);
    EXPECT_NEAR(entitlement(id), 0.4, 1e-9);
    EXPECT_FALSE(gpu.set_share(now, id, {1, 20, 20}));
    EXPECT_FALSE(gpu.set_share(now, id, {65535, 100, 100}));
}

TEST_P(Calls, ReservationsAboveTheWholeDeviceAreRefused) {
    const DomainId desk = add("desk", {.reserve = 50});
    add("media", {.reserve = 25});
    const DomainId render = add("render1", {1});
    EXPECT_TRUE(says(gpu.set_share(now, render, {.reserve = 40}),
                     R"(cannot reserve 40% for "render1": gpu0 has 25% left (desk 50%, media 25%))"));
    EXPECT_TRUE(says(try_add({.reserve = 26}), "gpu0 has 25% left"));
    EXPECT_LT(entitlement(render), 0.01);

    EXPECT_FALSE(gpu.set_share(now, desk, {.reserve = 75})) << "its own reservation is replaced";
    gpu.remove(now, desk);
    EXPECT_FALSE(gpu.set_share(now, render, {.reserve = 75}));
}

TEST_P(Calls, TransfersToOneselfOrOfMoreThanAllAreRefused) {
    const DomainId a = add("a");
    const DomainId b = add("b");
    const DomainId c = add("c");
    ASSERT_FALSE(gpu.set_transfer(now, a, b, 60));
    const std::size_t before = accepted;
    EXPECT_TRUE(says(gpu.set_transfer(now, a, a, 10), "cannot transfer to itself"));
    EXPECT_TRUE(says(gpu.set_transfer(now, a, b, 101), "out of range"));
    EXPECT_TRUE(says(gpu.set_transfer(now, a, b, -1), "out of range"));
    EXPECT_TRUE(says(gpu.set_transfer(now, a, c, 41), R"("a" has 40% left to give (b gets 60%))"));
    EXPECT_TRUE(says(gpu.set_transfer(now, a, 99, 10), "gpu0 does not have that domain"));
    EXPECT_EQ(accepted, before);
    EXPECT_NEAR(entitlement(a), 0.4 / 3, 1e-9);
    EXPECT_FALSE(gpu.set_transfer(now, a, b, 100)) << "it replaces the earlier one";
}

TEST_P(Calls, ATransferIsNotPassedOnAndEndsWithEitherDomain) {
    const DomainId a = add("a");
    const DomainId b = add("b");
    const DomainId c = add("c");
    ASSERT_FALSE(gpu.set_transfer(now, a, b, 50));
    ASSERT_FALSE(gpu.set_transfer(now, b, c, 50));
    EXPECT_NEAR(entitlement(c), 1.5 / 3, 1e-9);
    gpu.remove(now, b);
    ASSERT_EQ(add("heir to the id"), b);
    for (const DomainId id : {a, b, c}) {
        EXPECT_NEAR(entitlement(id), 1.0 / 3, 1e-9);
    }
}

TEST_P(Calls, ParametersOutOfRangeAreRefused) {
    const sched::Params before = gpu.params();
    EXPECT_TRUE(says(gpu.set_params(now, {.tslice = 999us}), "Give 1 to 1000 ms"));
    EXPECT_TRUE(says(gpu.set_params(now, {.tslice = 1001ms}), "Give 1 to 1000 ms"));
    EXPECT_TRUE(says(gpu.set_params(now, {.ratelimit = 99us}), "Give 100 to 500000 us"));
    EXPECT_TRUE(says(gpu.set_params(now, {.tslice = 1s, .ratelimit = 501ms}), "Give 100 to 500000 us"));
    EXPECT_TRUE(says(gpu.set_params(now, {.ratelimit = 11ms}), "must fit in the slice"));
    EXPECT_TRUE(says(gpu.set_params(now, {.overrun = 0ms}), "Give 1 to 60000 ms"));
    EXPECT_EQ(gpu.params(), before);
    EXPECT_THROW(sched::Scheduler("gpu0", {.tslice = 0ms}), std::invalid_argument);
}

TEST_P(Calls, TheNumberOfDomainsHasALimit) {
    for (std::size_t i = 0; i < sched::kMaxDomains; ++i) {
        add("one of many");
    }
    EXPECT_TRUE(says(try_add({}), "8192 domains, which is the limit"));
    gpu.remove(now, 17);
    EXPECT_FALSE(try_add({}));
}

TEST_P(Calls, EventsForAnUnknownDomainAreIgnored) {
    const DomainId gone = add("gone");
    gpu.remove(now, gone);
    for (const DomainId id : {gone, DomainId{12345}}) {
        gpu.want(now, id);
        gpu.used(now, id, 1s);
        gpu.yielded(now, id, true);
        EXPECT_EQ(gpu.remove(now, id), sched::Debt{});
        EXPECT_EQ(gpu.account(now, id).charged, 0ns);
        EXPECT_TRUE(says(gpu.set_share(now, id, {}), "does not have that domain"));
    }
    EXPECT_EQ(decide(), Decisions{});
}

TEST_P(Calls, ALoneDomainNeedsTheMediatorOnlyOnceItHasACap) {
    const DomainId id = add("lone");
    gpu.want(now, id);
    EXPECT_EQ(decide(), (Decisions{{id, Lease::Standing}}));
    EXPECT_FALSE(gpu.next_deadline());
    run(id, 1h);
    EXPECT_EQ(gpu.account(now, id).credit, 0ns);
    ASSERT_FALSE(gpu.set_share(now, id, {.cap = 50}));
    EXPECT_EQ(decide(), (Decisions{{id, Lease::Turn}}));
    EXPECT_TRUE(gpu.next_deadline());
}

TEST_P(Calls, TimeNeverRunsBackwards) {
    const DomainId id = add("lone");
    gpu.want(now, id);
    decide();
    run(id, 5ms);
    EXPECT_EQ(gpu.account(now, id).held, 5ms);
    EXPECT_EQ(gpu.account(now - 1s, id).held, 5ms);
}

TEST_P(Calls, AnOverrunIsDebtThatSurvivesRemoval) {
    const DomainId hog = add("hog", {.cap = 50});
    const DomainId other = add("other");
    gpu.want(now, hog);
    decide();
    gpu.want(now, other);
    run(hog, 100ms);
    const sched::Debt debt = gpu.remove(now, hog);
    EXPECT_EQ(debt.credit, 50ms);
    EXPECT_EQ(debt.cap, 50ms);

    const DomainId back = add("hog", {.cap = 50}, debt);
    EXPECT_EQ(gpu.account(now, back).credit, -50ms);
    gpu.yielded(now, other, false);
    gpu.want(now, back);
    EXPECT_EQ(decide(), Decisions{}) << "the device is idle, but its cap is overdrawn";
    EXPECT_EQ(gpu.next_deadline(), now + 100ms);
}

TEST_P(Calls, CapDebtIsPaidOffWhileADomainIsAway) {
    const DomainId hog = add("hog", {.cap = 5});
    gpu.want(now, hog);
    decide();
    run(hog, 1s);
    const sched::Debt debt = gpu.remove(now, hog);

    now += 10s;
    const DomainId early = add("hog", {.cap = 5}, debt);
    gpu.want(now, early);
    EXPECT_EQ(decide(), Decisions{});
    EXPECT_EQ(gpu.next_deadline(), now + 9s);
    const sched::Debt rest = gpu.remove(now, early);

    now += 24h;
    const DomainId late = add("hog", {.cap = 5}, rest);
    gpu.want(now, late);
    EXPECT_EQ(decide(), (Decisions{{late, Lease::Turn}}));
}

TEST_P(Calls, UseWithoutALeaseIsCharged) {
    const DomainId id = add("sly");
    gpu.used(now, id, 30ms);
    gpu.used(now, id, -1s);
    EXPECT_EQ(gpu.account(now, id).credit, -30ms);
}

TEST_P(Calls, UseFromBeforeALeaseIsChargedInFull) {
    const DomainId id = add("starting", {.cap = 50});
    gpu.want(now, id);
    decide();
    gpu.used(now, id, 40ms);
    run(id, 2ms);
    EXPECT_EQ(gpu.account(now, id).charged, 42ms);
    EXPECT_EQ(gpu.remove(now, id).cap, 41ms);
}

TEST(HoldMeter, ADomainThatWakesWithTheBetterClaimWaitsOutTheRateLimit) {
    Vmcg gpu({.tslice = 30ms, .ratelimit = 5ms});
    const DomainId batch = gpu.add(0ms, "batch", {16});
    const DomainId desk = gpu.add(0ms, "desk", {4096});
    gpu.want(0ms, batch);
    gpu.decide(0ms);
    gpu.want(1ms, desk);
    gpu.decide(1ms);
    EXPECT_FALSE(gpu.scheduler.revoked_at(batch));
    ASSERT_EQ(gpu.next_deadline(), 5ms);
    gpu.decide(5ms);
    EXPECT_EQ(gpu.scheduler.revoked_at(batch), 5ms);
    EXPECT_EQ(gpu.next_deadline(), 255ms) << "from then on the other runs beside it";
}

TEST(Anticipation, WaitsForShortGapsOnly) {
    sched::Anticipation guest;
    const auto window_after = [&](Duration gap) {
        for (int i = 0; i < 32; ++i) {
            guest.observe(gap);
        }
        return guest.window();
    };
    EXPECT_EQ(guest.window(), 0ns);
    EXPECT_GT(window_after(20us), 20us);
    EXPECT_LT(guest.window(), sched::Anticipation::kDefaultMaximum);
    EXPECT_EQ(window_after(2ms), sched::Anticipation::kDefaultMaximum);
    EXPECT_EQ(window_after(15ms), 0ns);
}

TEST(Queue, AgreesWithASortedSet) {
    std::mt19937 random(1);
    sched::Queue<int> queue;
    std::set<std::pair<int, DomainId>> sorted;
    for (int step = 0; step < 20000; ++step) {
        const DomainId id = step % 3 == 0 && !sorted.empty() ? sorted.begin()->second : random() % 100;
        queue.erase(id);
        if (std::erase_if(sorted, [id](const auto& entry) { return entry.second == id; }) == 0) {
            const int key = static_cast<int>(random() % 20);
            queue.insert({key, id, nullptr});
            sorted.emplace(key, id);
        }
        ASSERT_EQ(queue.empty(), sorted.empty());
        ASSERT_TRUE(queue.empty() || queue.front().id == sorted.begin()->second) << "step " << step;
    }
}

Replay replay_text(const std::string& text) {
    std::istringstream stream(text);
    return replay(stream);
}

constexpr const char* kStart =
    "vmcg-trace 1\nparams 0 10000000 1000000 0 250000000\nadd 5 0 256 0 0 0 0 0 \"a\"\n";

TEST(Trace, RandomHistoriesReplayExactly) {
    for (const Device device : {Device::Hold, Device::Overlap, Device::Software}) {
        for (std::uint64_t seed = 1; seed <= 3; ++seed) {
            std::string trace;
            Churn churn(device, seed, false, [&](std::string_view line) { trace.append(line) += '\n'; });
            churn.play(60, [] {});
            const Replay result = replay_text(trace);
            EXPECT_GT(result.decisions, 100U);
            EXPECT_EQ(result.differences, 0U)
                << device << ", seed " << seed << ", " << result.first_difference;
        }
    }
}

TEST(Trace, NamesStayText) {
    const sched::TraceRecord record{
        sched::Call::Add, 1ns, {0, 256, 0, 0, 0, 0, 0}, "a \"b\"\nwant 1 0 %41 é"};
    const std::string line = format_record(record);
    EXPECT_EQ(line.find('\n'), std::string::npos);
    EXPECT_EQ(sched::parse_record(line), record);
}

TEST(Trace, ADecisionThatDiffersIsNamed) {
    const Replay result = replay_text(std::string(kStart) + "want 6 0\ndecide 6 0 1 0\n");
    EXPECT_EQ(result.differences, 1U);
    EXPECT_EQ(result.first_difference, R"(line 5: recorded "decide 6 0 1 0", replayed "decide 6 0 2 0")");
}

TEST(Trace, AnUnfinishedLastLineIsLeftOut) {
    const Replay result = replay_text(std::string(kStart) + "want 6 0\ndecide 6 0 2 0\nsettle 16\nyield");
    EXPECT_TRUE(result.cut_short);
    EXPECT_EQ(result.domains.at("a").held, 10ns);
}

TEST(Trace, DamageIsNamedWithItsLine) {
    const std::string start = kStart;
    const std::vector<std::pair<std::string, std::string>> cases{
        {"", "line 1: a trace of this version begins with"},
        {"vmcg-trace 2\n", "line 1: a trace of this version begins with"},
        {"vmcg-trace 1\n", "line 2: the trace ends before"},
        {"vmcg-trace 1\nwant 0 0\n", "line 2: the first call must be"},
        {"vmcg-trace 1\nparams 0 0 0 0 0\n", "line 2: the scheduler refuses"},
        {start + "\n", "line 4: \"\" is not a call"},
        {start + "dance 6 0\n", "line 4: \"dance 6 0\" is not a call"},
        {start + "want 6\n", "line 4: \"want 6\" is not a call"},
        {start + "want 6 0 0\n", "line 4: \"want 6 0 0\" is not a call"},
        {start + "want -6 0\n", "line 4: \"want -6 0\" is not a call"},
        {start + "want 99999999999999999999 0\n", "is not a call"},
        {start + "\xff\x1b[2J\n", "is not a call"},
        {start + "decide 6 0 1\n", "is not a call"},
        {start + "add 6 1 256 0 0 0 0 0 \"%4\"\n", "is not a call"},
        {start + "add 6 7 256 0 0 0 0 0 \"b\"\n", "line 4: it adds domain 7 where the next is 1"},
        {start + "want 6 3\n", "line 4: there is no domain 3"},
        {start + "want 6 4294967296\n", "line 4: 4294967296 is too large"},
        {start + "share 6 0 0 0 0\n", "line 4: the scheduler refuses"},
        {start + "transfer 6 0 0 50\n", "cannot transfer to itself"},
        {start + std::string(kLongestTraceLine + 1, 'x') + "\n", "line 4: it is longer than"}};
    for (const auto& [text, cause] : cases) {
        std::optional<Refusal> error;
        try {
            (void)replay_text(text);
        } catch (const std::runtime_error& thrown) {
            error = {thrown.what()};
        }
        EXPECT_TRUE(says(error, cause)) << cause;
    }
}

}  // namespace
}  // namespace vmcg::sim
