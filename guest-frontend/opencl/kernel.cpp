// Kernels. Their arguments stay here, and travel with each launch.
#include <algorithm>

#include "guest-frontend/opencl/entry.hpp"

namespace vmcg::opencl {
namespace {

struct Kernel : Object<Kernel, _cl_kernel, CL_INVALID_KERNEL> {
    struct Slot {
        Argument argument;
        bool is_set = false;
        std::weak_ptr<void> object;  // setting an argument does not retain it
    };

    Kernel(Program& owner, size_t number)
        : program(owner.shared_from_this()), index(number), slots(description().parameters.size()) {
        ++program->kernel_count;
    }
    ~Kernel() { --program->kernel_count; }

    const KernelDescription& description() const { return program->built.kernels[index]; }

    std::shared_ptr<Program> program;
    uint32_t index;
    std::vector<Slot> slots;
    std::shared_ptr<bool> brief = std::make_shared<bool>(false);
};

std::shared_ptr<Kernel> create_kernel(Program& program, const char* name) {
    require(program.executable(), CL_INVALID_PROGRAM_EXECUTABLE);
    require(name != nullptr, CL_INVALID_VALUE);
    const auto& kernels = program.built.kernels;
    const auto found = std::ranges::find(kernels, std::string_view(name), &KernelDescription::name);
    require(found != kernels.end(), CL_INVALID_KERNEL_NAME);
    return std::make_shared<Kernel>(program, found - kernels.begin());
}

void create_kernels(Program& program, cl_uint room, cl_kernel* kernels, cl_uint* count) {
    require(program.executable(), CL_INVALID_PROGRAM_EXECUTABLE);
    require(kernels == nullptr || room >= program.built.kernels.size(), CL_INVALID_VALUE);
    for (size_t index = 0; kernels != nullptr && index < program.built.kernels.size(); ++index) {
        kernels[index] = std::make_shared<Kernel>(program, index)->hand_out();
    }
    if (count != nullptr) {
        *count = program.built.kernels.size();
    }
}

std::shared_ptr<Kernel> clone_kernel(Kernel& original) {
    auto kernel = std::make_shared<Kernel>(*original.program, original.index);
    kernel->slots = original.slots;
    return kernel;
}

template <typename T>
T& point_at(Kernel::Slot& slot, const Kernel& kernel, void* handle, cl_int invalid) {
    T& object = T::from(static_cast<typename T::Handle>(handle), invalid);
    require(object.context == kernel.program->context, invalid);
    slot.argument.number = object.remote.id();
    slot.object = object.shared_from_this();
    return object;
}

void set_argument(Kernel& kernel, cl_uint index, size_t size, const void* given) {
    require(index < kernel.slots.size(), CL_INVALID_ARG_INDEX);
    const Parameter& parameter = kernel.description().parameters[index];
    const ArgKind kind = parameter.kind;
    require(kind == ArgKind::buffer || (given == nullptr) == (kind == ArgKind::local), CL_INVALID_ARG_VALUE);
    Kernel::Slot slot{{kind}, true};
    if (kind == ArgKind::local) {
        require(size != 0, CL_INVALID_ARG_SIZE);
        slot.argument.number = size;
    } else if (kind == ArgKind::value) {
        require(size >= parameter.least_bytes && size <= parameter.most_bytes, CL_INVALID_ARG_SIZE);
        slot.argument.value.assign(static_cast<const char*>(given), size);
    } else {
        void* handle = nullptr;
        require(size == sizeof(handle), CL_INVALID_ARG_SIZE);
        if (given != nullptr) {
            std::memcpy(&handle, given, sizeof(handle));
        }
        if (kind == ArgKind::sampler) {
            point_at<Sampler>(slot, kernel, handle, CL_INVALID_SAMPLER);
        } else if (kind == ArgKind::image || handle != nullptr) {
            const Memory& memory = point_at<Memory>(slot, kernel, handle, CL_INVALID_MEM_OBJECT);
            require(memory.shape.image == (kind == ArgKind::image), CL_INVALID_MEM_OBJECT);
            check_image_access(parameter, memory.recipe);
        }
    }
    kernel.slots[index] = std::move(slot);
}

Bytes kernel_info(Kernel& kernel, cl_kernel_info name) {
    switch (name) {
        case CL_KERNEL_FUNCTION_NAME:
            return text(kernel.description().name);
        case CL_KERNEL_NUM_ARGS:
            return value<cl_uint>(kernel.slots.size());
        case CL_KERNEL_REFERENCE_COUNT:
            return value(kernel.references());
        case CL_KERNEL_CONTEXT:
            return value(kernel.program->context->handle());
        case CL_KERNEL_PROGRAM:
            return value(kernel.program->handle());
        case CL_KERNEL_ATTRIBUTES:
            return text(kernel.description().attributes);
        default:
            throw Refused{CL_INVALID_VALUE};
    }
}

Bytes argument_info(Kernel& kernel, cl_uint index, cl_kernel_arg_info name) {
    require(index < kernel.slots.size(), CL_INVALID_ARG_INDEX);
    require(name >= CL_KERNEL_ARG_ADDRESS_QUALIFIER && name <= CL_KERNEL_ARG_NAME, CL_INVALID_VALUE);
    require(kernel.program->has_argument_info, CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
    const Parameter& parameter = kernel.description().parameters[index];
    switch (name) {
        case CL_KERNEL_ARG_ADDRESS_QUALIFIER:
            return value(parameter.address_qualifier);
        case CL_KERNEL_ARG_ACCESS_QUALIFIER:
            return value(parameter.access_qualifier);
        case CL_KERNEL_ARG_TYPE_NAME:
            return text(parameter.type_name);
        case CL_KERNEL_ARG_TYPE_QUALIFIER:
            return value(parameter.type_qualifier);
        default:
            return text(parameter.name);
    }
}

Bytes group_info(Kernel& kernel, cl_device_id device, cl_kernel_work_group_info name) {
    require(device == nullptr || device == the_device(), CL_INVALID_DEVICE);
    const KernelDescription& description = kernel.description();
    uint64_t local_bytes = description.local_bytes;
    switch (name) {
        case CL_KERNEL_WORK_GROUP_SIZE:
            return value(description.group_size);
        case CL_KERNEL_COMPILE_WORK_GROUP_SIZE:
            return value(description.required_group);
        case CL_KERNEL_LOCAL_MEM_SIZE:
            for (const Kernel::Slot& slot : kernel.slots) {
                local_bytes += slot.argument.kind == ArgKind::local ? slot.argument.number : 0;
            }
            return value(local_bytes);
        case CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE:
            return value(description.group_multiple);
        case CL_KERNEL_PRIVATE_MEM_SIZE:
            return value(description.private_bytes);
        default:
            throw Refused{CL_INVALID_VALUE};
    }
}

Work launch_range(CommandQueue& queue, Kernel& kernel, cl_uint dimensions, const size_t* offset,
                  const size_t* global, const size_t* local) {
    require(kernel.program->context == queue.context, CL_INVALID_CONTEXT);
    require(dimensions >= 1 && dimensions <= 3, CL_INVALID_WORK_DIMENSION);
    Work work{.type = CL_COMMAND_NDRANGE_KERNEL, .brief = kernel.brief};
    Launch launch{kernel.program->remote->id(), kernel.index, dimensions};
    work.uses.reserve(kernel.slots.size() + 1);
    work.uses.push_back(kernel.program->remote);
    launch.arguments.reserve(kernel.slots.size());
    for (const Kernel::Slot& slot : kernel.slots) {
        require(slot.is_set, CL_INVALID_KERNEL_ARGS);
        launch.arguments.push_back(slot.argument);
        if (slot.argument.kind != ArgKind::local && slot.argument.number != 0) {
            require(work.uses.emplace_back(slot.object.lock()) != nullptr, CL_INVALID_KERNEL_ARGS);
        }
    }
    std::copy_n(offset, offset != nullptr ? dimensions : 0, launch.offset.begin());
    std::copy_n(global, global != nullptr ? dimensions : 0, launch.global.begin());
    std::copy_n(local, local != nullptr ? dimensions : 0, launch.local.begin());
    // From OpenCL 2.1 an empty range is no error.
    if (std::count(launch.global.begin(), launch.global.begin() + dimensions, 0) != 0) {
        return {work.type};
    }
    require(local == nullptr || local[0] != 0, CL_INVALID_WORK_GROUP_SIZE);
    queue.context->session.limits().check_launch(launch, kernel.description());
    work.command = std::move(launch);
    return work;
}

Work launch_task(CommandQueue& queue, Kernel& kernel) {
    const size_t one = 1;
    Work work = launch_range(queue, kernel, 1, nullptr, &one, &one);
    work.type = CL_COMMAND_TASK;
    return work;
}

}  // namespace

void add_kernel_entries(cl_icd_dispatch& table) {
    table.clCreateKernel = Entry<create_kernel>::creator;
    table.clCreateKernelsInProgram = Entry<create_kernels>::plain;
    table.clCloneKernel = Entry<clone_kernel>::creator;
    table.clRetainKernel = Entry<Kernel::retain>::plain;
    table.clReleaseKernel = Entry<Kernel::release>::plain;
    table.clSetKernelArg = Entry<set_argument>::plain;
    table.clGetKernelInfo = Entry<kernel_info>::query;
    table.clGetKernelArgInfo = Entry<argument_info>::query;
    table.clGetKernelWorkGroupInfo = Entry<group_info>::query;
    table.clEnqueueNDRangeKernel = Entry<launch_range>::command;
    table.clEnqueueTask = Entry<launch_task>::command;
}

}  // namespace vmcg::opencl
