// Buffers, and the commands that work on them alone.
#include "guest-frontend/opencl/entry.hpp"

namespace vmcg::opencl {
namespace {

std::shared_ptr<Memory> new_buffer(Context& context, cl_mem_flags flags, size_t size) {
    auto buffer = std::make_shared<Memory>(context);
    buffer->flags = flags;
    buffer->recipe = {.type = CL_MEM_OBJECT_BUFFER, .extent = {size, 1, 1}};
    buffer->shape = context.session.limits().shape_of(buffer->recipe);
    return buffer;
}

std::shared_ptr<Memory> create_buffer(Context& context, cl_mem_flags flags, size_t size, void* host) {
    auto buffer = new_buffer(context, memory_flags(flags, nullptr), size);
    realise(*buffer, host, size, size);
    return buffer;
}

std::shared_ptr<Memory> create_buffer_from_list(Context& context, const cl_mem_properties* properties,
                                                cl_mem_flags flags, size_t size, void* host) {
    auto list = memory_properties(properties);
    auto buffer = create_buffer(context, flags, size, host);
    buffer->properties = std::move(list);
    return buffer;
}

std::shared_ptr<Memory> create_sub_buffer(Memory& parent, cl_mem_flags flags, cl_buffer_create_type type,
                                          const void* info) {
    require(!parent.shape.image && !parent.parent, CL_INVALID_MEM_OBJECT);
    require(type == CL_BUFFER_CREATE_TYPE_REGION && info != nullptr, CL_INVALID_VALUE);
    const auto [offset, size] = *static_cast<const cl_buffer_region*>(info);
    require(multiply_add(1, offset, size) <= parent.shape.bytes(), CL_INVALID_VALUE);
    auto buffer = new_buffer(*parent.context, memory_flags(flags, &parent), size);
    buffer->parent = parent.shared_from_this();
    buffer->recipe.offset = offset;
    realise(*buffer, nullptr, 0, 0);
    return buffer;
}

Bytes memory_info(Memory& memory, cl_mem_info name) {
    switch (name) {
        case CL_MEM_TYPE:
            return value(memory.recipe.type);
        case CL_MEM_FLAGS:
            return value(memory.flags);
        case CL_MEM_SIZE:
            return value(memory.whole.slice_pitch * memory.whole.size[2]);
        case CL_MEM_HOST_PTR:
            return value((memory.flags & CL_MEM_USE_HOST_PTR) != 0 ? memory.mirror({}, {}).data : nullptr);
        case CL_MEM_MAP_COUNT:
            return value<cl_uint>(memory.maps.size());
        case CL_MEM_REFERENCE_COUNT:
            return value(memory.references());
        case CL_MEM_CONTEXT:
            return value(memory.context->handle());
        case CL_MEM_ASSOCIATED_MEMOBJECT:
            return value(memory.parent ? memory.parent->handle() : nullptr);
        case CL_MEM_OFFSET:
            return value(memory.recipe.offset);
        case CL_MEM_USES_SVM_POINTER:
            return value<cl_bool>(CL_FALSE);
        case CL_MEM_PROPERTIES:
            return values(memory.properties);
        default:
            throw Refused{CL_INVALID_VALUE};
    }
}

void on_memory_end(Memory& memory, void (*function)(cl_mem, void*), void* data) {
    require(function != nullptr, CL_INVALID_VALUE);
    memory.farewells.add(memory.context->session, call_back(function, memory.handle(), data));
    memory.context->session.flush();
}

// A rectangle as the program gives it, with pitches of 0 filled in and its corner as one offset.
Place rectangle(Id id, const size_t* origin, const Size3& region, size_t row_pitch, size_t slice_pitch) {
    const Size3 corner = size3(origin);
    require(volume(region) != 0, CL_INVALID_VALUE);
    const uint64_t row = row_pitch != 0 ? row_pitch : region[0];
    const uint64_t slice = slice_pitch != 0 ? slice_pitch : multiply_add(row, region[1]);
    require(row >= region[0] && slice >= multiply_add(row, region[1]) && slice % row == 0, CL_INVALID_VALUE);
    return {id, {multiply_add(corner[2], slice, multiply_add(corner[1], row, corner[0])), 0, 0}, row, slice};
}

// The address is const for a write to the device.
template <typename Address>
Work move_rectangle(CommandQueue& queue, Memory& buffer, cl_bool blocking, const size_t* buffer_origin,
                    const size_t* host_origin, const size_t* given_region, size_t row_pitch,
                    size_t slice_pitch, size_t host_row_pitch, size_t host_slice_pitch, Address* address) {
    constexpr bool writes = std::is_const_v<Address>;
    buffer.check_use(queue, false);
    require(address != nullptr, CL_INVALID_VALUE);
    const Size3 region = size3(given_region);
    const Place place = rectangle(buffer.remote.id(), buffer_origin, region, row_pitch, slice_pitch);
    const Place host = rectangle(0, host_origin, region, host_row_pitch, host_slice_pitch);
    const HostBox box{static_cast<char*>(const_cast<void*>(address)) + host.origin[0], region, host.row_pitch,
                      host.slice_pitch};
    return transfer(writes ? CL_COMMAND_WRITE_BUFFER_RECT : CL_COMMAND_READ_BUFFER_RECT, buffer, writes,
                    place, region, box, blocking);
}

template <typename Address>
Work move_run(CommandQueue& queue, Memory& buffer, cl_bool blocking, size_t offset, size_t size,
              Address* address) {
    const Size3 origin{offset};
    const Size3 corner{};
    const Size3 region{size, 1, 1};
    Work work = move_rectangle(queue, buffer, blocking, origin.data(), corner.data(), region.data(), 0, 0, 0,
                               0, address);
    work.type = std::is_const_v<Address> ? CL_COMMAND_WRITE_BUFFER : CL_COMMAND_READ_BUFFER;
    return work;
}

// Walks both lists of rows, which rise, side by side.
bool overlap(const Memory& source, const Memory& target, const Copy& copy) {
    const auto root = [](const Memory& memory) { return memory.parent ? memory.parent.get() : &memory; };
    const auto start = [&](const Memory& memory, const Place& place, uint64_t row) {
        return memory.recipe.offset + place.origin[0] + row / copy.region[1] * place.slice_pitch +
               row % copy.region[1] * place.row_pitch;
    };
    const uint64_t rows = root(source) == root(target) ? copy.region[1] * copy.region[2] : 0;
    for (uint64_t from = 0, to = 0; from < rows && to < rows;) {
        const uint64_t read = start(source, copy.from, from);
        const uint64_t written = start(target, copy.to, to);
        if (std::max(read, written) - std::min(read, written) < copy.region[0]) {
            return true;
        }
        ++(read < written ? from : to);
    }
    return false;
}

Work copy_rectangle(CommandQueue& queue, Memory& source, Memory& target, const size_t* source_origin,
                    const size_t* target_origin, const size_t* given_region, size_t source_row_pitch,
                    size_t source_slice_pitch, size_t target_row_pitch, size_t target_slice_pitch) {
    source.check_use(queue, false);
    target.check_use(queue, false);
    const Size3 region = size3(given_region);
    const Copy copy{
        rectangle(source.remote.id(), source_origin, region, source_row_pitch, source_slice_pitch),
        rectangle(target.remote.id(), target_origin, region, target_row_pitch, target_slice_pitch), region};
    check_box(source.shape, copy.from, region);
    check_box(target.shape, copy.to, region);
    require(&source != &target || copy.from.row_pitch == copy.to.row_pitch ||
                copy.from.slice_pitch == copy.to.slice_pitch,
            CL_INVALID_VALUE);
    require(!overlap(source, target, copy), CL_MEM_COPY_OVERLAP);
    return {
        CL_COMMAND_COPY_BUFFER_RECT, copy, {}, false, {source.shared_from_this(), target.shared_from_this()}};
}

Work copy_run(CommandQueue& queue, Memory& source, Memory& target, size_t source_offset, size_t target_offset,
              size_t size) {
    const Size3 from{source_offset};
    const Size3 to{target_offset};
    const Size3 region{size, 1, 1};
    Work work = copy_rectangle(queue, source, target, from.data(), to.data(), region.data(), 0, 0, 0, 0);
    work.type = CL_COMMAND_COPY_BUFFER;
    return work;
}

Work fill_buffer(CommandQueue& queue, Memory& buffer, const void* pattern, size_t pattern_size, size_t offset,
                 size_t size) {
    buffer.check_use(queue, false);
    require(pattern != nullptr && multiply_add(1, offset, size) <= buffer.shape.bytes(), CL_INVALID_VALUE);
    check_pattern(pattern_size, offset, size);
    const Size3 region{size, 1, 1};
    const Fill fill{packed_at(buffer.remote.id(), offset, region), region,
                    Bytes(static_cast<const char*>(pattern), pattern_size)};
    return {
        CL_COMMAND_FILL_BUFFER, size != 0 ? Command(fill) : Marker{}, {}, false, {buffer.shared_from_this()}};
}

// With one device there is nowhere to move to.
Work migrate(CommandQueue& queue, cl_uint count, const cl_mem* memories, cl_mem_migration_flags flags) {
    constexpr cl_mem_migration_flags known =
        CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
    require(count != 0 && memories != nullptr && (flags & ~known) == 0, CL_INVALID_VALUE);
    for (cl_uint index = 0; index < count; ++index) {
        require(Memory::from(memories[index]).context == queue.context, CL_INVALID_CONTEXT);
    }
    return {CL_COMMAND_MIGRATE_MEM_OBJECTS};
}

}  // namespace

void add_buffer_entries(cl_icd_dispatch& table) {
    table.clCreateBuffer = Entry<create_buffer>::creator;
    table.clCreateBufferWithProperties = Entry<create_buffer_from_list>::creator;
    table.clCreateSubBuffer = Entry<create_sub_buffer>::creator;
    table.clRetainMemObject = Entry<Memory::retain>::plain;
    table.clReleaseMemObject = Entry<Memory::release>::plain;
    table.clGetMemObjectInfo = Entry<memory_info>::query;
    table.clSetMemObjectDestructorCallback = Entry<on_memory_end>::plain;

    table.clEnqueueReadBuffer = Entry<move_run<void>>::command;
    table.clEnqueueWriteBuffer = Entry<move_run<const void>>::command;
    table.clEnqueueReadBufferRect = Entry<move_rectangle<void>>::command;
    table.clEnqueueWriteBufferRect = Entry<move_rectangle<const void>>::command;
    table.clEnqueueCopyBuffer = Entry<copy_run>::command;
    table.clEnqueueCopyBufferRect = Entry<copy_rectangle>::command;
    table.clEnqueueFillBuffer = Entry<fill_buffer>::command;
    table.clEnqueueMigrateMemObjects = Entry<migrate>::command;
}

}  // namespace vmcg::opencl
