// Whatever hands out leases in a simulation: the real scheduler, or a model of another policy.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>

#include "scheduler/scheduler.hpp"

namespace vmcg::sim {

using sched::Decision;
using sched::DomainId;
using sched::Duration;
using sched::Lease;
using sched::Share;
using sched::Time;

// The calls mean what Scheduler's do.
class Arbiter {
public:
    virtual ~Arbiter() = default;

    // Throws std::invalid_argument on a refusal.
    virtual DomainId add(Time now, const std::string& name, const Share& share) = 0;
    virtual void want(Time now, DomainId id) = 0;
    virtual void yielded(Time now, DomainId id, bool wants_more) = 0;
    virtual void used(Time /*now*/, DomainId /*id*/, Duration /*measured*/) {}
    virtual std::span<const Decision> decide(Time now) = 0;
    [[nodiscard]] virtual std::optional<Time> next_deadline() const = 0;
    [[nodiscard]] virtual Duration tslice() const = 0;
};

class Vmcg : public Arbiter {
public:
    explicit Vmcg(const sched::Params& params, sched::TraceSink trace = {})
        : scheduler("gpu0", params, std::move(trace)) {}

    DomainId add(Time now, const std::string& name, const Share& share) override;
    // As in the mediator, a domain's debt is kept under its name until it returns.
    void remove(Time now, DomainId id);

    void want(Time now, DomainId id) override { scheduler.want(now, id); }
    void yielded(Time now, DomainId id, bool wants_more) override { scheduler.yielded(now, id, wants_more); }
    void used(Time now, DomainId id, Duration measured) override {
        if (scheduler.params().overlap) {
            scheduler.used(now, id, measured);
        }
    }
    std::span<const Decision> decide(Time now) override { return scheduler.decide(now); }
    [[nodiscard]] std::optional<Time> next_deadline() const override { return scheduler.next_deadline(); }
    [[nodiscard]] Duration tslice() const override { return scheduler.params().tslice; }

    sched::Scheduler scheduler;

private:
    std::map<DomainId, std::string> names_;
    std::map<std::string, sched::Debt> debts_;
};

inline DomainId Vmcg::add(Time now, const std::string& name, const Share& share) {
    const auto added = scheduler.add(now, name, share, debts_[name]);
    if (const auto* refusal = std::get_if<sched::Refusal>(&added)) {
        throw std::invalid_argument(refusal->message);
    }
    names_[std::get<DomainId>(added)] = name;
    return std::get<DomainId>(added);
}

inline void Vmcg::remove(Time now, DomainId id) {
    debts_[names_.at(id)] = scheduler.remove(now, id);
}

}  // namespace vmcg::sim
