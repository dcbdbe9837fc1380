#include "dom0-mediator/worker/lease_holder.hpp"

namespace vmcg {

using sched::Lease;

Lease LeaseHolder::mode(LeaseWord lease) const {
    return lease.generation == reported_.yielded ? Lease::None : static_cast<Lease>(lease.mode);
}

void LeaseHolder::report(ReportWord word) {
    if (word.yielded != reported_.yielded || word.wants != reported_.wants) {
        reported_ = word;
        page_.report.store(word);
        ring_bell(bell_);
    }
}

Lease LeaseHolder::acquire(size_t engine, Nanos now) {
    const std::lock_guard lock(mutex_);
    const unsigned bit = 1U << engine;
    if (dry_since_) {
        anticipation_.observe(now - *dry_since_);
        dry_since_.reset();
    }
    const LeaseWord lease = page_.lease.load();
    if (mode(lease) == Lease::None) {
        waiting_ |= bit;
        if (lease.generation == reported_.yielded) {
            report({reported_.yielded, 1});
        }
        return Lease::None;
    }
    if ((busy_ & bit) != 0) {
        page_.engines[engine].busy_ns += (now - counted_to_[engine]).count();
    }
    counted_to_[engine] = now;
    waiting_ &= ~bit;
    busy_ |= bit;
    return mode(lease);
}

std::optional<Nanos> LeaseHolder::settle(size_t engine, bool in_flight, Nanos now) {
    const std::lock_guard lock(mutex_);
    const unsigned bit = 1U << engine;
    if ((busy_ & bit) != 0 && !in_flight) {
        page_.engines[engine].busy_ns += (now - counted_to_[engine]).count();
        busy_ &= ~bit;
        if (busy_ == 0 && waiting_ == 0) {
            dry_since_ = now;
        }
    }
    const LeaseWord lease = page_.lease.load();
    if (busy_ != 0 || lease.generation == reported_.yielded || mode(lease) == Lease::Standing) {
        return std::nullopt;
    }
    if (mode(lease) == Lease::Turn) {
        if (waiting_ != 0) {
            return std::nullopt;  // That engine is about to wake.
        }
        const Nanos until = dry_since_ ? *dry_since_ + anticipation_.window() : now;
        if (now < until) {
            return until;
        }
    }
    report({lease.generation, waiting_ != 0 ? 1U : 0U});
    return std::nullopt;
}

}  // namespace vmcg
