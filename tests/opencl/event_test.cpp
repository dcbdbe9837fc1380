#include <algorithm>
#include <future>
#include <thread>

#include "tests/opencl/rig.hpp"

namespace vmcg::test {
namespace {

using namespace std::chrono_literals;
using Events = OnDevice;
using List = std::vector<cl::Event>;

// Only a failure waits this long.
constexpr auto patience = 120s;

cl_int status_of(const cl::Event& event) {
    return event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>();
}

cl::Event fill(const cl::CommandQueue& queue, const cl::Buffer& buffer, cl_uint word,
               const List& after = {}) {
    cl::Event event;
    queue.enqueueFillBuffer(buffer, word, 0, sizeof(word), &after, &event);
    return event;
}

std::future<cl_int> end_of(cl::Event event) {
    auto promise = std::make_unique<std::promise<cl_int>>();
    auto future = promise->get_future();
    event.setCallback(
        CL_COMPLETE,
        [](cl_event, cl_int status, void* data) {
            std::unique_ptr<std::promise<cl_int>>(static_cast<std::promise<cl_int>*>(data))
                ->set_value(status);
        },
        promise.release());
    return future;
}

TEST_F(Events, AUserEventHoldsItsQueueAndNoOther) {
    const cl::Buffer buffer = buffer_of({0});
    const cl::CommandQueue held(context, device);
    cl::UserEvent gate(context);
    fill(held, buffer, 1, {gate});
    const cl::Event behind = fill(held, buffer, 2);
    held.flush();
    EXPECT_EQ(read(buffer), Words{0});
    EXPECT_GT(status_of(behind), CL_RUNNING);
    gate.setStatus(CL_COMPLETE);
    behind.wait();
    EXPECT_EQ(read(buffer), Words{2});
}

TEST_F(Events, AnOutOfOrderQueuePassesAHeldCommandButNotABarrier) {
    const cl::Buffer buffer = buffer_of({0});
    const cl::CommandQueue loose(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl::UserEvent gate(context);
    fill(loose, buffer, 1, {gate});
    fill(loose, buffer, 2).wait();
    loose.enqueueBarrierWithWaitList();
    fill(loose, buffer, 3);
    loose.flush();
    EXPECT_EQ(read(buffer), Words{2});
    gate.setStatus(CL_COMPLETE);
    loose.finish();
    EXPECT_EQ(read(buffer), Words{3});
}

TEST_F(Events, AHeldWriteTakesTheBytesThatAreThereWhenItIsLetGo) {
    const cl::Buffer buffer = buffer_of({0});
    cl::UserEvent gate(context);
    const List after{gate};
    cl_uint word = 1;
    queue.enqueueWriteBuffer(buffer, CL_FALSE, 0, sizeof(word), &word, &after);
    word = 2;
    gate.setStatus(CL_COMPLETE);
    EXPECT_EQ(read(buffer), Words{2});
}

TEST_F(Events, AFailedUserEventFailsWhatWaitsForIt) {
    const cl::Buffer buffer = buffer_of({0});
    cl::UserEvent gate(context);
    const cl::Event first = fill(queue, buffer, 1, {gate});
    const cl::Event second = fill(queue, buffer, 2, {first});
    auto end = end_of(second);
    gate.setStatus(-1);
    EXPECT_CL_ERROR(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, second.wait());
    EXPECT_LT(status_of(first), 0);
    EXPECT_LT(end.get(), 0);
    EXPECT_EQ(read(buffer), Words{0});
    EXPECT_CL_ERROR(CL_INVALID_OPERATION, gate.setStatus(CL_COMPLETE));
}

TEST_F(Events, AnotherThreadsUserEventEndsAWait) {
    for (int round = 0; round < 50; ++round) {
        cl::UserEvent gate(context);
        auto waiter = std::async(std::launch::async, [&] { return gate.wait(); });
        std::this_thread::sleep_for(round * 20us);
        gate.setStatus(CL_COMPLETE);
        ASSERT_EQ(waiter.wait_for(patience), std::future_status::ready);
    }
}

TEST_F(Events, ACallbackComesWithItsDataAndWithNobodyWaiting) {
    for (const size_t count : {4, 300000}) {
        Words words(count);
        cl::Event event;
        queue.enqueueReadBuffer(buffer_of(ramp(count)), CL_FALSE, 0, bytes_of(words), words.data(), nullptr,
                                &event);
        auto end = end_of(event);
        queue.flush();
        ASSERT_EQ(end.wait_for(patience), std::future_status::ready);
        EXPECT_EQ(end.get(), CL_COMPLETE);
        EXPECT_TRUE(words == ramp(count));
    }
}

TEST_F(Events, ACallbackMayLetOtherCommandsGo) {
    const cl::Buffer buffer = buffer_of({0});
    const cl::UserEvent gate(context);
    cl::Event first = fill(queue, buffer, 1);
    fill(queue, buffer, 2, {gate});
    first.setCallback(
        CL_COMPLETE,
        [](cl_event, cl_int, void* event) { clSetUserEventStatus(static_cast<cl_event>(event), 0); }, gate());
    EXPECT_EQ(read(buffer), Words{2});
}

TEST_F(Events, PollingAloneSeesTheEnd) {
    const cl::Event event = fill(queue, buffer_of({0}), 1);
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (status_of(event) != CL_COMPLETE) {
        ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    }
}

TEST_F(Events, MoreCommandsThanTheWorkerTakesAtOnceKeepTheirOrder) {
    constexpr size_t count = 2500;
    const cl::Buffer buffer = buffer_of(ramp(count + 1));
    cl::UserEvent gate(context);
    const List after{gate};
    queue.enqueueMarkerWithWaitList(&after);
    for (size_t index = 0; index < count; ++index) {
        queue.enqueueCopyBuffer(buffer, buffer, index * 4, index * 4 + 4, 4);
    }
    gate.setStatus(CL_COMPLETE);
    EXPECT_TRUE(read(buffer) == Words(count + 1, 1));
}

TEST_F(Events, ProfilingTimesRise) {
    const cl::CommandQueue timed(context, device, CL_QUEUE_PROFILING_ENABLE);
    const cl::Buffer buffer(context, 0, 1 << 20);
    Words words(1 << 18);
    List events{fill(timed, buffer, 1), {}};
    timed.enqueueReadBuffer(buffer, CL_TRUE, 0, bytes_of(words), words.data(), nullptr, &events[1]);
    cl_ulong previous_end = 0;
    for (const cl::Event& event : events) {
        const std::array times{event.getProfilingInfo<CL_PROFILING_COMMAND_QUEUED>(),
                               event.getProfilingInfo<CL_PROFILING_COMMAND_SUBMIT>(),
                               event.getProfilingInfo<CL_PROFILING_COMMAND_START>(),
                               event.getProfilingInfo<CL_PROFILING_COMMAND_END>()};
        EXPECT_TRUE(times[0] > 0 && std::ranges::is_sorted(times) && times[0] < times[3]);
        EXPECT_GE(times[2], std::exchange(previous_end, times[3]));
    }
    const cl::Event untimed = fill(queue, buffer, 1);
    untimed.wait();
    EXPECT_CL_ERROR(CL_PROFILING_INFO_NOT_AVAILABLE, untimed.getProfilingInfo<CL_PROFILING_COMMAND_END>());
}

TEST_F(Events, ABufferEndsAfterItsLastCommand) {
    std::promise<void> ended;
    auto end = ended.get_future();
    cl::UserEvent gate(context);
    {
        cl::Buffer buffer = buffer_of({0});
        buffer.setDestructorCallback(
            [](cl_mem, void* data) { static_cast<std::promise<void>*>(data)->set_value(); }, &ended);
        fill(queue, buffer, 1, {gate});
    }
    EXPECT_EQ(end.wait_for(0s), std::future_status::timeout);
    gate.setStatus(CL_COMPLETE);
    EXPECT_EQ(end.wait_for(patience), std::future_status::ready);
}

}  // namespace
}  // namespace vmcg::test
