// The real scheduler, with every decision checked against the rules of scheduler.hpp. It knows only
// what went in and came out, and throws at the first breach.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>
#include <string>

#include "scheduler/sim/arbiter.hpp"

namespace vmcg::sim {

class Referee final : public Vmcg {
public:
    using Vmcg::Vmcg;

    void remove(Time now, DomainId id) {
        wanting_.erase(id);
        holders_.erase(id);
        Vmcg::remove(now, id);
    }

    void want(Time now, DomainId id) override {
        if (!holders_.contains(id)) {
            wanting_.insert(id);
        }
        Vmcg::want(now, id);
    }

    void yielded(Time now, DomainId id, bool wants_more) override {
        holders_.erase(id);
        wanting_.erase(id);
        if (wants_more) {
            wanting_.insert(id);
        }
        Vmcg::yielded(now, id, wants_more);
    }

    std::span<const Decision> decide(Time now) override {
        const auto require = [now](bool holds, const char* rule) {
            if (!holds) {
                throw std::logic_error("broken at " + std::to_string(now.count()) + " ns: " + rule);
            }
        };
        const sched::Params& params = scheduler.params();
        const std::span<const Decision> decisions = Vmcg::decide(now);
        for (const Decision& decision : decisions) {
            require(std::ranges::count(decisions, decision.id, &Decision::id) == 1,
                    "one decision for a domain");
            const auto held = holders_.find(decision.id);
            if (held == holders_.end()) {
                require(decision.lease != Lease::None, "only a holder is revoked");
                require(wanting_.erase(decision.id) == 1, "only a domain that wants a lease gets one");
                const auto overdue = [&](const auto& other) {
                    return other.second.lease == Lease::None && now >= other.second.since + params.overrun;
                };
                require(params.overlap || std::ranges::all_of(holders_, overdue),
                        "the hold meter has one holder at a time");
            } else {
                require(held->second.lease != Lease::None, "a revoked domain yields before its next lease");
                require(held->second.lease != decision.lease, "a decision changes something");
            }
            holders_[decision.id] = {decision.lease, now};
        }
        for (const auto& [id, held] : holders_) {
            require(held.lease != Lease::Standing || holders_.size() + wanting_.size() == 1,
                    "only a lone domain has a Standing lease");
            require(held.lease != Lease::Turn || next_deadline(), "a Turn has a deadline");
            require(scheduler.revoked_at(id).has_value() == (held.lease == Lease::None),
                    "revoked_at() knows who is revoked");
        }
        require(next_deadline().value_or(Time::max()) > now, "the deadline is in the future");
        return decisions;
    }

private:
    struct Held {
        Lease lease;
        Time since;
    };

    std::set<DomainId> wanting_;
    std::map<DomainId, Held> holders_;
};

}  // namespace vmcg::sim
