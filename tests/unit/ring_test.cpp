// The guest core's end of a queue against the worker's, in one process.
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>
#include <semaphore>
#include <thread>

#include "dom0-mediator/worker/queue.hpp"

extern "C" {
#include "guest-frontend/core/compute.h"
#include "guest-frontend/core/render.h"
}

namespace vmcg {
namespace {

using namespace std::chrono_literals;

// Far longer than any wake-up that is not lost.
constexpr auto patience = 20s;

class Ring : public testing::Test {
protected:
    Ring() {
        vmcg_channel_init(&memory->channel);
        vmcg_producer_init(&producer);
        vmcg_queue_init(&front, &ops, &memory->channel, VMCG_QUEUE_RENDER, &producer, 0,
                        VMCG_WINDOW_MIN_BYTES);
        front.owner = this;
    }

    Queue back() { return {memory->channel, VMCG_QUEUE_RENDER, VMCG_WINDOW_MIN_BYTES}; }
    vmcg_ring& ring() { return memory->channel.rings[VMCG_QUEUE_RENDER]; }
    int send(uint32_t context = 0) {
        const vmcg_request request{.context = context};
        return vmcg_queue_send(&front, &request);
    }

    static void notify(vmcg_queue* queue) { static_cast<Ring*>(queue->owner)->doorbell.release(); }
    static int wait(vmcg_queue* queue, vmcg_index* index, __u32 seq) {
        while (!vmcg_queue_arm(queue, index, seq)) {
            if (!static_cast<Ring*>(queue->owner)->notification.try_acquire_for(patience)) {
                return -ETIMEDOUT;
            }
        }
        return 0;
    }
    static constexpr vmcg_queue_ops ops{.notify = notify, .wait = wait};

