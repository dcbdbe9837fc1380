// `Scenario` holds for any OpenCL, and is also run on the host's own.
#include <sys/wait.h>

#include <future>

#include "tests/opencl/rig.hpp"

namespace vmcg::test {
namespace {

using Scenario = OnDevice;
using Fork = OnDevice;

bool holds_in_child(const auto& condition) {
    const pid_t child = fork();
    if (child == 0) {
        bool held = false;
        const cl_int error = error_of([&] { held = condition(); });
        _exit(held && error == CL_SUCCESS ? 0 : 1);
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

TEST_F(Scenario, AKernelComputesWhatTheProgramWould) {
    cl::Kernel kernel = affine_kernel();
    const cl::Buffer buffer = buffer_of(ramp(20000));
    launch(queue, kernel, buffer, 2654435761U, 12345);
    EXPECT_TRUE(read(buffer) == affine(ramp(20000), 2654435761U, 12345));
}

TEST_F(Scenario, ThreadsShareOneContext) {
    const auto program = affine_kernel().getInfo<CL_KERNEL_PROGRAM>();
    const auto work = [&](cl_uint number) {
        // Half of them share a queue too, and half move more than a command carries.
        const cl::CommandQueue own = number % 2 == 0 ? queue : cl::CommandQueue(context, device);
        cl::Kernel kernel(program, "affine");
        Words words = ramp(number < 3 ? 64 : 20000, number);
        Words expected = words;
        for (cl_uint round = 0; round < 20; ++round) {
            const cl::Buffer buffer = buffer_of(words);
            launch(own, kernel, buffer, 3 + 2 * number, round);
            own.enqueueReadBuffer(buffer, CL_TRUE, 0, bytes_of(words), words.data());
            expected = affine(expected, 3 + 2 * number, round);
        }
        return words == expected;
    };
    std::array<std::future<bool>, 6> threads;
    for (cl_uint number = 0; number < threads.size(); ++number) {
        threads[number] = std::async(std::launch::async, work, number);
    }
    for (auto& thread : threads) {
        EXPECT_TRUE(thread.get());
    }
}

TEST_F(Scenario, AParentGoesOnAfterAFork) {
    cl::Kernel kernel = affine_kernel();
    const cl::Buffer buffer = buffer_of(ramp(64));
    launch(queue, kernel, buffer, 3, 1).wait();
    launch(queue, kernel, buffer, 5, 2);
    const std::string name = device.getInfo<CL_DEVICE_NAME>();
    EXPECT_TRUE(holds_in_child([&] { return device.getInfo<CL_DEVICE_NAME>() == name; }));
    launch(queue, kernel, buffer, 7, 3);
    EXPECT_EQ(read(buffer), affine(affine(affine(ramp(64), 3, 1), 5, 2), 7, 3));
}

// Another thread is asleep in the driver at the fork.
TEST_F(Fork, AChildGetsErrorsFromOldContextsAndWorksInANewOne) {
    const cl::Buffer buffer = buffer_of(ramp(64));
    cl::UserEvent gate(context);
    auto sleeper = std::async(std::launch::async, [&] { gate.wait(); });
    ASSERT_EQ(read(buffer), ramp(64));
    EXPECT_TRUE(holds_in_child([&] {
        const Rig own;
        return error_of([&] { read(buffer); }) == CL_OUT_OF_RESOURCES &&
               own.read(own.buffer_of(ramp(50000, 7))) == ramp(50000, 7);
    }));
    gate.setStatus(CL_COMPLETE);
    sleeper.get();
    EXPECT_EQ(read(buffer), ramp(64));
}

}  // namespace
}  // namespace vmcg::test
