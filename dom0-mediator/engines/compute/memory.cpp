#include "dom0-mediator/engines/compute/objects.hpp"

namespace vmcg::compute {
namespace {

cl_mem create_image(cl_context context, const CreateMemory& recipe, cl_mem buffer) {
    const cl_image_format format{recipe.channel_order, recipe.channel_type};
    const auto [width, height, depth] = recipe.extent;
    cl_image_desc image{.image_type = recipe.type, .image_width = width};
    image.buffer = buffer;
    if (recipe.type == CL_MEM_OBJECT_IMAGE1D_ARRAY) {
        image.image_array_size = height;
    } else if (recipe.type != CL_MEM_OBJECT_IMAGE1D && recipe.type != CL_MEM_OBJECT_IMAGE1D_BUFFER) {
        image.image_height = height;
        image.image_depth = recipe.type == CL_MEM_OBJECT_IMAGE3D ? depth : 0;
        image.image_array_size = recipe.type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? depth : 0;
    }
    return create(clCreateImage, context, recipe.access, &format, &image, nullptr);
}

}  // namespace

Memory::Memory(Host& owner, cl_context context, const CreateMemory& message, std::shared_ptr<Memory> under)
    : host(owner), recipe(message), parent(std::move(under)), shape(host.limits.shape_of(recipe)) {
    require(recipe.access == CL_MEM_READ_WRITE || recipe.access == CL_MEM_READ_ONLY ||
                recipe.access == CL_MEM_WRITE_ONLY,
            CL_INVALID_VALUE);
    require(!shape.image || (recipe.type == CL_MEM_OBJECT_IMAGE1D_BUFFER) == (parent != nullptr),
            CL_INVALID_IMAGE_DESCRIPTOR);
    if (parent) {
        require(!parent->shape.image && (shape.image || !parent->parent), CL_INVALID_MEM_OBJECT);
        require(!shape.image || recipe.offset == 0, CL_INVALID_VALUE);
        require(multiply_add(1, recipe.offset, shape.bytes()) <= parent->shape.bytes(), CL_INVALID_VALUE);
    } else {
        require(host.memory_bytes + shape.bytes() <= host.limits.get<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE),
                CL_MEM_OBJECT_ALLOCATION_FAILURE);
    }
    if (shape.image) {
        handle.reset(create_image(context, recipe, parent ? parent->handle.get() : nullptr));
    } else if (parent) {
        const cl_buffer_region region{recipe.offset, shape.bytes()};
        handle.reset(create(clCreateSubBuffer, parent->handle.get(), recipe.access,
                            CL_BUFFER_CREATE_TYPE_REGION, &region));
    } else {
        handle.reset(create(clCreateBuffer, context, recipe.access, shape.bytes(), nullptr));
    }
    host.memory_bytes += parent ? 0 : shape.bytes();
}

Memory::~Memory() {
    host.memory_bytes -= parent ? 0 : shape.extent[0] * shape.extent[1] * shape.extent[2] * shape.pixel_bytes;
}

}  // namespace vmcg::compute
