#include "dom0-mediator/engines/compute/job.hpp"

#include <algorithm>

namespace vmcg::compute {
namespace {

using namespace std::chrono_literals;

constexpr Size3 corner{};
// For predictions, which need only be of the right order.
constexpr Nanos command_overhead = 2us;
constexpr uint64_t bytes_per_ns = 4;

bool is_run(const Memory& memory, const Size3& region) {
    return !memory.shape.image && region[1] == 1 && region[2] == 1;
}

// Drivers look for an overlap axis by axis, and would find one that is not there in a plain offset.
Size3 in_rows(const Place& place) {
    const uint64_t offset = place.origin[0];
    const uint64_t in_slice = offset % place.slice_pitch;
    return {in_slice % place.row_pitch, in_slice / place.row_pitch, offset / place.slice_pitch};
}

// PoCL crashes filling an image over a buffer. So the driver fills a pixel of its own, which is then
// copied over twice as much each time.
void fill_through_buffer(cl_command_queue queue, const Memory& image, const Fill& fill) {
    constexpr Size3 one{1, 1, 1};
    const cl_image_format format{image.recipe.channel_order, image.recipe.channel_type};
    const cl_image_desc description{CL_MEM_OBJECT_IMAGE1D, 1};
    cl_context context = nullptr;
    check(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr));
    const Owned<cl_mem, clReleaseMemObject> pixel(
        create(clCreateImage, context, image.recipe.access, &format, &description, nullptr));
    cl_mem buffer = image.parent->handle.get();
    const uint64_t start = fill.to.origin[0] * image.shape.pixel_bytes;
    const uint64_t bytes = fill.region[0] * image.shape.pixel_bytes;
    check(clEnqueueFillImage(queue, pixel.get(), fill.pattern.data(), corner.data(), one.data(), 0, nullptr,
                             nullptr));
    check(clEnqueueCopyImageToBuffer(queue, pixel.get(), buffer, corner.data(), one.data(), start, 0, nullptr,
                                     nullptr));
    for (uint64_t done = image.shape.pixel_bytes; done < bytes; done *= 2) {
        check(clEnqueueCopyBuffer(queue, buffer, buffer, start, start + done, std::min(done, bytes - done), 0,
                                  nullptr, nullptr));
    }
}

// Moves a box between a memory object and packed bytes.
cl_int move_box(cl_command_queue queue, const Memory& memory, const Place& place, const Size3& region,
                bool write, char* data, cl_event* event) {
    cl_mem handle = memory.handle.get();
    const auto either = [&](auto writer, auto reader, auto... box) {
        return write ? writer(queue, handle, CL_FALSE, box..., data, 0, nullptr, event)
                     : reader(queue, handle, CL_FALSE, box..., data, 0, nullptr, event);
    };
    if (memory.shape.image) {
        return either(clEnqueueWriteImage, clEnqueueReadImage, place.origin.data(), region.data(), 0, 0);
    }
    if (is_run(memory, region)) {
        return either(clEnqueueWriteBuffer, clEnqueueReadBuffer, place.origin[0], region[0]);
    }
    return either(clEnqueueWriteBufferRect, clEnqueueReadBufferRect, place.origin.data(), corner.data(),
                  region.data(), place.row_pitch, place.slice_pitch, 0, 0);
}

}  // namespace

Job::Job(Host& host, const Objects& objects, Command command, std::shared_ptr<Transfer> transfer)
    : host_(host), command_(std::move(command)), transfer_(std::move(transfer)) {
    try {
        std::visit([&](auto& what) { admit(objects, what); }, command_);
    } catch (const Refused& refused) {
        done_.status = refused.code;
        command_ = Marker{};
        program_.reset();
        kernel_ = nullptr;
        work_ = 0;
    }
}

Memory& Job::hold(const Objects& objects, const Place& place, const Size3& region) {
    Memory& memory = *memories_.emplace_back(objects.find<Memory>(place.memory, CL_INVALID_MEM_OBJECT));
    check_box(memory.shape, place, region);
    work_ = volume(region) * memory.shape.pixel_bytes;
    return memory;
}

