// The checks that the ICD makes to give the right error at once, and the worker again because it must.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "common/compute/messages.hpp"

namespace vmcg::compute {

static_assert(sizeof(size_t) == sizeof(uint64_t), "sizes travel as they are, so both ends are 64-bit");

// A call or a command fails with this code, and nothing else is harmed.
struct Refused {
    cl_int code;
};

inline void require(bool condition, cl_int code) {
    if (!condition) {
        throw Refused{code};
    }
}

inline void check(cl_int code) {
    require(code == CL_SUCCESS, code);
}

// a * b + c. Throws if that overflows.
inline uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c = 0) {
    require(!__builtin_mul_overflow(a, b, &a) && !__builtin_add_overflow(a, c, &a), CL_INVALID_VALUE);
    return a;
}

inline uint64_t volume(const Size3& size) {
    return multiply_add(multiply_add(size[0], size[1]), size[2]);
}

// From the first byte of a box to just after its last. No side of it is 0.
inline uint64_t span_bytes(const Size3& bytes, uint64_t row_pitch, uint64_t slice_pitch) {
    return multiply_add(bytes[2] - 1, slice_pitch, multiply_add(bytes[1] - 1, row_pitch, bytes[0]));
}

// A buffer is an image of one row, whose pixels are bytes.
struct Shape {
    bool image;
    Size3 extent;
    uint64_t pixel_bytes;

    uint64_t bytes() const { return multiply_add(volume(extent), pixel_bytes); }
};

inline void check_box(const Shape& shape, const Place& place, const Size3& region) {
    require(volume(region) != 0, CL_INVALID_VALUE);
    for (size_t axis = 0; axis < 3; ++axis) {
        const uint64_t length = shape.image ? region[axis]
                                : axis == 0 ? span_bytes(region, place.row_pitch, place.slice_pitch)
                                            : 1;
        require(multiply_add(1, place.origin[axis], length) <= shape.extent[axis], CL_INVALID_VALUE);
    }
    // Rows that overlapped would let a small buffer name a transfer of any size.
    require(shape.image || (place.row_pitch >= region[0] &&
                            place.slice_pitch >= multiply_add(place.row_pitch, region[1])),
            CL_INVALID_VALUE);
}

inline Place packed_at(Id buffer, uint64_t offset, const Size3& bytes) {
    return {buffer, {offset, 0, 0}, bytes[0], multiply_add(bytes[0], bytes[1])};
}

inline void check_pattern(uint64_t pattern_bytes, uint64_t offset, uint64_t bytes) {
    require(pattern_bytes != 0 && pattern_bytes <= 128 && (pattern_bytes & (pattern_bytes - 1)) == 0 &&
                offset % pattern_bytes == 0 && bytes % pattern_bytes == 0,
            CL_INVALID_VALUE);
}

inline void check_sampler(const CreateSampler& sampler) {
    require(sampler.normalized <= CL_TRUE && sampler.addressing >= CL_ADDRESS_NONE &&
                sampler.addressing <= CL_ADDRESS_MIRRORED_REPEAT &&
                (sampler.filter == CL_FILTER_NEAREST || sampler.filter == CL_FILTER_LINEAR),
            CL_INVALID_VALUE);
}

inline void check_image_access(const Parameter& parameter, const CreateMemory& memory) {
    const uint32_t use = parameter.access_qualifier;
    require(parameter.kind != ArgKind::image || memory.access == CL_MEM_READ_WRITE ||
                use == (memory.access == CL_MEM_READ_ONLY ? CL_KERNEL_ARG_ACCESS_READ_ONLY
                                                          : CL_KERNEL_ARG_ACCESS_WRITE_ONLY),
            CL_INVALID_ARG_VALUE);
}

// 0 if there is no such format.
inline uint64_t pixel_bytes(cl_channel_order order, cl_channel_type type) {
    uint64_t channels = 0;
    switch (order) {
        case CL_R:
        case CL_A:
        case CL_INTENSITY:
        case CL_LUMINANCE:
            channels = 1;
            break;
        case CL_RG:
        case CL_RA:
            channels = 2;
            break;
        case CL_RGBA:
        case CL_BGRA:
        case CL_ARGB:
        case CL_ABGR:
        case CL_sRGBA:
        case CL_sBGRA:
            channels = 4;
            break;
        case CL_RGB:
        case CL_RGBx:
            return type == CL_UNORM_SHORT_565 || type == CL_UNORM_SHORT_555 ? 2
                   : type == CL_UNORM_INT_101010                            ? 4
                                                                            : 0;
        default:
            return 0;
    }
    switch (type) {
        case CL_SNORM_INT8:
        case CL_UNORM_INT8:
        case CL_SIGNED_INT8:
        case CL_UNSIGNED_INT8:
            return channels;
        case CL_SNORM_INT16:
        case CL_UNORM_INT16:
        case CL_SIGNED_INT16:
        case CL_UNSIGNED_INT16:
        case CL_HALF_FLOAT:
            return channels * 2;
        case CL_SIGNED_INT32:
        case CL_UNSIGNED_INT32:
        case CL_FLOAT:
            return channels * 4;
        default:
            return 0;
    }
}

// What both sides need to know of the device.
struct Limits {
    explicit Limits(const DeviceDescription& device) : device_(device) {}

