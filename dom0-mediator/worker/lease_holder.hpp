#pragma once

#include <array>
#include <mutex>
#include <optional>

#include "common/rate_limit.hpp"
#include "dom0-mediator/worker/worker_page.hpp"
#include "scheduler/anticipation.hpp"

namespace vmcg {

// The worker's side of its lease, which all of its engines share. Thread-safe.
class LeaseHolder {
public:
    LeaseHolder(WorkerPage& page, int bell) : page_(page), bell_(bell) {}

    // An engine has work that needs the device. Returns the lease under which it may start a piece of
    // it now. After None the lease has been asked for, and its doorbell will ring.
    sched::Lease acquire(size_t engine, Nanos now);

    // The engine is about to sleep. Gives the lease up if that is due, and otherwise may return a time
    // at which to call again.
    std::optional<Nanos> settle(size_t engine, bool in_flight, Nanos now);

    Nanos tslice() const { return Nanos(page_.tslice_ns.load(std::memory_order_relaxed)); }

private:
    sched::Lease mode(LeaseWord lease) const;
    void report(ReportWord word);

    WorkerPage& page_;
    int bell_;
    std::mutex mutex_;
    ReportWord reported_;
    unsigned waiting_ = 0;  // a bit for each engine that was refused and has not been let in since
    unsigned busy_ = 0;
    std::array<Nanos, engine_names.size()> counted_to_{};
    std::optional<Nanos> dry_since_;
    sched::Anticipation anticipation_;
};

}  // namespace vmcg
