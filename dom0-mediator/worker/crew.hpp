// The engines of a worker each have a thread, but one doorbell and one bell between them. Whichever
// thread answers one of those wakes the others that it may have been meant for, so a worker that uses a
// single engine has no thread in between.
#pragma once

#include <array>
#include <atomic>

#include "common/fd.hpp"
#include "dom0-mediator/worker/worker_page.hpp"

namespace vmcg {

class Crew {
public:
    explicit Crew(const vmcg_channel& channel);

    int nudge_fd(size_t engine) const { return nudges_[engine].get(); }
    // An engine is in use from its first request. Until then it leaves listening to those that are.
    void set_in_use(size_t engine) { in_use_ |= 1U << engine; }
    bool listens(size_t engine) const { return in_use_ == 0 || in_use(engine); }
    // Set it before looking at the ring for the last time.
    void set_awaits_request(size_t engine, bool awaits) { awaits_request_[engine] = awaits; }

    // Requests of all engines, modulo 2^32.
    void count_completion() { completed_.fetch_add(1, std::memory_order_relaxed); }
    uint32_t completed() const { return completed_.load(std::memory_order_relaxed); }

    // Wakes the engines that sleep on a ring with a request in it.
    void pass_on_doorbell();
    // Wakes the other engines that are in use, or all of them.
    void pass_on_bell(size_t from, bool to_all) const;

private:
    bool in_use(size_t engine) const { return (in_use_ & 1U << engine) != 0; }

    const vmcg_channel& channel_;
    std::array<Fd, engine_names.size()> nudges_;
    std::array<std::atomic<bool>, engine_names.size()> awaits_request_{};
    std::atomic<unsigned> in_use_ = 0;
    std::atomic<uint32_t> completed_ = 0;
};

}  // namespace vmcg
