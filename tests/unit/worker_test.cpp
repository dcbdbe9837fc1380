// The parts of a worker that need no device.
#include <gtest/gtest.h>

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

TEST(Pacer, CutsABlockByTheTimeThatItsDrawsTook) {
    Pacer pacer;
    EXPECT_EQ(pacer.batch_draws(1, Lease::Turn, 10ms), 1U) << "an unknown context is taken to be dear";
    Nanos now = 0ms;
    for (uint32_t sequence = 1; sequence < 30; ++sequence, now += 1ms) {
        EXPECT_EQ(pacer.finish(pacer.add(1, 10, now, sequence), now + 1ms), sequence);
    }
    EXPECT_NEAR(pacer.batch_draws(1, Lease::Turn, 10ms), 50, 1);
    pacer.finish(pacer.add(1, 1, now, 30), now + 100ms);
    EXPECT_EQ(pacer.batch_draws(1, Lease::Turn, 10ms), 1U);
    pacer.add(1, 1, now, 31);
    EXPECT_FALSE(pacer.has_room(Lease::Turn, 10ms));
    EXPECT_TRUE(pacer.has_room(Lease::Standing, 10ms));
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
    EXPECT_EQ(block.next_run(2).draws, 2U);
    EXPECT_TRUE(block.has_draws_left());
    const auto rest = block.next_run(2).commands;
    EXPECT_EQ(std::vector(rest.begin(), rest.end()), (std::vector<uint32_t>{draw, 3}));
    EXPECT_TRUE(block.finished());
}

}  // namespace
}  // namespace vmcg
