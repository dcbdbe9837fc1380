#include "scheduler/scheduler.hpp"

#include <algorithm>
#include <initializer_list>
#include <stdexcept>
#include <utility>
#include <vector>

#include "scheduler/books.hpp"
#include "scheduler/dispatcher.hpp"
#include "scheduler/policy.hpp"
#include "scheduler/trace.hpp"

namespace vmcg::sched {
namespace {

Duration not_negative(Duration duration) {
    return std::max(duration, Duration{});
}

}  // namespace

struct Scheduler::State {
    State(std::string device, const Params& params, TraceSink trace)
        : policy(std::move(device)), books(params), sink(std::move(trace)) {}

    void record(Call call, Time now, std::initializer_list<std::int64_t> fields,
                std::string_view name = {}) const {
        if (sink) {
            sink(format_record({call, std::max(now, books.now()), fields, std::string(name)}));
        }
    }

    void record_params(Time now) const {
        const Params& params = books.params();
        record(Call::Params, now,
               {params.tslice.count(), params.ratelimit.count(), params.overlap, params.overrun.count()});
    }

    // The domain with the books brought up to `now`, or null with nothing changed.
    Domain* at(Time now, DomainId id) {
        Domain* domain = books.find(id);
        if (domain != nullptr) {
            books.advance(now);
        }
        return domain;
    }

    void apply_policy(const std::vector<DomainId>& ids) {
        for (const DomainId id : ids) {
            books.set_share(*books.find(id), policy.share(id), policy.weight(id));
        }
    }

    Policy policy;
    Books books;
    Dispatcher dispatcher{books};
    TraceSink sink;
};

Scheduler::Scheduler(std::string device, const Params& params, TraceSink trace) {
    if (const auto refusal = check(params)) {
        throw std::invalid_argument(refusal->message);
    }
    state_ = std::make_unique<State>(std::move(device), params, std::move(trace));
    if (state_->sink) {
        state_->sink(kTraceHeader);
    }
    state_->record_params(Time{});
}

Scheduler::Scheduler(Scheduler&&) noexcept = default;
Scheduler& Scheduler::operator=(Scheduler&&) noexcept = default;
Scheduler::~Scheduler() = default;

std::variant<DomainId, Refusal> Scheduler::add(Time now, std::string name, const Share& share,
                                               const Debt& debt) {
    if (auto refusal = state_->policy.check_add(name, share)) {
        return std::move(*refusal);
    }
    const Duration one_percent = not_negative(now - debt.since.value_or(now)) / 100;
    const Debt owed{not_negative(debt.credit), not_negative(debt.cap - share.cap * one_percent),
                    not_negative(debt.reserve - share.reserve * one_percent)};
    state_->books.advance(now);
    const DomainId id = state_->books.add(share, owed).id;
    state_->record(Call::Add, now,
                   {id, share.weight, share.cap, share.reserve, owed.credit.count(), owed.cap.count(),
                    owed.reserve.count()},
                   name);
    state_->policy.add(id, std::move(name), share);
    return id;
}

Debt Scheduler::remove(Time now, DomainId id) {
    Domain* domain = state_->at(now, id);
    if (domain == nullptr) {
        return {};
    }
    state_->record(Call::Remove, now, {id});
    const Debt debt = state_->books.remove(*domain);
    state_->apply_policy(state_->policy.remove(id));
    return debt;
}

std::optional<Refusal> Scheduler::set_share(Time now, DomainId id, const Share& share) {
    if (auto refusal = state_->policy.check_share(id, share)) {
        return refusal;
    }
    state_->books.advance(now);
    state_->apply_policy(state_->policy.set_share(id, share));
    state_->record(Call::Share, now, {id, share.weight, share.cap, share.reserve});
    return std::nullopt;
}

std::optional<Refusal> Scheduler::set_params(Time now, const Params& params) {
    if (auto refusal = check(params)) {
        return refusal;
    }
    state_->books.advance(now);
    state_->books.set_params(params);
    state_->record_params(now);
    return std::nullopt;
}

std::optional<Refusal> Scheduler::set_transfer(Time now, DomainId from, DomainId to, int percent) {
    if (auto refusal = state_->policy.check_transfer(from, to, percent)) {
        return refusal;
    }
    state_->books.advance(now);
    state_->apply_policy(state_->policy.set_transfer(from, to, percent));
    state_->record(Call::Transfer, now, {from, to, percent});
    return std::nullopt;
}

void Scheduler::want(Time now, DomainId id) {
    if (Domain* domain = state_->at(now, id)) {
        state_->books.want(*domain);
        state_->record(Call::Want, now, {id});
    }
}

void Scheduler::yielded(Time now, DomainId id, bool wants_more) {
    if (Domain* domain = state_->at(now, id)) {
        state_->books.yielded(*domain, wants_more);
        state_->record(Call::Yielded, now, {id, wants_more});
    }
}

// The books are not advanced, since the split of the time up to `now` needs every holder's reading.
void Scheduler::used(Time now, DomainId id, Duration measured) {
    Domain* domain = state_->books.find(id);
    if (domain != nullptr && measured > Duration{}) {
        state_->books.used(now, *domain, measured);
        state_->record(Call::Used, now, {id, measured.count()});
    }
}

std::span<const Decision> Scheduler::decide(Time now) {
    state_->books.advance(now);
    const std::span<const Decision> decisions = state_->dispatcher.decide();
    if (state_->sink) {
        state_->sink(format_record(decide_record(state_->books.now(), decisions)));
    }
    return decisions;
}

std::optional<Time> Scheduler::next_deadline() const {
    return state_->dispatcher.next_deadline();
}

Account Scheduler::account(Time now, DomainId id) {
    Domain* domain = state_->at(now, id);
    if (domain == nullptr) {
        return {};
    }
    state_->record(Call::Settle, now, {});
    Account account = state_->books.account(*domain);
    account.entitlement = state_->policy.entitlement(id);
    return account;
}

Ledger Scheduler::ledger(Time now) {
    state_->books.advance(now);
    state_->record(Call::Settle, now, {});
    return state_->books.ledger();
}

std::optional<Time> Scheduler::revoked_at(DomainId id) const {
    const Domain* domain = state_->books.find(id);
    if (domain == nullptr || domain->phase < Phase::Draining) {
        return std::nullopt;
    }
    return domain->revoked_at;
}

const Params& Scheduler::params() const {
    return state_->books.params();
}

}  // namespace vmcg::sched
