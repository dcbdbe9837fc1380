#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_CL_1_2_DEFAULT_BUILD
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <memory>
#include <string>

namespace vmcg::clload {

class Workload {
public:
    virtual ~Workload() = default;
    // Returns when one more piece of work has finished. Others may be in flight.
    virtual void step() = 0;
    // Waits for all work, and throws unless the results are those that this program computes itself.
    virtual void verify() = 0;
};

// `size` is what --help says for each.
std::unique_ptr<Workload> make_workload(const std::string& name, const cl::CommandQueue& queue,
                                        unsigned size);

}  // namespace vmcg::clload
