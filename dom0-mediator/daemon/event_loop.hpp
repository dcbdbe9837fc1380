// The mediator's one thread: thin owners of sd-event's loop and sources.
//
// A callback may destroy the source that called it, but must not use its own captures afterwards.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "common/rate_limit.hpp"

struct sd_event;
struct sd_event_source;

namespace vmcg {

// Runs until SIGINT or SIGTERM, which the caller has blocked.
void run_event_loop();

class EventSource {
public:
    EventSource(const EventSource&) = delete;
    EventSource& operator=(const EventSource&) = delete;

protected:
    explicit EventSource(std::function<void()> callback);
    ~EventSource();
    static int dispatch(void* self);

    sd_event_source* source_ = nullptr;

private:
    std::function<void()> callback_;
};

// Calls back while a descriptor is readable or has hung up. It must not outlive the descriptor.
class Watch : EventSource {
public:
    Watch(int fd, std::function<void()> callback);
    void wait_for_writable(bool writable);
    void set_enabled(bool enabled);
};

class Timer : EventSource {
public:
    explicit Timer(std::function<void()> callback);
    // Calls back once, at a monotonic_now() time, in place of any call that was due.
    void set(Nanos when);
    void set_after(Nanos delay) { set(monotonic_now() + delay); }
    void cancel();
};

// A Watch on a descriptor that a guest or a worker can make readable as often as it likes. Past the
// limit the descriptor is left alone for a while, so nothing is lost and nobody else is delayed.
class LimitedWatch {
public:
    LimitedWatch(int fd, RateLimit limit, std::function<void()> callback);

private:
    RateLimit limit_;
    Timer resume_;
    Watch watch_;
};

}  // namespace vmcg