    struct Memory {
        vmcg_channel channel;
        std::array<uint8_t, VMCG_WINDOW_MIN_BYTES> window;
    };
    std::unique_ptr<Memory> memory = std::make_unique<Memory>();
    vmcg_producer producer{};
    vmcg_queue front{};
    std::counting_semaphore<> doorbell{0};
    std::counting_semaphore<> notification{0};
};

TEST_F(Ring, OnlyASleepingBackendIsRung) {
    Queue queue = back();
    ASSERT_EQ(send(), 0);
    EXPECT_TRUE(doorbell.try_acquire()) << "a new channel's backend is asleep";
    ASSERT_EQ(send(), 0);
    EXPECT_FALSE(doorbell.try_acquire());
    EXPECT_FALSE(queue.complete({}));
    EXPECT_FALSE(queue.arm()) << "a request is waiting";
    EXPECT_FALSE(queue.complete({}));
    EXPECT_TRUE(queue.arm());
    ASSERT_EQ(send(), 0);
    EXPECT_TRUE(doorbell.try_acquire());
}

TEST_F(Ring, TheEndOfTheWindowIsCededOnlyWhenItIsOutOfUse) {
    Queue queue = back();
    const uint32_t end = vmcg_window_base(VMCG_QUEUE_COMPUTE, VMCG_WINDOW_MIN_BYTES);
    uint32_t offset = 0;
    ASSERT_EQ(vmcg_queue_reserve(&front, VMCG_WINDOW_MIN_BYTES, &offset), 0) << "until then all is render's";
    const vmcg_request request{};
    vmcg_queue_post(&front, &request, offset, VMCG_WINDOW_MIN_BYTES);
    const std::jthread worker([&] {
        std::this_thread::sleep_for(20ms);
        if (queue.complete({})) {
            notification.release();
        }
    });
    ASSERT_EQ(vmcg_queue_cede(&front, end), 0);
    EXPECT_FALSE(vmcg_queue_pending(&front, &ring().executed, vmcg_queue_newest(&front)));
    EXPECT_EQ(vmcg_queue_reserve(&front, end + 1, &offset), -E2BIG);
    EXPECT_EQ(vmcg_queue_reserve(&front, VMCG_QUEUE_MIN_BYTES, &offset), 0);
}

// The two orders in which a post and a falling asleep can meet, at every index around 2^32.
TEST_F(Ring, NoWakeUpIsLostAtAnyIndexAcrossTheWrap) {
    Queue queue = back();
    for (int step = 0; step < 200; ++step) {
        while (doorbell.try_acquire()) {
        }
        ASSERT_TRUE(queue.arm());
        ASSERT_EQ(send(), 0);
        ASSERT_TRUE(doorbell.try_acquire()) << queue.executed();
        ASSERT_FALSE(queue.arm()) << queue.executed();
        ASSERT_FALSE(vmcg_queue_arm(&front, &ring().executed, producer.produced));
        ASSERT_TRUE(queue.complete({})) << queue.executed();
    }
    EXPECT_LT(queue.executed(), 200U);
}

TEST_F(Ring, AFullRingAndASleepyConsumerLoseNothing) {
    constexpr uint32_t count = 20000;
    uint32_t received = 0;
    std::jthread consumer([this, &received, queue = back()]() mutable {
        while (received < count) {
            if (const auto request = queue.copy_untrusted_request()) {
                const auto bytes = queue.untrusted_window(request->offset, request->bytes);
                ASSERT_EQ(request->context, received);
                ASSERT_EQ(std::ranges::count(bytes, static_cast<uint8_t>(received)), std::ssize(bytes));
                ++received;
                if (queue.complete({})) {
                    notification.release();
                }
            } else if (queue.arm()) {
                ASSERT_TRUE(doorbell.try_acquire_for(patience)) << "a wake-up was lost";
            }
        }
    });
    std::mt19937 random(1);
    for (uint32_t i = 0; i < count; ++i) {
        // Mostly small, which fills the slots; now and then large, which fills the window.
        vmcg_request request{.context = i,
                             .bytes = static_cast<uint32_t>(random() % (i % 50 == 0 ? 700'000 : 500))};
        ASSERT_EQ(vmcg_queue_reserve(&front, request.bytes, &request.offset), 0);
        std::memset(front.window + request.offset, static_cast<uint8_t>(i), request.bytes);
        vmcg_queue_post(&front, &request, request.offset, request.bytes);
        if (random() % 300 == 0) {
            ASSERT_EQ(vmcg_queue_finish(&front, nullptr), 0);
        }
    }
    consumer.join();
    EXPECT_EQ(received, count);
}

TEST_F(Ring, ARequestIsCopiedBeforeItIsUsed) {
    const Queue queue = back();
    ASSERT_EQ(send(7), 0);
    const auto request = queue.copy_untrusted_request();
    ring().requests[VMCG_FIRST_INDEX % VMCG_RING_SLOTS].context = 8;
    EXPECT_EQ(request.value().context, 7U);
}

TEST_F(Ring, ImpossibleIndicesAndRangesAreRefused) {
    const Queue queue = back();
    ring().produced.value = VMCG_FIRST_INDEX + VMCG_RING_SLOTS;
    EXPECT_NO_THROW(queue.copy_untrusted_request());
    for (const uint32_t produced : {VMCG_FIRST_INDEX + VMCG_RING_SLOTS + 1, VMCG_FIRST_INDEX - 1}) {
        ring().produced.value = produced;
        EXPECT_THROW(queue.copy_untrusted_request(), ChannelError);
    }
    EXPECT_EQ(queue.untrusted_window(VMCG_WINDOW_MIN_BYTES - 4, 4).size(), 4U);
    EXPECT_THROW(queue.untrusted_window(VMCG_WINDOW_MIN_BYTES - 4, 5), ChannelError);
    EXPECT_THROW(queue.untrusted_window(8, UINT32_MAX - 4), ChannelError);
}

TEST_F(Ring, ARefusedGetShowsNothingOfTheWindow) {
    memory->window.fill(0xaa);
    const std::jthread backend([this](const std::stop_token& stop) {
        Queue queue = back();
        while (!stop.stop_requested()) {
            if (queue.copy_untrusted_request() && queue.complete({VMCG_STATUS_INVALID, 0})) {
                notification.release();
            }
            std::this_thread::yield();
        }
    });
    std::vector<uint8_t> received(VMCG_WINDOW_MIN_BYTES);
    vmcg_compute_call call{.op = VMCG_COMPUTE_GET,
                           .receive = reinterpret_cast<uintptr_t>(received.data()),
                           .receive_bytes = VMCG_WINDOW_MIN_BYTES};
    EXPECT_EQ(vmcg_compute_serve(&front, 1, &call), -EINVAL);
    EXPECT_EQ(std::ranges::count(received, 0xaa), 0);
}

TEST_F(Ring, TheFrontendGivesUpOnAnImpossibleBackend) {
    ring().executed.value = VMCG_FIRST_INDEX + 5;
    EXPECT_EQ(send(), -ENODEV);
}

}  // namespace
}  // namespace vmcg
