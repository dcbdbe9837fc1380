// An ordinary OpenCL program's surroundings. The platform's name must contain $VMCG_TEST_PLATFORM, or VMCG.
#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <gtest/gtest.h>

#include <CL/opencl.hpp>
#include <numeric>

namespace vmcg::test {

using Words = std::vector<cl_uint>;

inline Words ramp(size_t count, cl_uint first = 1) {
    Words words(count);
    std::iota(words.begin(), words.end(), first);
    return words;
}

inline size_t bytes_of(const Words& words) {
    return words.size() * sizeof(cl_uint);
}

// What the `affine` kernel does.
inline Words affine(Words words, cl_uint factor, cl_uint addend) {
    for (cl_uint& word : words) {
        word = word * factor + addend;
    }
    return words;
}

cl_int error_of(const auto& action) {
    try {
        action();
        return CL_SUCCESS;
    } catch (const cl::Error& error) {
        return error.err();
    }
}
#define EXPECT_CL_ERROR(code, ...) EXPECT_EQ(error_of([&] { __VA_ARGS__; }), code)

struct Rig {
    Rig() {
        const char* wanted = std::getenv("VMCG_TEST_PLATFORM");
        const std::string name =
            cl::Platform(device.getInfo<CL_DEVICE_PLATFORM>()).getInfo<CL_PLATFORM_NAME>();
        if (name.find(wanted != nullptr ? wanted : "VMCG") == std::string::npos) {
            throw std::runtime_error("the platform is " + name);
        }
    }

    cl::Buffer buffer_of(Words words) const {
        return {context, CL_MEM_COPY_HOST_PTR, bytes_of(words), words.data()};
    }

    Words read(const cl::Buffer& buffer) const {
        Words words(buffer.getInfo<CL_MEM_SIZE>() / sizeof(cl_uint));
        queue.enqueueReadBuffer(buffer, CL_TRUE, 0, bytes_of(words), words.data());
        return words;
    }

    cl::Program built(const std::string& source, const std::string& options = "") const {
        cl::Program program(context, source);
        program.build(options.c_str());
        return program;
    }

    cl::Kernel affine_kernel() const {
        return {built("kernel void affine(global uint* words, uint factor, uint addend) {"
                      "    words[get_global_id(0)] = words[get_global_id(0)] * factor + addend;"
                      "}"),
                "affine"};
    }

    // Groups of one size, since PoCL compiles a kernel for each.
    static cl::Event launch(const cl::CommandQueue& on, cl::Kernel& kernel, const cl::Buffer& buffer,
                            cl_uint factor, cl_uint addend, const std::vector<cl::Event>& after = {}) {
        kernel.setArg(0, buffer);
        kernel.setArg(1, factor);
        kernel.setArg(2, addend);
        cl::Event event;
        on.enqueueNDRangeKernel(kernel, cl::NullRange, buffer.getInfo<CL_MEM_SIZE>() / sizeof(cl_uint), 1,
                                &after, &event);
        return event;
    }

    cl::Context context{CL_DEVICE_TYPE_DEFAULT};
    cl::Device device = context.getInfo<CL_CONTEXT_DEVICES>().front();
    cl::CommandQueue queue{context, device};
};

class OnDevice : public testing::Test, public Rig {};

}  // namespace vmcg::test
