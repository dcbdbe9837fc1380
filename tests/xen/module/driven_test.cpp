// Tests that need Dom0 to act, and so are disabled unless a script asks for one. Each prints
// "waiting for: STEP"; the script then takes that step and creates /tmp/vmcg-STEP in the guest.
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>

#include "common/protocol/render.h"
#include "tests/xen/module/gpu.hpp"

namespace vmcg {
namespace {

void wait_for(const std::string& step) {
    std::cout << "waiting for: " << step << '\n' << std::flush;
    if (!eventually([&] { return std::filesystem::remove("/tmp/vmcg-" + step); })) {
        throw std::runtime_error("Dom0 did not take the step " + step);
    }
}

// Starts with a copy that the worker, being stopped, has not run.
class DISABLED_Driven : public testing::Test {
protected:
    void SetUp() override {
        wait_for("worker-stopped");
        ASSERT_EQ(gpu_.submit(copy_command(to_, from_), {to_.handle}, &fence_), 0);
        dma_buf_ = gpu_.export_fd(to_);
        ASSERT_FALSE(becomes_readable(fence_.get(), 200));
        ASSERT_EQ(fence_status(fence_), 0);
    }

    Gpu gpu_;
    Buffer to_ = gpu_.create();
    Buffer query_ = gpu_.create(16, VMCG_VIRGL_BIND_CUSTOM);
    Buffer from_ = gpu_.create_filled(1);
    Fd fence_;
    Fd dma_buf_;
};

TEST_F(DISABLED_Driven, StuckWorker) {
    ASSERT_FALSE(becomes_readable(dma_buf_.get(), 0));
    // Enough for the module to take them for a wait, which must still end.
    for (int poll = 0; poll < 10; ++poll) {
        EXPECT_EQ(gpu_.wait(to_, VIRTGPU_WAIT_NOWAIT), EBUSY);
    }
    Child holds_the_lock([this] { gpu_.download(to_); });
    ASSERT_TRUE(holds_the_lock.becomes_blocked());
    Child wants_the_lock([] { Gpu().create(); });
    ASSERT_TRUE(wants_the_lock.becomes_blocked());
    Child waits([this] { gpu_.wait(to_); });
    Child waits_to_submit([this] { gpu_.submit({0}, {}, nullptr, fence_.get()); });
    gpu_.close(from_);
    for (Child* child : {&wants_the_lock, &holds_the_lock, &waits, &waits_to_submit}) {
        child->kill();
        EXPECT_EQ(child->join(), SIGKILL);
    }

    wait_for("worker-continued");
    ASSERT_TRUE(becomes_readable(fence_.get()));
    EXPECT_EQ(fence_status(fence_), 1);
    EXPECT_EQ(gpu_.read(to_), pattern(1));
}

TEST_F(DISABLED_Driven, LostChannel) {
    ASSERT_FALSE(becomes_readable(dma_buf_.get(), 0));
    const Mapping backing = gpu_.map(to_);
    Child reads([this] { EXPECT_EQ(gpu_.download(to_), ENODEV); });
    Child waits([this] { EXPECT_EQ(gpu_.wait(to_), ENODEV); });
    ASSERT_TRUE(reads.becomes_blocked());

    wait_for("channel-ended");
    ASSERT_TRUE(becomes_readable(fence_.get()));
    EXPECT_EQ(fence_status(fence_), -ENODEV);
    EXPECT_TRUE(becomes_readable(dma_buf_.get()));
    EXPECT_EQ(reads.join(), 0);
    EXPECT_EQ(waits.join(), 0);
    *backing.as<uint32_t>() = 1;

    // Mesa asks again until a query's first word says that it is done.
    const Mapping query = gpu_.map(query_);
    const std::span state(query.as<uint32_t>(), 4);
    std::ranges::fill(state, 2);
    EXPECT_EQ(gpu_.wait(query_), ENODEV);
    EXPECT_EQ(Words(state.begin(), state.end()), (Words{1, 2, 0, 0}));
    std::ranges::fill(state, 2);
    EXPECT_EQ(gpu_.download(query_), ENODEV);
    EXPECT_EQ(Words(state.begin(), state.end()), (Words{1, 2, 0, 0}));

    wait_for("backend-ready");
    const Gpu fresh;
    EXPECT_EQ(fresh.read(fresh.create_filled(2)), pattern(2));
    Buffer imported;
    EXPECT_NE(fresh.import_fd(dma_buf_.get(), imported), 0);
    EXPECT_EQ(gpu_.submit({0}), ENODEV);
    EXPECT_EQ(gpu_.upload(to_), ENODEV);
    EXPECT_THROW(gpu_.create(), std::system_error);
}

// For the script to unload the module afterwards. Polling the dma-buf would pin it until its fence signals.
TEST_F(DISABLED_Driven, LeavesWorkInFlight) {
    EXPECT_EQ(gpu_.wait(to_, VIRTGPU_WAIT_NOWAIT), EBUSY);
}

}  // namespace
}  // namespace vmcg
