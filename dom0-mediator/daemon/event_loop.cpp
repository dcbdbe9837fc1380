#include "dom0-mediator/daemon/event_loop.hpp"

#include <spdlog/spdlog.h>
#include <systemd/sd-event.h>

#include <csignal>
#include <system_error>

namespace vmcg {
namespace {

void check(int status, const char* what) {
    if (status < 0) {
        throw std::system_error(-status, std::generic_category(), what);
    }
}

sd_event* loop() {
    static sd_event* const event = [] {
        sd_event* created = nullptr;
        check(sd_event_new(&created), "cannot create the event loop");
        return created;
    }();
    return event;
}

}  // namespace

void run_event_loop() {
    // Not sd_event_exit(), after which the loop would refuse the watches that shutting down makes.
    bool stopped = false;
    const auto stop = [](sd_event_source*, const signalfd_siginfo*, void* flag) {
        *static_cast<bool*>(flag) = true;
        return 0;
    };
    for (const int signal : {SIGINT, SIGTERM}) {
        check(sd_event_add_signal(loop(), nullptr, signal, stop, &stopped), "cannot watch for signals");
    }
    while (!stopped) {
        check(sd_event_run(loop(), UINT64_MAX), "the event loop failed");
    }
}

EventSource::EventSource(std::function<void()> callback) : callback_(std::move(callback)) {}

EventSource::~EventSource() {
    sd_event_source_disable_unref(source_);
}

int EventSource::dispatch(void* self) {
    // An exception cannot cross sd-event, and one domain's failure must not end the daemon.
    try {
        static_cast<EventSource*>(self)->callback_();
    } catch (const std::exception& error) {
        spdlog::error("{}", error.what());
    }
    return 0;
}

Watch::Watch(int fd, std::function<void()> callback) : EventSource(std::move(callback)) {
    const auto handler = [](sd_event_source*, int, uint32_t, void* self) { return dispatch(self); };
    check(sd_event_add_io(loop(), &source_, fd, EPOLLIN, handler, static_cast<EventSource*>(this)),
          "cannot watch a descriptor");
}

void Watch::wait_for_writable(bool writable) {
    sd_event_source_set_io_events(source_, writable ? EPOLLOUT : EPOLLIN);
}

void Watch::set_enabled(bool enabled) {
    sd_event_source_set_enabled(source_, enabled ? SD_EVENT_ON : SD_EVENT_OFF);
}

Timer::Timer(std::function<void()> callback) : EventSource(std::move(callback)) {
    constexpr uint64_t accuracy_us = 1;
    const auto handler = [](sd_event_source*, uint64_t, void* self) { return dispatch(self); };
    check(sd_event_add_time(loop(), &source_, CLOCK_MONOTONIC, UINT64_MAX, accuracy_us, handler,
                            static_cast<EventSource*>(this)),
          "cannot create a timer");
}

void Timer::set(Nanos when) {
    sd_event_source_set_time(source_, std::chrono::ceil<std::chrono::microseconds>(when).count());
    sd_event_source_set_enabled(source_, SD_EVENT_ONESHOT);
}

void Timer::cancel() {
    sd_event_source_set_enabled(source_, SD_EVENT_OFF);
}

LimitedWatch::LimitedWatch(int fd, RateLimit limit, std::function<void()> callback)
    : limit_(limit),
      resume_([this] { watch_.set_enabled(true); }),
      watch_(fd, [this, callback = std::move(callback)] {
          if (limit_.allow(monotonic_now())) {
              callback();
          } else {
              watch_.set_enabled(false);
              resume_.set(limit_.next_allowed());
          }
      }) {}

}  // namespace vmcg
