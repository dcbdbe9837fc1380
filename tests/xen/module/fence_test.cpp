// Fences signal. That they do not signal early needs a stopped worker: see driven_test.cpp.
#include <gtest/gtest.h>

#include "common/protocol/channel.h"
#include "tests/xen/module/gpu.hpp"

namespace vmcg {
namespace {

class Fences : public testing::Test {
protected:
    static constexpr uint32_t bytes = 1U << 20;

    Fd copy(uint32_t repeats) const {
        Fd fence;
        EXPECT_EQ(gpu_.submit(copy_command(to_, from_, repeats), {to_.handle, from_.handle}, &fence), 0);
        return fence;
    }

    Gpu gpu_;
    Buffer from_ = gpu_.create_filled(1, bytes);
    Buffer to_ = gpu_.create(bytes);
};

TEST_F(Fences, SignalAndLeaveTheirResourcesIdle) {
    const Fd fence = copy(50);
    ASSERT_TRUE(becomes_readable(fence.get()));
    EXPECT_EQ(fence_status(fence), 1);
    EXPECT_EQ(gpu_.wait(to_, VIRTGPU_WAIT_NOWAIT), 0);
    EXPECT_TRUE(gpu_.read(to_) == pattern(1, bytes));
}

TEST_F(Fences, SignalInOrderAcrossSeveralRings) {
    std::vector<Fd> fences;
    for (uint32_t i = 0; i < 3 * VMCG_RING_SLOTS; ++i) {
        ASSERT_EQ(gpu_.submit({0}, {}, &fences.emplace_back()), 0);
    }
    ASSERT_TRUE(becomes_readable(fences.back().get()));
    for (const Fd& fence : fences) {
        EXPECT_TRUE(becomes_readable(fence.get()));
        EXPECT_EQ(fence_status(fence), 1);
    }
}

TEST_F(Fences, AnEmptySubmitHasOne) {
    Fd fence;
    ASSERT_EQ(gpu_.submit({}, {}, &fence), 0);
    EXPECT_TRUE(becomes_readable(fence.get()));
}

TEST_F(Fences, ASubmitComesAfterTheFenceThatItIsGiven) {
    const Gpu other;
    ASSERT_EQ(other.submit({0}), 0);
    const Fd fence = copy(50);
    ASSERT_EQ(other.submit({0}, {}, nullptr, fence.get()), 0);
    EXPECT_EQ(fence_status(fence), 1);
}

TEST_F(Fences, ADmaBufWaitsForWorkFromBeforeAndAfterItsExport) {
    copy(50);
    const Fd dma_buf = gpu_.export_fd(to_);
    ASSERT_TRUE(becomes_readable(dma_buf.get()));
    EXPECT_EQ(gpu_.wait(to_, VIRTGPU_WAIT_NOWAIT), 0);
    copy(50);
    ASSERT_TRUE(becomes_readable(dma_buf.get()));
    EXPECT_EQ(gpu_.wait(to_, VIRTGPU_WAIT_NOWAIT), 0);
}

TEST_F(Fences, OutliveTheirDescriptor) {
    const Fd fence = copy(50);
    gpu_ = Gpu();
    ASSERT_TRUE(becomes_readable(fence.get()));
    EXPECT_EQ(fence_status(fence), 1);
}

}  // namespace
}  // namespace vmcg
