// No memory is shared with the device. A map reads into the guest's copy, and an unmap writes that back.
#include <algorithm>

#include "guest-frontend/opencl/entry.hpp"

namespace vmcg::opencl {
namespace {

Work map(cl_command_type type, Memory& memory, cl_bool blocking, cl_map_flags flags, const Place& place,
         const Size3& region) {
    const bool discards = flags == CL_MAP_WRITE_INVALIDATE_REGION;
    require(discards || (flags & ~cl_map_flags{CL_MAP_READ | CL_MAP_WRITE}) == 0, CL_INVALID_VALUE);
    check_box(memory.shape, place, region);
    if ((flags & CL_MAP_READ) != 0) {
        memory.check_host_access(false);
    }
    if ((flags & ~cl_map_flags{CL_MAP_READ}) != 0) {
        memory.check_host_access(true);
    }
    const HostBox host = memory.mirror(place.origin, region);
    memory.maps.push_back({host, place, region, flags != CL_MAP_READ});
    return {type,
            discards ? Command(Marker{}) : Read{place, region},
            host,
            blocking != CL_FALSE,
            {memory.shared_from_this()}};
}

Work map_buffer(CommandQueue& queue, Memory& buffer, cl_bool blocking, cl_map_flags flags, size_t offset,
                size_t size) {
    buffer.check_use(queue, false);
    const Size3 region{size, 1, 1};
    return map(CL_COMMAND_MAP_BUFFER, buffer, blocking, flags, packed_at(buffer.remote.id(), offset, region),
               region);
}

Work map_image(CommandQueue& queue, Memory& image, cl_bool blocking, cl_map_flags flags, const size_t* origin,
               const size_t* region, size_t* row_pitch, size_t* slice_pitch) {
    image.check_use(queue, true);
    require(row_pitch != nullptr && (slice_pitch != nullptr || image.slice_pitch() == 0), CL_INVALID_VALUE);
    Work work =
        map(CL_COMMAND_MAP_IMAGE, image, blocking, flags, {image.remote.id(), size3(origin)}, size3(region));
    *row_pitch = image.whole.row_pitch;
    if (slice_pitch != nullptr) {
        *slice_pitch = image.slice_pitch();
    }
    return work;
}

Work unmap(CommandQueue& queue, Memory& memory, void* address) {
    memory.check_use(queue, memory.shape.image);
    const auto found =
        std::ranges::find_if(memory.maps, [&](const Memory::Map& each) { return each.host.data == address; });
    require(found != memory.maps.end(), CL_INVALID_VALUE);
    const Memory::Map ended = *found;
    memory.maps.erase(found);
    return {CL_COMMAND_UNMAP_MEM_OBJECT,
            ended.writes ? Command(Write{ended.place, ended.region}) : Marker{},
            ended.host,
            false,
            {memory.shared_from_this()}};
}

}  // namespace

void add_map_entries(cl_icd_dispatch& table) {
    table.clEnqueueMapBuffer = Entry<map_buffer>::mapper;
    table.clEnqueueMapImage = Entry<map_image>::mapper;
    table.clEnqueueUnmapMemObject = Entry<unmap>::command;
}

}  // namespace vmcg::opencl
