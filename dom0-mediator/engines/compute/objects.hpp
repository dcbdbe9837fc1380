// A client's objects. Each keeps the message that made it, and those that it was made from, which with
// the bytes of memory is all that it takes to make it again on another device.
#pragma once

#include <chrono>
#include <unordered_map>

#include "dom0-mediator/engines/compute/host.hpp"

namespace vmcg::compute {

struct Memory {
    Memory(Host& owner, cl_context context, const CreateMemory& message, std::shared_ptr<Memory> under);
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;
    ~Memory();

    Host& host;
    CreateMemory recipe;
    std::shared_ptr<Memory> parent;
    Shape shape;
    Owned<cl_mem, clReleaseMemObject> handle;
};

struct Sampler {
    CreateSampler recipe;
    Owned<cl_sampler, clReleaseSampler> handle;
};

struct Kernel {
    Owned<cl_kernel, clReleaseKernel> handle;
    // Of recent launches. With no items, it has yet to run.
    std::chrono::nanoseconds cost{0};
    uint64_t items = 0;
};

struct Program {
    // Slow. Follows the recipe, and returns the status. `built` has the log either way.
    cl_int build(const Host& host, cl_context context);
    // Slow.
    Bytes binary() const;

    Build recipe;
    std::vector<std::shared_ptr<Program>> inputs;
    Built built{};
    bool prints = false;
    Owned<cl_program, clReleaseProgram> handle;
    std::vector<Kernel> kernels;  // as in `built`
};

class Objects {
public:
    void check_room_for(Id id) const {
        require(id != 0 && !objects_.contains(id), CL_INVALID_VALUE);
        require(objects_.size() < max_objects, CL_OUT_OF_RESOURCES);
    }
    template <typename T>
    void add(Id id, std::shared_ptr<T> object) {
        check_room_for(id);
        objects_.emplace(id, std::move(object));
    }
    void release(Id id) { objects_.erase(id); }

    template <typename T>
    const std::shared_ptr<T>& find(uint64_t id, cl_int otherwise) const {
        const auto found = id <= UINT32_MAX ? objects_.find(id) : objects_.end();
        require(found != objects_.end() && std::holds_alternative<std::shared_ptr<T>>(found->second),
                otherwise);
        return std::get<std::shared_ptr<T>>(found->second);
    }

private:
    std::unordered_map<
        Id, std::variant<std::shared_ptr<Memory>, std::shared_ptr<Sampler>, std::shared_ptr<Program>>>
        objects_;
};

}  // namespace vmcg::compute
