#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "common/prompt_thread.hpp"

namespace vmcg::compute {

// Runs one client's slow work in order, on a thread that lasts only while there is some. A driver may
// hold a lock of the context for a whole build, so all that takes such a lock comes here too.
class Errands : public std::enable_shared_from_this<Errands> {
public:
    void add(std::function<void()> errand) {
        const std::lock_guard lock(mutex_);
        waiting_.push_back(std::move(errand));
        if (!running_) {
            std::thread([self = shared_from_this()] { self->run(); }).detach();
            running_ = true;
        }
    }

private:
    void run() {
        set_thread_prompt(false);
        for (;;) {
            std::function<void()> errand;  // outlives the lock, since dropping it may add another
            {
                const std::lock_guard lock(mutex_);
                running_ = !waiting_.empty();
                if (!running_) {
                    return;
                }
                errand = std::move(waiting_.front());
                waiting_.pop_front();
            }
            errand();
        }
    }

    std::mutex mutex_;
    std::deque<std::function<void()>> waiting_;
    bool running_ = false;
};

}  // namespace vmcg::compute
