// What the program's handles point to.
#pragma once

#include <chrono>
#include <unordered_set>

#include "guest-frontend/opencl/session.hpp"

// After rules.hpp, which chooses the version.
#include <CL/cl_icd.h>

namespace vmcg::opencl {

const cl_icd_dispatch* dispatch_table();

// The loader finds our functions through the first word of every handle.
struct Dispatched {
    const cl_icd_dispatch* dispatch = dispatch_table();
};

}  // namespace vmcg::opencl

struct _cl_platform_id : vmcg::opencl::Dispatched {};
struct _cl_device_id : vmcg::opencl::Dispatched {};
struct _cl_context : vmcg::opencl::Dispatched {};
struct _cl_command_queue : vmcg::opencl::Dispatched {};
struct _cl_event : vmcg::opencl::Dispatched {};
struct _cl_mem : vmcg::opencl::Dispatched {};
struct _cl_sampler : vmcg::opencl::Dispatched {};
struct _cl_program : vmcg::opencl::Dispatched {};
struct _cl_kernel : vmcg::opencl::Dispatched {};

namespace vmcg::opencl {

cl_platform_id the_platform();
cl_device_id the_device();
// Throws unless the list is empty and null, or names the device.
void check_devices(cl_uint count, const cl_device_id* devices);
// Throws unless the device is of this type.
void check_device_type(cl_device_type type);

// An object lives while the program or another object refers to it. Only the program's references count
// in queries.
template <typename Self, typename Struct, cl_int invalid>
class Object : public Struct, public std::enable_shared_from_this<Self> {
public:
    using Handle = Struct*;

    Object() { living().insert(this); }
    Object(const Object&) = delete;
    Object& operator=(const Object&) = delete;
    ~Object() { living().erase(this); }

    static Self& from(Handle handle, cl_int otherwise = invalid) {
        require(living().contains(handle), otherwise);
        return static_cast<Self&>(*handle);
    }
    static std::unordered_set<Handle>& living() {
        static auto* const handles = new std::unordered_set<Handle>;
        return *handles;
    }

    Handle handle() { return this; }
    cl_uint references() const { return references_; }
    // Gives the program a reference.
    Handle hand_out() {
        if (references_++ == 0) {
            self_ = this->shared_from_this();
        }
        return this;
    }

    static void retain(Self& object) { object.hand_out(); }
    static void release(Self& object) {
        require(object.references_ != 0, invalid);
        if (--object.references_ == 0) {
            const auto last = std::move(object.self_);
        }
    }

private:
    cl_uint references_ = 0;
    std::shared_ptr<Self> self_;
};

// The program's destructor callbacks. They run newest first.
class Farewells {
public:
    Farewells() = default;
    Farewells(const Farewells&) = delete;
    Farewells& operator=(const Farewells&) = delete;
    ~Farewells() {
        if (session_ != nullptr) {
            session_->add_watchers(-static_cast<int>(chores_.size()));
            parting_chores().insert(parting_chores().end(), chores_.rbegin(), chores_.rend());
        }
    }

    void add(Session& session, Chore chore) {
        chores_.push_back(std::move(chore));
        session_ = &session;
        session.add_watchers(1);
    }

private:
    Session* session_ = nullptr;
    std::vector<Chore> chores_;
};

// An object of the worker's.
class Remote {
public:
    explicit Remote(Session& session) : session_(session), id_(session.new_id()) {}
    Remote(const Remote&) = delete;
    Remote& operator=(const Remote&) = delete;
    ~Remote() { session_.release(id_); }

    Id id() const { return id_; }

private:
    Session& session_;
    Id id_;
};

struct Context : Object<Context, _cl_context, CL_INVALID_CONTEXT> {
    explicit Context(Session& owner) : session(owner) {}

    Session& session;
    std::vector<cl_context_properties> properties;
    void (*notify)(const char*, const void*, size_t, void*) = nullptr;
    void* notify_data = nullptr;
    Farewells farewells;
};

struct Event;

struct CommandQueue : Object<CommandQueue, _cl_command_queue, CL_INVALID_COMMAND_QUEUE> {
    std::shared_ptr<Context> context;
    cl_command_queue_properties properties = 0;
    std::vector<cl_queue_properties> property_list;
    // Commands are numbered from 1.
    uint64_t newest = 0;
    uint64_t newest_barrier = 0;
    std::map<uint64_t, std::shared_ptr<Event>> unfinished;
    bool failed = false;  // on the device, since the last clFinish
};

struct Memory : Object<Memory, _cl_mem, CL_INVALID_MEM_OBJECT> {
    struct Map {
        HostBox host;
        Place place;
        Size3 region;
        bool writes;
    };

