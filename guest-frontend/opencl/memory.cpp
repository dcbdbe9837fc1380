// What buffers and images have in common.
#include <sys/mman.h>

#include <bit>

#include "guest-frontend/opencl/objects.hpp"

namespace vmcg::opencl {
namespace {

constexpr cl_mem_flags kernel_access = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
constexpr cl_mem_flags host_access = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
constexpr cl_mem_flags host_memory = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

// The program may reuse its memory once we return. So few bytes are copied, and many are waited for.
void fill_from(Memory& memory, const HostBox& host) {
    const Size3& region = memory.shape.extent;
    const Id id = memory.remote.id();
    Write write{memory.shape.image ? Place{id} : packed_at(id, 0, region), region};
    Session& session = memory.context->session;
    if (host.bytes() <= max_inline_bytes) {
        write.data = host.pack();
        session.submit({std::move(write), {}, [kept = memory.shared_from_this()](const Done&) {}});
        session.flush_if_due();
        return;
    }
    const auto status = std::make_shared<std::optional<cl_int>>();
    session.submit({std::move(write), host, [status](const Done& done) { *status = done.status; }});
    session.wait([&] { return status->has_value(); });
    check(status->value_or(lost_status));
}

}  // namespace

cl_mem_flags memory_flags(cl_mem_flags flags, const Memory* parent) {
    require((flags & ~(kernel_access | host_access | host_memory)) == 0 &&
                std::popcount(flags & kernel_access) <= 1 && std::popcount(flags & host_access) <= 1 &&
                ((flags & CL_MEM_USE_HOST_PTR) == 0 || (flags & host_memory) == CL_MEM_USE_HOST_PTR),
            CL_INVALID_VALUE);
    if (parent == nullptr) {
        return flags;
    }
    require((flags & host_memory) == 0, CL_INVALID_VALUE);
    for (const cl_mem_flags group : {kernel_access, host_access, host_memory}) {
        const cl_mem_flags own = flags & group;
        const cl_mem_flags inherited = parent->flags & group;
        require(own == 0 || own == inherited || inherited == 0 || inherited == CL_MEM_READ_WRITE ||
                    own == CL_MEM_HOST_NO_ACCESS,
                CL_INVALID_VALUE);
        flags |= own == 0 ? inherited : 0;
    }
    return flags;
}

std::vector<cl_mem_properties> memory_properties(const cl_mem_properties* properties) {
    require(properties == nullptr || *properties == 0, CL_INVALID_PROPERTY);
    return std::vector<cl_mem_properties>(properties != nullptr ? 1 : 0);
}

void realise(Memory& memory, void* host, uint64_t row_pitch, uint64_t slice_pitch) {
    const bool takes_host =
        !memory.parent && (memory.flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)) != 0;
    require(takes_host == (host != nullptr), CL_INVALID_HOST_PTR);
    memory.recipe.id = memory.remote.id();
    memory.recipe.access =
        (memory.flags & kernel_access) != 0 ? memory.flags & kernel_access : CL_MEM_READ_WRITE;
    memory.recipe.parent = memory.parent ? memory.parent->remote.id() : 0;
    check(memory.context->session.call(memory.recipe).status);

    const auto [width, height, depth] = memory.shape.extent;
    const Size3 size{width * memory.shape.pixel_bytes, height, depth};
    const HostBox given{static_cast<char*>(host), size, row_pitch, slice_pitch};
    const bool mirrored = takes_host && (memory.flags & CL_MEM_USE_HOST_PTR) != 0;
    memory.whole = mirrored ? given : HostBox{nullptr, size, size[0], size[0] * size[1]};
    if (takes_host) {
        fill_from(memory, given);
    }
}

Work transfer(cl_command_type type, Memory& memory, bool writes, const Place& place, const Size3& region,
              const HostBox& host, cl_bool blocking) {
    check_box(memory.shape, place, region);
    multiply_add(1, reinterpret_cast<uintptr_t>(host.data), host.span());
    memory.check_host_access(writes);
    return {type,
            writes ? Command(Write{place, region}) : Read{place, region},
            host,
            blocking != CL_FALSE,
            {memory.shared_from_this()}};
}

void Memory::check_use(const CommandQueue& queue, bool image) const {
    require(shape.image == image, CL_INVALID_MEM_OBJECT);
    require(context == queue.context, CL_INVALID_CONTEXT);
}

void Memory::check_host_access(bool writes) const {
    require((flags & host_access) == 0 ||
                (flags & (writes ? CL_MEM_HOST_WRITE_ONLY : CL_MEM_HOST_READ_ONLY)) != 0,
            CL_INVALID_OPERATION);
}

uint64_t Memory::slice_pitch() const {
    const bool sliced = recipe.type == CL_MEM_OBJECT_IMAGE3D || recipe.type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
    return sliced ? whole.slice_pitch : recipe.type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? whole.row_pitch : 0;
}

HostBox Memory::mirror(const Size3& origin, const Size3& region) {
    if (whole.data == nullptr && parent) {
        whole.data = parent->mirror({recipe.offset, 0, 0}, {shape.bytes(), 1, 1}).data;
    } else if (whole.data == nullptr) {
        // Only the pages that are mapped take memory, and they stay for the next map.
        const size_t bytes = shape.bytes();
        void* pages =
            mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        require(pages != MAP_FAILED, CL_MAP_FAILURE);
        allocation = std::shared_ptr<void>(pages, [bytes](void* old) { munmap(old, bytes); });
        whole.data = static_cast<char*>(pages);
    }
    return {whole.data + origin[2] * whole.slice_pitch + origin[1] * whole.row_pitch +
                origin[0] * shape.pixel_bytes,
            {region[0] * shape.pixel_bytes, region[1], region[2]},
            whole.row_pitch,
            whole.slice_pitch};
}

}  // namespace vmcg::opencl
