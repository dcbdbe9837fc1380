// The process's conversation with its worker.
//
// Messages gather in an outbox until someone flushes or waits. A thread that waits fetches the replies
// itself, for all threads, so a blocking call involves no other. A helper thread does that only while
// something must go on without the program: a callback, a large transfer, or commands that had to stay
// behind. It also runs the callbacks.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>

#include "guest-frontend/opencl/host_box.hpp"
#include "guest-frontend/opencl/link.hpp"
#include "guest-frontend/opencl/lock.hpp"

namespace vmcg::opencl {

// What calls return, and events end with, once the worker is gone.
inline constexpr cl_int lost_status = CL_OUT_OF_RESOURCES;

struct Task {
    // A Read or a Write may be of any size. Its bytes are those of `host`, if that is set.
    Command command;
    HostBox host;
    std::function<void(const Done&)> finished;
};

// It is never destroyed. Its functions need the lock, and those that talk to the worker let go of it.
class Session {
public:
    // The newest session, which may be lost. Null before the first.
    static Session* latest();
    // A session that has just answered. If there can be none, this says why and returns null.
    static Session* working();
    static void abandon_after_fork();

    const DeviceDescription& device() const { return device_; }
    const Limits& limits() const { return *limits_; }
    bool lost() const { return link_ == nullptr; }
    Id new_id();

    // The answer's status may be an error. Throws if there is no answer.
    Answer call(decltype(Call::what) what);
    // For destructors, so it keeps the lock.
    void release(Id id);
    // Tasks run in the order of these calls. It keeps the lock.
    void submit(Task task);

    void flush();
    // Flushes if a batch has gathered.
    void flush_if_due();
    // Flushes, and takes the replies that are there.
    void poll();
    // Until `done`, which must become true by a reply or before wake(). Throws if the worker is lost first.
    void wait(const std::function<bool()>& done);
    void wake();

    // While there are watchers, commands are followed to their end even if nobody waits for them.
    void add_watchers(int count) { watchers_ += count; }
    void run_on_helper(Chore chore);
    // It runs once, when the worker is lost.
    void set_on_loss(Chore chore) { on_loss_ = std::move(chore); }

private:
    struct Flight {
        Task task;
        size_t inline_bytes = 0;
        bool large = false;
        std::optional<Done> opened;  // of a large one, whose next Done is its close's
    };

    explicit Session(std::shared_ptr<Link> link) : link_(std::move(link)) {}
    static Session* open();

    bool stage(Task& task);
    void stage_ready();
    uint32_t exchange(uint16_t flags);
    void receive(bool may_sleep);
    void accept(Answer& answer);
    void accept(Done& done);
    void move_bytes(const HostBox& host, bool writes);
    bool use_link(const std::function<int(Link&)>& use);
    void lose();
    void sleep_on(std::condition_variable& condition);
    bool needs_following() const;
    void rouse_helper();
    void help();

    std::shared_ptr<Link> link_;
    DeviceDescription device_;
    std::optional<Limits> limits_;
    Id last_id_ = 0;
    std::vector<Id> free_ids_;

    Stream outbox_;
    Stream inbox_;
    Bytes room_;  // the receiver's
    uint32_t last_call_ = 0;
    std::map<uint32_t, std::optional<Answer>> calls_;
    std::deque<Task> ready_;      // not in the outbox yet
    std::deque<Flight> flights_;  // without their Done
    size_t inline_bytes_ = 0;
    size_t reads_ = 0;
    size_t unflushed_ = 0;
    bool transfer_open_ = false;

    // Each of these is one thread's at a time.
    bool sending_ = false;
    bool receiving_ = false;
    bool moving_ = false;  // The receiver is using the program's memory without the lock.
    std::condition_variable changed_;

    int watchers_ = 0;
    std::vector<Chore> helper_chores_;
    Chore on_loss_;
    bool has_helper_ = false;
    bool forked_ = false;
    std::condition_variable helper_wanted_;
};

}  // namespace vmcg::opencl