    explicit Memory(Context& owner) : context(owner.shared_from_this()), remote(owner.session) {}

    // Throws unless it is of that kind, and of the queue's context.
    void check_use(const CommandQueue& queue, bool image) const;
    void check_host_access(bool writes) const;
    // Where a box lies in the guest's copy, which is USE_HOST_PTR's memory or else made on first use.
    HostBox mirror(const Size3& origin, const Size3& region);
    // As OpenCL reports it. To us, the layers of a 1D array are rows.
    uint64_t slice_pitch() const;

    std::shared_ptr<Context> context;
    std::shared_ptr<Memory> parent;
    Farewells farewells;
    Remote remote;
    CreateMemory recipe{};
    Shape shape{};
    cl_mem_flags flags = 0;
    std::vector<cl_mem_properties> properties;
    HostBox whole;  // the guest's copy, with no address until there is one
    std::shared_ptr<void> allocation;
    std::vector<Map> maps;
};

struct Sampler : Object<Sampler, _cl_sampler, CL_INVALID_SAMPLER> {
    explicit Sampler(Context& owner) : context(owner.shared_from_this()), remote(owner.session) {}

    std::shared_ptr<Context> context;
    Remote remote;
    CreateSampler recipe{};
    std::vector<cl_sampler_properties> properties;
};

struct Program : Object<Program, _cl_program, CL_INVALID_PROGRAM> {
    enum class Origin { source, binary, link };

    bool executable() const {
        return status == CL_BUILD_SUCCESS && built.binary_type == CL_PROGRAM_BINARY_TYPE_EXECUTABLE;
    }

    std::shared_ptr<Context> context;
    Origin origin = Origin::source;
    Bytes code;
    cl_build_status status = CL_BUILD_NONE;
    std::string options;
    bool has_argument_info = false;
    Built built{};
    std::shared_ptr<Remote> remote;  // none unless it has a binary
    Bytes binary;                    // empty until it is asked for
    size_t kernel_count = 0;         // of the Kernels that the program has made
};

// What an enqueue asks for.
struct Work {
    cl_command_type type = 0;
    Command command;
    HostBox host;
    bool blocking = false;
    std::vector<std::shared_ptr<void>> uses;
    // Of a kernel: whether its last run was too short to be worth sending alone. The end updates it.
    std::shared_ptr<bool> brief;
};

struct Event : Object<Event, _cl_event, CL_INVALID_EVENT> {
    struct Callback {
        cl_int status;
        void (*function)(cl_event, cl_int, void*);
        void* data;
    };

    bool ended() const { return status <= CL_COMPLETE; }

    std::shared_ptr<Context> context;
    std::shared_ptr<CommandQueue> queue;  // none for a user event
    uint64_t number = 0;
    Work work;
    cl_int status = CL_QUEUED;
    std::vector<Callback> callbacks;
    std::vector<std::shared_ptr<Event>> wait_list;
    // A command is held until all that it waits for are ahead of it in the session's order.
    bool held = true;
    bool doomed = false;  // It will fail when its turn comes, because something that it waits for has.
    size_t blockers = 0;
    std::vector<std::shared_ptr<Event>> dependents;
    std::chrono::steady_clock::time_point enqueued;
    std::chrono::nanoseconds time_held{0};
    std::array<uint64_t, 4> times_ns{};
};

using WaitList = std::vector<std::shared_ptr<Event>>;

WaitList wait_list_for(const CommandQueue& queue, cl_uint count, const cl_event* events);
// Throws if the work is blocking and fails.
void enqueue(CommandQueue& queue, Work work, WaitList wait_list, cl_event* event);
// Fails the commands that are held behind user events.
void fail_held_commands(const Session& session);

// Makes the worker's object from `memory.recipe`, and fills it from `host` if the flags say so.
void realise(Memory& memory, void* host, uint64_t row_pitch, uint64_t slice_pitch);
// Throws unless they are valid, and returns them with what they inherit from `parent`, which may be null.
cl_mem_flags memory_flags(cl_mem_flags flags, const Memory* parent);
// A read or a write of the program's, checked.
Work transfer(cl_command_type type, Memory& memory, bool writes, const Place& place, const Size3& region,
              const HostBox& host, cl_bool blocking);
// An origin or a region.
inline Size3 size3(const size_t* given) {
    require(given != nullptr, CL_INVALID_VALUE);
    return {given[0], given[1], given[2]};
}
// The list, with its terminator. No property of memory is supported.
std::vector<cl_mem_properties> memory_properties(const cl_mem_properties* properties);

}  // namespace vmcg::opencl