// An image over a buffer is moved as that buffer, since PoCL refuses to copy one and crashes writing it.
void Job::hold_bytes(const Objects& objects, Place& place, Size3& region) {
    if (const Memory& memory = hold(objects, place, region); memory.shape.image && memory.parent) {
        region = {work_, 1, 1};
        place = packed_at(place.memory, place.origin[0] * memory.shape.pixel_bytes, region);
        memories_.back() = std::shared_ptr(memory.parent);
    }
}

void Job::admit(const Objects& objects, const Launch& launch) {
    program_ = objects.find<Program>(launch.program, CL_INVALID_PROGRAM_EXECUTABLE);
    require(launch.kernel < program_->kernels.size(), CL_INVALID_KERNEL);
    kernel_ = &program_->kernels[launch.kernel];
    host_.limits.check_launch(launch, program_->built.kernels[launch.kernel]);
    auto parameter = program_->built.kernels[launch.kernel].parameters.begin();
    for (const Argument& argument : launch.arguments) {
        data_bytes_ += argument.value.size();
        if (argument.kind == ArgKind::sampler) {
            samplers_.push_back(objects.find<Sampler>(argument.number, CL_INVALID_SAMPLER));
        } else if (argument.kind == ArgKind::image ||
                   (argument.kind == ArgKind::buffer && argument.number != 0)) {
            memories_.push_back(objects.find<Memory>(argument.number, CL_INVALID_MEM_OBJECT));
            require(memories_.back()->shape.image == (argument.kind == ArgKind::image),
                    CL_INVALID_MEM_OBJECT);
            check_image_access(*parameter, memories_.back()->recipe);
        }
        ++parameter;
    }
    work_ = 1;
    for (size_t axis = 0; axis < launch.dimensions; ++axis) {
        work_ *= launch.global[axis];
    }
    require(work_ != 0, CL_INVALID_GLOBAL_WORK_SIZE);
}

void Job::admit(const Objects& objects, Read& read) {
    hold_bytes(objects, read.from, read.region);
    require(work_ <= max_inline_bytes, CL_INVALID_VALUE);
    data_bytes_ = work_;
}

void Job::admit(const Objects& objects, Write& write) {
    hold_bytes(objects, write.to, write.region);
    require(work_ <= max_inline_bytes && work_ == write.data.size(), CL_INVALID_VALUE);
    data_bytes_ = work_;
}

void Job::admit(const Objects& objects, Copy& copy) {
    const Shape& from = objects.find<Memory>(copy.from.memory, CL_INVALID_MEM_OBJECT)->shape;
    const Shape& to = objects.find<Memory>(copy.to.memory, CL_INVALID_MEM_OBJECT)->shape;
    require(!from.image || !to.image || from.pixel_bytes == to.pixel_bytes, CL_IMAGE_FORMAT_MISMATCH);
    Size3 region{};
    for (const auto& [shape, place] : {std::pair(from, &copy.from), std::pair(to, &copy.to)}) {
        region = copy.region;
        if (!shape.image && from.image != to.image) {
            region = {multiply_add(volume(region), from.pixel_bytes * to.pixel_bytes), 1, 1};
            *place = packed_at(place->memory, place->origin[0], region);
        }
        hold_bytes(objects, *place, region);
    }
    if (!memories_[0]->shape.image && !memories_[1]->shape.image) {
        copy.region = region;
    }
}

void Job::admit(const Objects& objects, const Fill& fill) {
    const Memory& memory = hold(objects, fill.to, fill.region);
    if (memory.shape.image) {
        require(fill.pattern.size() == sizeof(cl_float4), CL_INVALID_VALUE);
    } else {
        require(is_run(memory, fill.region), CL_INVALID_VALUE);
        check_pattern(fill.pattern.size(), fill.to.origin[0], fill.region[0]);
    }
}

void Job::admit(const Objects& objects, OpenTransfer& open) {
    hold_bytes(objects, open.place, open.region);
    *transfer_ = {.what = open, .memory = memories_[0], .bytes = work_};
}

