// Contexts, command queues and samplers.
#include "guest-frontend/opencl/entry.hpp"

namespace vmcg::opencl {
namespace {

using Notify = void (*)(const char*, const void*, size_t, void*);

std::shared_ptr<Context> create_context(const cl_context_properties* properties, cl_uint count,
                                        const cl_device_id* devices, Notify notify, void* data) {
    auto list = property_list(properties, CL_INVALID_PROPERTY);
    for (size_t index = 0; index + 1 < list.size(); index += 2) {
        if (list[index] == CL_CONTEXT_PLATFORM) {
            require(reinterpret_cast<cl_platform_id>(list[index + 1]) == the_platform(), CL_INVALID_PLATFORM);
        } else {
            require(list[index] == CL_CONTEXT_INTEROP_USER_SYNC, CL_INVALID_PROPERTY);
        }
    }
    require(count != 0 && (notify != nullptr || data == nullptr), CL_INVALID_VALUE);
    check_devices(count, devices);
    Session* session = Session::working();
    require(session != nullptr, CL_DEVICE_NOT_AVAILABLE);
    session->set_on_loss([session] { fail_held_commands(*session); });
    auto context = std::make_shared<Context>(*session);
    context->properties = std::move(list);
    context->notify = notify;
    context->notify_data = data;
    return context;
}

std::shared_ptr<Context> create_context_of_type(const cl_context_properties* properties, cl_device_type type,
                                                Notify notify, void* data) {
    check_device_type(type);
    cl_device_id device = the_device();
    return create_context(properties, 1, &device, notify, data);
}

Bytes context_info(Context& context, cl_context_info name) {
    switch (name) {
        case CL_CONTEXT_REFERENCE_COUNT:
            return value(context.references());
        case CL_CONTEXT_NUM_DEVICES:
            return value<cl_uint>(1);
        case CL_CONTEXT_DEVICES:
            return value(the_device());
        case CL_CONTEXT_PROPERTIES:
            return values(context.properties);
        default:
            throw Refused{CL_INVALID_VALUE};
    }
}

void on_context_end(Context& context, void (*function)(cl_context, void*), void* data) {
    require(function != nullptr, CL_INVALID_VALUE);
    context.farewells.add(context.session, call_back(function, context.handle(), data));
}

std::shared_ptr<CommandQueue> create_queue(Context& context, cl_device_id device,
                                           cl_command_queue_properties properties) {
    constexpr cl_command_queue_properties offered =
        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;
    check_devices(1, &device);
    require((properties & ~offered) == 0, CL_INVALID_VALUE);
    auto queue = std::make_shared<CommandQueue>();
    queue->context = context.shared_from_this();
    queue->properties = properties;
    return queue;
}

std::shared_ptr<CommandQueue> create_queue_from_list(Context& context, cl_device_id device,
                                                     const cl_queue_properties* properties) {
    auto list = property_list(properties, CL_INVALID_VALUE);
    cl_command_queue_properties bits = 0;
    bool only_bits = true;
    for (size_t index = 0; index + 1 < list.size(); index += 2) {
        bits = list[index] == CL_QUEUE_PROPERTIES ? list[index + 1] : bits;
        only_bits = only_bits && list[index] == CL_QUEUE_PROPERTIES;
    }
    constexpr cl_command_queue_properties on_device =
        CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    require((bits & on_device) != on_device || bits >= CL_QUEUE_ON_DEVICE_DEFAULT << 1,
            CL_INVALID_QUEUE_PROPERTIES);
    require(only_bits, CL_INVALID_VALUE);
    auto queue = create_queue(context, device, bits);
    queue->property_list = std::move(list);
    return queue;
}

void release_queue(CommandQueue& queue) {
    Session& session = queue.context->session;
    CommandQueue::release(queue);
    session.flush();
}

Bytes queue_info(CommandQueue& queue, cl_command_queue_info name) {
    switch (name) {
        case CL_QUEUE_CONTEXT:
            return value(queue.context->handle());
        case CL_QUEUE_DEVICE:
            return value(the_device());
        case CL_QUEUE_REFERENCE_COUNT:
            return value(queue.references());
        case CL_QUEUE_PROPERTIES:
            return value(queue.properties);
        case CL_QUEUE_PROPERTIES_ARRAY:
            return values(queue.property_list);
        case CL_QUEUE_DEVICE_DEFAULT:
            return value<cl_command_queue>(nullptr);
        default:
            throw Refused{name == CL_QUEUE_SIZE ? CL_INVALID_COMMAND_QUEUE : CL_INVALID_VALUE};
    }
}

std::shared_ptr<Sampler> create_sampler(Context& context, cl_bool normalized, cl_addressing_mode addressing,
                                        cl_filter_mode filter) {
    auto sampler = std::make_shared<Sampler>(context);
    sampler->recipe = {sampler->remote.id(), normalized, addressing, filter};
    check_sampler(sampler->recipe);
    check(context.session.call(sampler->recipe).status);
    return sampler;
}

std::shared_ptr<Sampler> create_sampler_from_list(Context& context, const cl_sampler_properties* properties) {
    auto list = property_list(properties, CL_INVALID_VALUE);
    std::map<cl_sampler_properties, cl_uint> settings{{CL_SAMPLER_NORMALIZED_COORDS, CL_TRUE},
                                                      {CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP},
                                                      {CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST}};
    for (size_t index = 0; index + 1 < list.size(); index += 2) {
        require(settings.contains(list[index]) && list[index + 1] <= UINT32_MAX, CL_INVALID_VALUE);
        settings[list[index]] = list[index + 1];
    }
    auto sampler = create_sampler(context, settings[CL_SAMPLER_NORMALIZED_COORDS],
                                  settings[CL_SAMPLER_ADDRESSING_MODE], settings[CL_SAMPLER_FILTER_MODE]);
    sampler->properties = std::move(list);
    return sampler;
}

Bytes sampler_info(Sampler& sampler, cl_sampler_info name) {
    switch (name) {
        case CL_SAMPLER_REFERENCE_COUNT:
            return value(sampler.references());
        case CL_SAMPLER_CONTEXT:
            return value(sampler.context->handle());
        case CL_SAMPLER_NORMALIZED_COORDS:
            return value(sampler.recipe.normalized);
        case CL_SAMPLER_ADDRESSING_MODE:
            return value(sampler.recipe.addressing);
        case CL_SAMPLER_FILTER_MODE:
            return value(sampler.recipe.filter);
        case CL_SAMPLER_PROPERTIES:
            return values(sampler.properties);
        default:
            throw Refused{CL_INVALID_VALUE};
    }
}

}  // namespace

void add_context_entries(cl_icd_dispatch& table) {
    table.clCreateContext = Entry<create_context>::creator;
    table.clCreateContextFromType = Entry<create_context_of_type>::creator;
    table.clRetainContext = Entry<Context::retain>::plain;
    table.clReleaseContext = Entry<Context::release>::plain;
    table.clGetContextInfo = Entry<context_info>::query;
    table.clSetContextDestructorCallback = Entry<on_context_end>::plain;

    table.clCreateCommandQueue = Entry<create_queue>::creator;
    table.clCreateCommandQueueWithProperties = Entry<create_queue_from_list>::creator;
    table.clRetainCommandQueue = Entry<CommandQueue::retain>::plain;
    table.clReleaseCommandQueue = Entry<release_queue>::plain;
    table.clGetCommandQueueInfo = Entry<queue_info>::query;

    table.clCreateSampler = Entry<create_sampler>::creator;
    table.clCreateSamplerWithProperties = Entry<create_sampler_from_list>::creator;
    table.clRetainSampler = Entry<Sampler::retain>::plain;
    table.clReleaseSampler = Entry<Sampler::release>::plain;
    table.clGetSamplerInfo = Entry<sampler_info>::query;
}

}  // namespace vmcg::opencl
