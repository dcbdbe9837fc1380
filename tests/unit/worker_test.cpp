// The parts of a worker that need no device.
#include <gtest/gtest.h>

#include <bit>
#include <set>

#include <vector>

#include "dom0-mediator/engines/render/command_block.hpp"
#include "dom0-mediator/engines/render/pacer.hpp"
#include "dom0-mediator/worker/lease_holder.hpp"
#include "dom0-mediator/worker/queue.hpp"

namespace vmcg {
namespace {

using namespace std::chrono_literals;
using sched::Lease;

class Holder : public testing::Test {
protected:
    void grant(uint32_t generation, Lease mode) {
        page.lease = LeaseWord{generation, static_cast<uint32_t>(mode)};
    }
    uint32_t yielded() const { return page.report.load().yielded; }
    bool wants() const { return page.report.load().wants != 0; }

    WorkerPage page{};
    LeaseHolder holder{page, -1};
};

TEST_F(Holder, AsksForALeaseThatItLacks) {
    EXPECT_EQ(holder.acquire(0, 0ms), Lease::None);
    EXPECT_TRUE(wants());
    grant(1, Lease::Turn);
    EXPECT_EQ(holder.acquire(0, 1ms), Lease::Turn);
}

TEST_F(Holder, KeepsAStandingLeaseWhileIdle) {
    grant(1, Lease::Standing);
    holder.acquire(0, 0ms);
    holder.settle(0, false, 1s);
    EXPECT_EQ(yielded(), 0U);
}

TEST_F(Holder, YieldsARevokedLeaseOnlyWhenEveryEngineIsDone) {
    grant(1, Lease::Turn);
    holder.acquire(0, 0ms);
    holder.acquire(1, 0ms);
    grant(1, Lease::None);
    EXPECT_EQ(holder.acquire(0, 1ms), Lease::None);
    holder.settle(0, false, 2ms);
    holder.settle(1, true, 2ms);
    EXPECT_EQ(yielded(), 0U);
    holder.settle(1, false, 3ms);
    EXPECT_EQ(yielded(), 1U);
    EXPECT_TRUE(wants());
}

TEST_F(Holder, KeepsASynchronousGuestsTurnOpenBriefly) {
    grant(1, Lease::Standing);
    Nanos now = 0ms;
    for (int block = 0; block < 50; ++block, now += 200us) {
        holder.acquire(0, now);
        holder.settle(0, false, now + 100us);
    }
    grant(1, Lease::Turn);
    holder.acquire(0, now);
    const Nanos until = holder.settle(0, false, now + 100us).value();
    EXPECT_EQ(yielded(), 0U);
    EXPECT_GE(until, now + 200us);
    EXPECT_LT(until, now + 10ms);
    holder.settle(0, false, until);
    EXPECT_EQ(yielded(), 1U);
    EXPECT_FALSE(wants());
}

// Fills a batch with draws of one kind, and lets each take `cost`. Returns how many fitted.
int run_batch(Pacer& pacer, uint64_t kind, Nanos cost, Nanos& now) {
    Batch batch{.context = 1, .started = now};
    int draws = 0;
    while (pacer.admit(batch, kind, Lease::Turn, 10ms)) {
        ++draws;
    }
    now += draws * cost;
    EXPECT_EQ(pacer.finish(pacer.add(std::move(batch), 7), now), 7U);
    return draws;
}

TEST(Pacer, CutsABlockByTheTimeThatItsDrawsTook) {
    Pacer pacer;
    Nanos now = 0ms;
    EXPECT_EQ(run_batch(pacer, 1, 100us, now), 1) << "an unknown kind is taken to be dear";
    for (int round = 0; round < 30; ++round) {
        run_batch(pacer, 1, 100us, now);
    }
    EXPECT_NEAR(run_batch(pacer, 1, 100ms, now), 50, 1);
    EXPECT_EQ(run_batch(pacer, 1, 100ms, now), 1);

    Batch batch{.context = 1, .started = now};
    pacer.admit(batch, 1, Lease::Turn, 10ms);
    pacer.add(std::move(batch), 8);
    EXPECT_FALSE(pacer.has_room(Lease::Turn, 10ms));
    EXPECT_TRUE(pacer.has_room(Lease::Standing, 10ms));
}

TEST(Pacer, CheapDrawsOfOneKindVouchForNoOther) {
    Pacer pacer;
    Nanos now = 0ms;
    for (int job = 0; job < 3; ++job) {
        for (int round = 0; round < 30; ++round) {
            run_batch(pacer, 1, 1us, now);
        }
        EXPECT_GT(run_batch(pacer, 1, 1us, now), 1000);
        EXPECT_EQ(run_batch(pacer, 2, 20ms, now), 1);
    }
}

TEST(StreamState, TellsDrawsApartByShaderAndViewport) {
    const std::array<uint32_t, 6> draw{5U << 16 | VMCG_VIRGL_DRAW_VBO, 0, 4, 5, 0, 1};
    const auto half = [](float side) { return std::bit_cast<uint32_t>(side / 2); };
    StreamState state;
    std::set<uint64_t> kinds;
    for (const uint32_t shader : {3, 4}) {
        for (const float side : {4.0F, 256.0F, 260.0F}) {
            state.follow(std::array<uint32_t, 3>{2U << 16 | 31, shader, 1});
            state.follow(std::array<uint32_t, 4>{3U << 16 | 4, 0, half(side), half(side)});
            kinds.insert(state.kind_of(draw));
        }
    }
    EXPECT_EQ(kinds.size(), 4U);
}

std::span<const uint8_t> bytes_of(const std::vector<uint32_t>& words) {
    return {reinterpret_cast<const uint8_t*>(words.data()), words.size() * sizeof(uint32_t)};
}

TEST(CommandBlock, StopsBetweenDrawsAndIgnoresLaterChanges) {
    constexpr uint32_t draw = 1U << 16 | VMCG_VIRGL_DRAW_VBO;
    std::vector<uint32_t> words{draw, 1, draw, 2, draw, 3};
    CommandBlock block;
    block.load(bytes_of(words));
    std::ranges::fill(words, VMCG_VIRGL_GET_MEMORY_INFO);
    StreamState state;
    int room = 2;
    EXPECT_EQ(block.next_run(state, [&](uint64_t) { return room-- > 0; }).commands.size(), 4U);
    EXPECT_FALSE(block.finished());
    const auto rest = block.next_run(state, [](uint64_t) { return true; }).commands;
    EXPECT_EQ(std::vector(rest.begin(), rest.end()), (std::vector<uint32_t>{draw, 3}));
    EXPECT_TRUE(block.finished());
}

}  // namespace
}  // namespace vmcg