void Job::admit(const Objects& /*objects*/, const CloseTransfer& /*close*/) {
    work_ = transfer_->bytes;
}

std::optional<Nanos> Job::predicted() const {
    if (kernel_ == nullptr) {
        return command_overhead + Nanos(work_ / bytes_per_ns);
    }
    if (kernel_->items == 0) {
        return std::nullopt;
    }
    constexpr double most_scale = 1e6;
    const double scale =
        std::clamp(static_cast<double>(work_) / static_cast<double>(kernel_->items), 1.0, most_scale);
    return command_overhead + std::chrono::duration_cast<Nanos>(kernel_->cost * scale);
}

cl_int Job::enqueue(cl_command_queue queue, const Launch& launch, cl_event* event) {
    cl_kernel kernel = kernel_->handle.get();
    auto memory = memories_.begin();
    auto sampler = samplers_.begin();
    for (cl_uint index = 0; index < launch.arguments.size(); ++index) {
        const Argument& argument = launch.arguments[index];
        if (argument.kind == ArgKind::value) {
            check(clSetKernelArg(kernel, index, argument.value.size(), argument.value.data()));
        } else if (argument.kind == ArgKind::local) {
            check(clSetKernelArg(kernel, index, argument.number, nullptr));
        } else if (argument.kind == ArgKind::sampler) {
            cl_sampler handle = (*sampler++)->handle.get();
            check(clSetKernelArg(kernel, index, sizeof(cl_sampler), &handle));
        } else {
            const bool null = argument.kind == ArgKind::buffer && argument.number == 0;
            require(null || memory != memories_.end(), CL_INVALID_KERNEL_ARGS);
            cl_mem handle = null ? nullptr : (*memory++)->handle.get();
            check(clSetKernelArg(kernel, index, sizeof(cl_mem), &handle));
        }
    }
    return clEnqueueNDRangeKernel(queue, kernel, launch.dimensions, launch.offset.data(),
                                  launch.global.data(),
                                  launch.local == Size3{} ? nullptr : launch.local.data(), 0, nullptr, event);
}

cl_int Job::enqueue(cl_command_queue queue, const Read& read, cl_event* event) {
    done_.data.resize(work_);
    return move_box(queue, *memories_[0], read.from, read.region, false, done_.data.data(), event);
}

cl_int Job::enqueue(cl_command_queue queue, Write& write, cl_event* event) {
    return move_box(queue, *memories_[0], write.to, write.region, true, write.data.data(), event);
}

cl_int Job::enqueue(cl_command_queue queue, const Copy& copy, cl_event* event) {
    const auto with = [&](auto function, auto... box) {
        return function(queue, memories_[0]->handle.get(), memories_[1]->handle.get(), box..., 0, nullptr,
                        event);
    };
    const auto& [from, to, region] = copy;
    if (memories_[0]->shape.image) {
        return memories_[1]->shape.image
                   ? with(clEnqueueCopyImage, from.origin.data(), to.origin.data(), region.data())
                   : with(clEnqueueCopyImageToBuffer, from.origin.data(), region.data(), to.origin[0]);
    }
    if (memories_[1]->shape.image) {
        return with(clEnqueueCopyBufferToImage, from.origin[0], to.origin.data(), region.data());
    }
    return is_run(*memories_[0], region)
               ? with(clEnqueueCopyBuffer, from.origin[0], to.origin[0], region[0])
               : with(clEnqueueCopyBufferRect, in_rows(from).data(), in_rows(to).data(), region.data(),
                      from.row_pitch, from.slice_pitch, to.row_pitch, to.slice_pitch);
}

cl_int Job::enqueue(cl_command_queue queue, const Fill& fill, cl_event* event) {
    if (memories_[0]->shape.image && memories_[0]->parent) {
        fill_through_buffer(queue, *memories_[0], fill);
        return enqueue(queue, Marker{}, event);
    }
    cl_mem handle = memories_[0]->handle.get();
    return memories_[0]->shape.image
               ? clEnqueueFillImage(queue, handle, fill.pattern.data(), fill.to.origin.data(),
                                    fill.region.data(), 0, nullptr, event)
               : clEnqueueFillBuffer(queue, handle, fill.pattern.data(), fill.pattern.size(),
                                     fill.to.origin[0], fill.region[0], 0, nullptr, event);
}

