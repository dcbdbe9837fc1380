// Images, and the commands that touch one.
#include <bit>

#include "guest-frontend/opencl/entry.hpp"

namespace vmcg::opencl {
namespace {

Size3 extent_of(const cl_image_desc& image) {
    switch (image.image_type) {
        case CL_MEM_OBJECT_IMAGE1D:
        case CL_MEM_OBJECT_IMAGE1D_BUFFER:
            return {image.image_width, 1, 1};
        case CL_MEM_OBJECT_IMAGE1D_ARRAY:
            return {image.image_width, image.image_array_size, 1};
        case CL_MEM_OBJECT_IMAGE2D:
            return {image.image_width, image.image_height, 1};
        case CL_MEM_OBJECT_IMAGE2D_ARRAY:
            return {image.image_width, image.image_height, image.image_array_size};
        case CL_MEM_OBJECT_IMAGE3D:
            return {image.image_width, image.image_height, image.image_depth};
        default:
            throw Refused{CL_INVALID_IMAGE_DESCRIPTOR};
    }
}

// The program's memory for a region of an image, with pitches of 0 filled in.
HostBox host_box(const Memory& image, const void* address, const Size3& region, uint64_t row_pitch,
                 uint64_t slice_pitch, cl_int invalid) {
    HostBox box{static_cast<char*>(const_cast<void*>(address)),
                {multiply_add(region[0], image.shape.pixel_bytes), region[1], region[2]}};
    box.row_pitch = row_pitch != 0 ? row_pitch : box.size[0];
    require(box.row_pitch >= box.size[0], invalid);
    if (image.recipe.type == CL_MEM_OBJECT_IMAGE1D_ARRAY && slice_pitch != 0) {
        require(slice_pitch >= box.row_pitch, invalid);
        box.row_pitch = slice_pitch;
    }
    box.slice_pitch = multiply_add(box.row_pitch, region[1]);
    if (slice_pitch != 0 &&
        (image.recipe.type == CL_MEM_OBJECT_IMAGE3D || image.recipe.type == CL_MEM_OBJECT_IMAGE2D_ARRAY)) {
        require(slice_pitch >= box.slice_pitch, invalid);
        box.slice_pitch = slice_pitch;
    }
    return box;
}

std::vector<cl_image_format> formats_for(const Context& context, cl_mem_flags flags,
                                         cl_mem_object_type type) {
    const cl_mem_flags access = std::bit_floor(
        flags & (CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY | CL_MEM_KERNEL_READ_AND_WRITE) ?: CL_MEM_READ_WRITE);
    for (const ImageFormats& known : context.session.device().images) {
        if (known.type == type && known.access == access) {
            std::vector<cl_image_format> formats(known.formats.size() / sizeof(cl_image_format));
            known.formats.copy(reinterpret_cast<char*>(formats.data()),
                               formats.size() * sizeof(cl_image_format));
            return formats;
        }
    }
    throw Refused{CL_INVALID_VALUE};
}

void list_formats(Context& context, cl_mem_flags flags, cl_mem_object_type type, cl_uint room,
                  cl_image_format* out, cl_uint* count) {
    require(out == nullptr || room != 0, CL_INVALID_VALUE);
    memory_flags(flags & ~cl_mem_flags{CL_MEM_KERNEL_READ_AND_WRITE}, nullptr);
    const std::vector<cl_image_format> formats = formats_for(context, flags, type);
    std::copy_n(formats.begin(), out != nullptr ? std::min<size_t>(room, formats.size()) : 0, out);
    if (count != nullptr) {
        *count = formats.size();
    }
}

std::shared_ptr<Memory> create_image(Context& context, cl_mem_flags flags, const cl_image_format* format,
                                     const cl_image_desc* description, void* host) {
    require(format != nullptr, CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
    require(
        description != nullptr && description->num_mip_levels == 0 && description->num_samples == 0 &&
            (description->image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER) == (description->buffer != nullptr) &&
            (host != nullptr || (description->image_row_pitch == 0 && description->image_slice_pitch == 0)),
        CL_INVALID_IMAGE_DESCRIPTOR);
    auto image = std::make_shared<Memory>(context);
    if (description->buffer != nullptr) {
        image->parent = Memory::from(description->buffer, CL_INVALID_IMAGE_DESCRIPTOR).shared_from_this();
        require(!image->parent->shape.image && image->parent->context == image->context,
                CL_INVALID_IMAGE_DESCRIPTOR);
    }
    image->flags = memory_flags(flags, image->parent.get());
    image->recipe = {.type = description->image_type,
                     .extent = extent_of(*description),
                     .channel_order = format->image_channel_order,
                     .channel_type = format->image_channel_data_type};
    image->shape = context.session.limits().shape_of(image->recipe);
    require(!image->parent || image->shape.bytes() <= image->parent->shape.bytes(), CL_INVALID_IMAGE_SIZE);
    const HostBox box = host_box(*image, host, image->shape.extent, description->image_row_pitch,
                                 description->image_slice_pitch, CL_INVALID_IMAGE_DESCRIPTOR);
    require(box.row_pitch % image->shape.pixel_bytes == 0, CL_INVALID_IMAGE_DESCRIPTOR);
    realise(*image, host, box.row_pitch, box.slice_pitch);
    return image;
}

std::shared_ptr<Memory> create_image_from_list(Context& context, const cl_mem_properties* properties,
                                               cl_mem_flags flags, const cl_image_format* format,
                                               const cl_image_desc* description, void* host) {
    auto list = memory_properties(properties);
    auto image = create_image(context, flags, format, description, host);
    image->properties = std::move(list);
    return image;
}

// OpenCL 1.1 has no descriptor to blame.
std::shared_ptr<Memory> create_old_image(Context& context, cl_mem_flags flags, const cl_image_format* format,
                                         const cl_image_desc& description, void* host) try {
    return create_image(context, flags, format, &description, host);
} catch (const Refused& refused) {
    throw Refused{refused.code == CL_INVALID_IMAGE_DESCRIPTOR ? CL_INVALID_IMAGE_SIZE : refused.code};
}

std::shared_ptr<Memory> create_2d(Context& context, cl_mem_flags flags, const cl_image_format* format,
                                  size_t width, size_t height, size_t row_pitch, void* host) {
    return create_old_image(context, flags, format, {CL_MEM_OBJECT_IMAGE2D, width, height, 0, 0, row_pitch},
                            host);
}

std::shared_ptr<Memory> create_3d(Context& context, cl_mem_flags flags, const cl_image_format* format,
                                  size_t width, size_t height, size_t depth, size_t row_pitch,
                                  size_t slice_pitch, void* host) {
    return create_old_image(context, flags, format,
                            {CL_MEM_OBJECT_IMAGE3D, width, height, depth, 0, row_pitch, slice_pitch}, host);
}

Bytes image_info(Memory& image, cl_image_info name) {
    require(image.shape.image, CL_INVALID_MEM_OBJECT);
    const auto is = [&](auto... types) { return ((image.recipe.type == cl_mem_object_type(types)) || ...); };
    const auto [width, height, depth] = image.shape.extent;
    switch (name) {
        case CL_IMAGE_FORMAT:
            return value(cl_image_format{image.recipe.channel_order, image.recipe.channel_type});
        case CL_IMAGE_ELEMENT_SIZE:
            return value(image.shape.pixel_bytes);
        case CL_IMAGE_ROW_PITCH:
            return value(image.whole.row_pitch);
        case CL_IMAGE_SLICE_PITCH:
            return value(image.slice_pitch());
        case CL_IMAGE_WIDTH:
            return value(width);
        case CL_IMAGE_HEIGHT:
            return value(
                is(CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE2D_ARRAY, CL_MEM_OBJECT_IMAGE3D) ? height : 0);
        case CL_IMAGE_DEPTH:
            return value(is(CL_MEM_OBJECT_IMAGE3D) ? depth : 0);
        case CL_IMAGE_ARRAY_SIZE:
            return value(is(CL_MEM_OBJECT_IMAGE1D_ARRAY)   ? height
                         : is(CL_MEM_OBJECT_IMAGE2D_ARRAY) ? depth
                                                           : 0);
        case CL_IMAGE_BUFFER:
            return value(image.parent ? image.parent->handle() : nullptr);
        case CL_IMAGE_NUM_MIP_LEVELS:
        case CL_IMAGE_NUM_SAMPLES:
            return value<cl_uint>(0);
        default:
            throw Refused{CL_INVALID_VALUE};
    }
}

Place place_in(const CommandQueue& queue, const Memory& image, const size_t* origin, const size_t* region) {
    image.check_use(queue, true);
    const Place place{image.remote.id(), size3(origin)};
    check_box(image.shape, place, size3(region));
    return place;
}

// The address is const for a write to the device.
template <typename Address>
Work move_pixels(CommandQueue& queue, Memory& image, cl_bool blocking, const size_t* origin,
                 const size_t* region, size_t row_pitch, size_t slice_pitch, Address* address) {
    constexpr bool writes = std::is_const_v<Address>;
    const Place place = place_in(queue, image, origin, region);
    require(address != nullptr, CL_INVALID_VALUE);
    return transfer(
        writes ? CL_COMMAND_WRITE_IMAGE : CL_COMMAND_READ_IMAGE, image, writes, place, size3(region),
        host_box(image, address, size3(region), row_pitch, slice_pitch, CL_INVALID_VALUE), blocking);
}

Work fill_image(CommandQueue& queue, Memory& image, const void* colour, const size_t* origin,
                const size_t* region) {
    const Place place = place_in(queue, image, origin, region);
    require(colour != nullptr, CL_INVALID_VALUE);
    const Fill fill{place, size3(region), Bytes(static_cast<const char*>(colour), sizeof(cl_float4))};
    return {CL_COMMAND_FILL_IMAGE, fill, {}, false, {image.shared_from_this()}};
}

Work copy_image(CommandQueue& queue, Memory& source, Memory& target, const size_t* source_origin,
                const size_t* target_origin, const size_t* region) {
    const Copy copy{place_in(queue, source, source_origin, region),
                    place_in(queue, target, target_origin, region), size3(region)};
    require(source.recipe.channel_order == target.recipe.channel_order &&
                source.recipe.channel_type == target.recipe.channel_type,
            CL_IMAGE_FORMAT_MISMATCH);
    bool apart = &source != &target;
    for (size_t axis = 0; axis < 3; ++axis) {
        const auto [low, high] = std::minmax(copy.from.origin[axis], copy.to.origin[axis]);
        apart = apart || high - low >= region[axis];
    }
    require(apart, CL_MEM_COPY_OVERLAP);
    return {CL_COMMAND_COPY_IMAGE, copy, {}, false, {source.shared_from_this(), target.shared_from_this()}};
}

// From the image to the buffer.
Copy copy_with_buffer(const CommandQueue& queue, const Memory& image, const Memory& buffer,
                      const size_t* origin, const size_t* region, size_t offset) {
    const Place pixels = place_in(queue, image, origin, region);
    buffer.check_use(queue, false);
    require(image.parent.get() != &buffer, CL_INVALID_MEM_OBJECT);
    const Size3 run{volume(size3(region)) * image.shape.pixel_bytes, 1, 1};
    const Place bytes = packed_at(buffer.remote.id(), offset, run);
    check_box(buffer.shape, bytes, run);
    return {pixels, bytes, size3(region)};
}

Work copy_to_buffer(CommandQueue& queue, Memory& image, Memory& buffer, const size_t* origin,
                    const size_t* region, size_t offset) {
    const Copy copy = copy_with_buffer(queue, image, buffer, origin, region, offset);
    return {CL_COMMAND_COPY_IMAGE_TO_BUFFER,
            copy,
            {},
            false,
            {image.shared_from_this(), buffer.shared_from_this()}};
}

Work copy_from_buffer(CommandQueue& queue, Memory& buffer, Memory& image, size_t offset, const size_t* origin,
                      const size_t* region) {
    Copy copy = copy_with_buffer(queue, image, buffer, origin, region, offset);
    std::swap(copy.from, copy.to);
    return {CL_COMMAND_COPY_BUFFER_TO_IMAGE,
            copy,
            {},
            false,
            {image.shared_from_this(), buffer.shared_from_this()}};
}

}  // namespace

void add_image_entries(cl_icd_dispatch& table) {
    table.clGetSupportedImageFormats = Entry<list_formats>::plain;
    table.clCreateImage = Entry<create_image>::creator;
    table.clCreateImageWithProperties = Entry<create_image_from_list>::creator;
    table.clCreateImage2D = Entry<create_2d>::creator;
    table.clCreateImage3D = Entry<create_3d>::creator;
    table.clGetImageInfo = Entry<image_info>::query;

    table.clEnqueueReadImage = Entry<move_pixels<void>>::command;
    table.clEnqueueWriteImage = Entry<move_pixels<const void>>::command;
    table.clEnqueueFillImage = Entry<fill_image>::command;
    table.clEnqueueCopyImage = Entry<copy_image>::command;
    table.clEnqueueCopyImageToBuffer = Entry<copy_to_buffer>::command;
    table.clEnqueueCopyBufferToImage = Entry<copy_from_buffer>::command;
}

}  // namespace vmcg::opencl
