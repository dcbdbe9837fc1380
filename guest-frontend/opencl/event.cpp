// Events, and the order of commands. The worker runs what it gets in order, so a command can go to it as
// soon as all that it waits for have gone. Only a user event holds one back, and then nothing of it is in
// the ring or on the device.
#include <algorithm>

#include "guest-frontend/opencl/entry.hpp"

namespace vmcg::opencl {
namespace {

using namespace std::chrono_literals;

constexpr auto brief_kernel = 200us;
constexpr cl_int failed_wait_list = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;

bool any_failed(const WaitList& events) {
    return std::ranges::any_of(events, [](const auto& event) { return event->status < 0 || event->doomed; });
}

// The event lives until the callback has returned.
Chore chore_for(Event& event, const Event::Callback& callback) {
    const cl_int status = event.status < 0 ? event.status : callback.status;
    return [kept = event.shared_from_this(),
            call = call_back(callback.function, event.handle(), status, callback.data)] { call(); };
}

void set_status(Event& event, cl_int status) {
    event.status = status;
    std::erase_if(event.callbacks, [&](const Event::Callback& callback) {
        if (status <= callback.status) {
            event.context->session.add_watchers(-1);
            event.context->session.run_on_helper(chore_for(event, callback));
        }
        return status <= callback.status;
    });
}

void tell_context_of_failure(const Event& event, cl_int status) {
    if (const auto& context = event.context; context->notify != nullptr) {
        const std::string message =
            context->session.lost()
                ? "the device is lost"
                : fmt::format("command {:#x} failed with error {}", event.work.type, status);
        context->session.run_on_helper([context, message] {
            call_back(context->notify, message.c_str(), nullptr, 0, context->notify_data)();
        });
    }
}

void finish(Event& event, const Done& done) {
    if (event.ended()) {
        return;
    }
    if (done.status != CL_SUCCESS) {
        event.queue->failed = true;
        tell_context_of_failure(event, done.status);
    }
    event.times_ns = done.times_ns;
    event.times_ns[0] -= std::min<uint64_t>(event.time_held.count(), event.times_ns[0]);
    if (event.work.brief) {
        *event.work.brief = std::chrono::nanoseconds(done.times_ns[3] - done.times_ns[2]) < brief_kernel;
    }
    set_status(event, any_failed(event.wait_list) ? failed_wait_list : std::min(done.status, CL_COMPLETE));
    event.held = false;
    event.wait_list.clear();
    event.dependents.clear();
    event.work = {event.work.type};
    event.queue->unfinished.erase(event.number);
}

void submit(const std::shared_ptr<Event>& event) {
    Task task{.finished = [event](const Done& done) { finish(*event, done); }};
    // One that must not run still takes its place in the order.
    event->doomed = any_failed(event->wait_list);
    if (!event->doomed && !std::holds_alternative<Marker>(event->work.command)) {
        task.command = std::move(event->work.command);
        task.host = event->work.host;
    }
    set_status(*event, CL_SUBMITTED);
    event->context->session.submit(std::move(task));
}

// Submits the commands that were waiting only for this event, and those that waited only for them.
void let_dependents_go(Event& first) {
    std::deque<std::shared_ptr<Event>> gone{first.shared_from_this()};
    for (; !gone.empty(); gone.pop_front()) {
        for (auto& dependent : std::exchange(gone.front()->dependents, {})) {
            if (--dependent->blockers == 0 && !dependent->ended()) {
                dependent->held = false;
                dependent->time_held = std::chrono::steady_clock::now() - dependent->enqueued;
                submit(dependent);
                gone.push_back(std::move(dependent));
            }
        }
    }
}

void find_blockers(const std::shared_ptr<Event>& event) {
    const auto wait_for = [&](const std::shared_ptr<Event>& other) {
        if (other->held) {
            other->dependents.push_back(event);
            ++event->blockers;
        }
    };
    std::ranges::for_each(event->wait_list, wait_for);
    const CommandQueue& queue = *event->queue;
    const bool in_order = (queue.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0;
    const bool is_fence = event->work.type == CL_COMMAND_MARKER || event->work.type == CL_COMMAND_BARRIER;
    if (!in_order && is_fence && event->wait_list.empty()) {
        for (const auto& [number, other] : queue.unfinished) {
            wait_for(other);
        }
    } else if (const auto before = queue.unfinished.find(in_order ? queue.newest : queue.newest_barrier);
               before != queue.unfinished.end()) {
        wait_for(before->second);
    }
}

WaitList events_of(cl_uint count, const cl_event* events, cl_int invalid) {
    WaitList list;
    for (cl_uint index = 0; index < count; ++index) {
        list.push_back(Event::from(events[index], invalid).shared_from_this());
        require(list.back()->context == list.front()->context, CL_INVALID_CONTEXT);
    }
    return list;
}

void wait_for_events(cl_uint count, const cl_event* events) {
    require(count != 0 && events != nullptr, CL_INVALID_VALUE);
    const WaitList list = events_of(count, events, CL_INVALID_EVENT);
    auto next = list.begin();
    list.front()->context->session.wait([&] {
        next = std::find_if_not(next, list.end(), [](const auto& event) { return event->ended(); });
        return next == list.end();
    });
    require(!any_failed(list), failed_wait_list);
}

void flush(CommandQueue& queue) {
    queue.context->session.flush();
    require(!queue.context->session.lost(), lost_status);
}

void finish_queue(CommandQueue& queue) {
    const auto kept = queue.shared_from_this();
    const uint64_t last = queue.newest;
    queue.context->session.wait(
        [&] { return queue.unfinished.empty() || queue.unfinished.begin()->first > last; });
    require(!std::exchange(queue.failed, false) && !queue.context->session.lost(), CL_OUT_OF_RESOURCES);
}

Work marker(CommandQueue& /*queue*/) {
    return {CL_COMMAND_MARKER};
}

Work barrier(CommandQueue& /*queue*/) {
    return {CL_COMMAND_BARRIER};
}

void old_marker(CommandQueue& queue, cl_event* event) {
    require(event != nullptr, CL_INVALID_VALUE);
    enqueue(queue, marker(queue), {}, event);
}

void old_barrier(CommandQueue& queue) {
    enqueue(queue, barrier(queue), {}, nullptr);
}

void old_wait(CommandQueue& queue, cl_uint count, const cl_event* events) {
    require(count != 0 && events != nullptr, CL_INVALID_VALUE);
    events_of(count, events, CL_INVALID_EVENT);
    enqueue(queue, barrier(queue), wait_list_for(queue, count, events), nullptr);
}

std::shared_ptr<Event> create_user_event(Context& context) {
    auto event = std::make_shared<Event>();
    event->context = context.shared_from_this();
    event->work.type = CL_COMMAND_USER;
    event->status = CL_SUBMITTED;
    return event;
}

void set_user_event(Event& event, cl_int status) {
    require(!event.queue, CL_INVALID_EVENT);
    require(status <= CL_COMPLETE, CL_INVALID_VALUE);
    require(!event.ended(), CL_INVALID_OPERATION);
    set_status(event, status);
    event.held = false;
    let_dependents_go(event);
    event.context->session.wake();
}

void on_status(Event& event, cl_int status, void (*function)(cl_event, cl_int, void*), void* data) {
    require(function != nullptr && status >= CL_COMPLETE && status <= CL_SUBMITTED, CL_INVALID_VALUE);
    if (event.status <= status) {
        parting_chores().push_back(chore_for(event, {status, function, data}));
        return;
    }
    event.callbacks.push_back({status, function, data});
    event.context->session.add_watchers(1);
    event.context->session.flush();
}

// A program that polls must see progress.
void catch_up(Event& event) {
    if (event.queue && !event.ended()) {
        event.context->session.poll();
    }
}

Bytes event_info(Event& event, cl_event_info name) {
    switch (name) {
        case CL_EVENT_COMMAND_QUEUE:
            return value(event.queue ? event.queue->handle() : nullptr);
        case CL_EVENT_CONTEXT:
            return value(event.context->handle());
        case CL_EVENT_COMMAND_TYPE:
            return value(event.work.type);
        case CL_EVENT_COMMAND_EXECUTION_STATUS:
            catch_up(event);
            return value(event.status);
        case CL_EVENT_REFERENCE_COUNT:
            return value(event.references());
        default:
            throw Refused{CL_INVALID_VALUE};
    }
}

Bytes profiling_info(Event& event, cl_profiling_info name) {
    require(name >= CL_PROFILING_COMMAND_QUEUED && name <= CL_PROFILING_COMMAND_COMPLETE, CL_INVALID_VALUE);
    catch_up(event);
    require(event.queue && (event.queue->properties & CL_QUEUE_PROFILING_ENABLE) != 0 &&
                event.status == CL_COMPLETE,
            CL_PROFILING_INFO_NOT_AVAILABLE);
    return value(
        event.times_ns[std::min<cl_uint>(name, CL_PROFILING_COMMAND_END) - CL_PROFILING_COMMAND_QUEUED]);
}

}  // namespace

WaitList wait_list_for(const CommandQueue& queue, cl_uint count, const cl_event* events) {
    require((count == 0) == (events == nullptr), CL_INVALID_EVENT_WAIT_LIST);
    WaitList list = events_of(count, events, CL_INVALID_EVENT_WAIT_LIST);
    require(list.empty() || list.front()->context == queue.context, CL_INVALID_CONTEXT);
    return list;
}

void enqueue(CommandQueue& queue, Work work, WaitList wait_list, cl_event* handle) {
    Session& session = queue.context->session;
    require(!session.lost(), lost_status);
    const bool blocking = work.blocking;
    const bool worth_sending = work.brief && !*work.brief;
    const auto event = std::make_shared<Event>();
    event->context = queue.context;
    event->queue = queue.shared_from_this();
    event->work = std::move(work);
    event->wait_list = std::move(wait_list);
    find_blockers(event);
    event->number = ++queue.newest;
    queue.unfinished.emplace_hint(queue.unfinished.end(), event->number, event);
    if (event->work.type == CL_COMMAND_BARRIER) {
        queue.newest_barrier = event->number;
    }
    if (event->blockers == 0) {
        event->held = false;
        submit(event);
    } else {
        event->enqueued = std::chrono::steady_clock::now();
    }

    if (blocking) {
        session.wait([&] { return event->ended(); });
        check(event->status);
    } else if (worth_sending) {
        session.flush();
    } else {
        session.flush_if_due();
    }
    if (handle != nullptr) {
        *handle = event->hand_out();
    }
}

void fail_held_commands(const Session& session) {
    WaitList held;
    for (cl_event handle : Event::living()) {
        if (Event& event = Event::from(handle);
            event.queue && event.held && &event.context->session == &session) {
            held.push_back(event.shared_from_this());
        }
    }
    for (const auto& event : held) {
        finish(*event, {.status = lost_status});
    }
}

void add_event_entries(cl_icd_dispatch& table) {
    table.clFlush = Entry<flush>::plain;
    table.clFinish = Entry<finish_queue>::plain;
    table.clEnqueueMarkerWithWaitList = Entry<marker>::command;
    table.clEnqueueBarrierWithWaitList = Entry<barrier>::command;
    table.clEnqueueMarker = Entry<old_marker>::plain;
    table.clEnqueueBarrier = Entry<old_barrier>::plain;
    table.clEnqueueWaitForEvents = Entry<old_wait>::plain;

    table.clWaitForEvents = Entry<wait_for_events>::plain;
    table.clCreateUserEvent = Entry<create_user_event>::creator;
    table.clSetUserEventStatus = Entry<set_user_event>::plain;
    table.clSetEventCallback = Entry<on_status>::plain;
    table.clRetainEvent = Entry<Event::retain>::plain;
    table.clReleaseEvent = Entry<Event::release>::plain;
    table.clGetEventInfo = Entry<event_info>::query;
    table.clGetEventProfilingInfo = Entry<profiling_info>::query;
}

}  // namespace vmcg::opencl