cl_int Job::enqueue(cl_command_queue queue, const OpenTransfer& open, cl_event* event) {
    Transfer& transfer = *transfer_;
    if (is_run(*transfer.memory, open.region)) {
        transfer.data =
            static_cast<char*>(create(clEnqueueMapBuffer, queue, transfer.memory->handle.get(), CL_FALSE,
                                      open.writes != 0 ? CL_MAP_WRITE_INVALIDATE_REGION : CL_MAP_READ,
                                      open.place.origin[0], transfer.bytes, 0, nullptr, event));
        return CL_SUCCESS;
    }
    transfer.copy.resize(transfer.bytes);
    transfer.data = transfer.copy.data();
    return open.writes != 0
               ? enqueue(queue, Marker{}, event)
               : move_box(queue, *transfer.memory, open.place, open.region, false, transfer.data, event);
}

cl_int Job::enqueue(cl_command_queue queue, const CloseTransfer& /*close*/, cl_event* event) {
    const Transfer& transfer = *transfer_;
    if (transfer.data != nullptr && transfer.copy.empty()) {
        return clEnqueueUnmapMemObject(queue, transfer.memory->handle.get(), transfer.data, 0, nullptr,
                                       event);
    }
    if (transfer.data != nullptr && transfer.what.writes != 0) {
        return move_box(queue, *transfer.memory, transfer.what.place, transfer.what.region, true,
                        transfer.data, event);
    }
    return enqueue(queue, Marker{}, event);
}

cl_int Job::enqueue(cl_command_queue queue, const Marker& /*marker*/, cl_event* event) {
    return clEnqueueMarkerWithWaitList(queue, 0, nullptr, event);
}

void Job::start(cl_command_queue queue) {
    cl_event event = nullptr;
    try {
        check(done_.status);
        check(std::visit([&](auto& what) { return enqueue(queue, what, &event); }, command_));
    } catch (const Refused& refused) {
        done_.status = refused.code;
    } catch (const std::bad_alloc&) {
        done_.status = CL_OUT_OF_HOST_MEMORY;
    }
    event_.reset(event);
    const auto announce = [](cl_event, cl_int, void* news) { static_cast<News*>(news)->announce(); };
    if (!event_) {
        host_.news.announce();
    } else if (clSetEventCallback(event, CL_COMPLETE, announce, &host_.news) != CL_SUCCESS) {
        throw std::runtime_error("the host's OpenCL cannot say when a command has finished");
    }
}

std::optional<Done> Job::finish() {
    if (event_) {
        const auto status = query<cl_int>(clGetEventInfo, event_.get(), CL_EVENT_COMMAND_EXECUTION_STATUS);
        if (status > CL_COMPLETE) {
            return std::nullopt;
        }
        done_.status = status;
        for (cl_uint index = 0; index < done_.times_ns.size(); ++index) {
            done_.times_ns[index] =
                query<cl_ulong>(clGetEventProfilingInfo, event_.get(), CL_PROFILING_COMMAND_QUEUED + index);
        }
    }
    if (done_.status != CL_SUCCESS) {
        done_.data.clear();
    } else if (kernel_ != nullptr) {
        // Quick to rise, because too little costs others their latency and too much only a wake-up.
        const Nanos took = std::clamp<Nanos>(Nanos(done_.times_ns[3] - done_.times_ns[2]), 0ns, 1min);
        kernel_->cost = kernel_->items == work_ ? std::max(took, (kernel_->cost + took) / 2) : took;
        kernel_->items = work_;
    } else if (std::holds_alternative<OpenTransfer>(command_)) {
        transfer_->ready = true;
    }
    return std::move(done_);
}

}  // namespace vmcg::compute