    // Zero if the device lacks the property.
    template <typename T>
    T get(cl_device_info name) const {
        T value{};
        for (const Property& property : device_.properties) {
            if (property.name == name && property.value.size() >= sizeof(value)) {
                std::memcpy(&value, property.value.data(), sizeof(value));
            }
        }
        return value;
    }

    // Throws unless the device can have such a memory object.
    Shape shape_of(const CreateMemory& memory) const {
        const auto size = [this](cl_device_info name) { return get<uint64_t>(name); };
        const uint64_t width = size(CL_DEVICE_IMAGE2D_MAX_WIDTH);
        const uint64_t height = size(CL_DEVICE_IMAGE2D_MAX_HEIGHT);
        const uint64_t layers = size(CL_DEVICE_IMAGE_MAX_ARRAY_SIZE);
        Size3 most{};
        switch (memory.type) {
            case CL_MEM_OBJECT_BUFFER:
                most = {size(CL_DEVICE_MAX_MEM_ALLOC_SIZE), 1, 1};
                break;
            case CL_MEM_OBJECT_IMAGE1D:
                most = {width, 1, 1};
                break;
            case CL_MEM_OBJECT_IMAGE1D_BUFFER:
                most = {size(CL_DEVICE_IMAGE_MAX_BUFFER_SIZE), 1, 1};
                break;
            case CL_MEM_OBJECT_IMAGE1D_ARRAY:
                most = {width, layers, 1};
                break;
            case CL_MEM_OBJECT_IMAGE2D:
                most = {width, height, 1};
                break;
            case CL_MEM_OBJECT_IMAGE2D_ARRAY:
                most = {width, height, layers};
                break;
            case CL_MEM_OBJECT_IMAGE3D:
                most = {size(CL_DEVICE_IMAGE3D_MAX_WIDTH), size(CL_DEVICE_IMAGE3D_MAX_HEIGHT),
                        size(CL_DEVICE_IMAGE3D_MAX_DEPTH)};
                break;
            default:
                throw Refused{CL_INVALID_IMAGE_DESCRIPTOR};
        }
        const bool image = memory.type != CL_MEM_OBJECT_BUFFER;
        const Shape shape{image, memory.extent,
                          image ? pixel_bytes(memory.channel_order, memory.channel_type) : 1};
        require(shape.pixel_bytes != 0, CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
        for (size_t axis = 0; axis < 3; ++axis) {
            require(shape.extent[axis] != 0 && shape.extent[axis] <= most[axis],
                    image ? CL_INVALID_IMAGE_SIZE : CL_INVALID_BUFFER_SIZE);
        }
        require(shape.bytes() <= size(CL_DEVICE_MAX_MEM_ALLOC_SIZE), CL_MEM_OBJECT_ALLOCATION_FAILURE);
        return shape;
    }

    void check_launch(const Launch& launch, const KernelDescription& kernel) const {
        require(launch.dimensions >= 1 && launch.dimensions <= 3, CL_INVALID_WORK_DIMENSION);
        require(launch.arguments.size() == kernel.parameters.size(), CL_INVALID_KERNEL_ARGS);
        uint64_t local = std::min(kernel.local_bytes, local_bytes_);
        for (size_t index = 0; index < launch.arguments.size(); ++index) {
            const Argument& argument = launch.arguments[index];
            const Parameter& parameter = kernel.parameters[index];
            require(argument.kind == parameter.kind, CL_INVALID_KERNEL_ARGS);
            require(argument.value.size() >= parameter.least_bytes &&
                        argument.value.size() <= parameter.most_bytes,
                    CL_INVALID_ARG_SIZE);
            if (argument.kind == ArgKind::local) {
                require(argument.number <= local_bytes_ - local, CL_OUT_OF_RESOURCES);
                local += argument.number;
            }
        }
        const bool sized = launch.local != Size3{};
        const bool fixed = kernel.required_group != Size3{};
        uint64_t items = 1;
        uint64_t group = 1;
        for (size_t axis = 0; axis < launch.dimensions; ++axis) {
            require(!__builtin_mul_overflow(items, launch.global[axis], &items), CL_INVALID_GLOBAL_WORK_SIZE);
            require(launch.offset[axis] <= UINT64_MAX - launch.global[axis], CL_INVALID_GLOBAL_OFFSET);
            if (sized) {
                require(launch.local[axis] <= item_sizes_[axis], CL_INVALID_WORK_ITEM_SIZE);
                require(launch.local[axis] != 0 && launch.global[axis] % launch.local[axis] == 0,
                        CL_INVALID_WORK_GROUP_SIZE);
                group *= launch.local[axis];
            }
        }
        require(group <= kernel.group_size, CL_INVALID_WORK_GROUP_SIZE);
        for (size_t axis = 0; axis < 3 && fixed; ++axis) {
            require(kernel.required_group[axis] == (axis < launch.dimensions ? launch.local[axis] : 1),
                    CL_INVALID_WORK_GROUP_SIZE);
        }
    }

private:
    const DeviceDescription& device_;
    uint64_t local_bytes_ = get<uint64_t>(CL_DEVICE_LOCAL_MEM_SIZE);
    Size3 item_sizes_ = get<Size3>(CL_DEVICE_MAX_WORK_ITEM_SIZES);
};

}  // namespace vmcg::compute
