#include "scheduler/line.hpp"

#include <utility>

namespace vmcg::sched {
namespace {

Time reserve_due(const Domain& domain) {
    return domain.filled_at + domain.reserve.time_to_zero();
}

double deadline(const Domain& domain, double request) {
    return domain.purse.spent + request / domain.purse.weight;
}

double weight_key(const Domain& domain, double slice) {
    return domain.ahead ? domain.purse.spent : deadline(domain, slice);
}

}  // namespace

Rank rank(const Domain& domain, double par, double request, Time now) {
    if (domain.reserve && reserve_due(domain) <= now) {
        return {Claim::Reserved, amount(reserve_due(domain) - now)};
    }
    if (domain.purse.spent <= par) {
        return {Claim::InCredit, deadline(domain, request)};
    }
    return {Claim::Ahead, domain.purse.spent};
}

void Line::insert(Domain& domain, double par, double slice) {
    if (domain.phase == Phase::Throttled) {
        const Time release = domain.filled_at + domain.cap.time_to_zero();
        domain.by_time = throttled_.insert({release, domain.id, &domain}).first;
        return;
    }
    domain.ahead = domain.purse.spent > par;
    domain.by_weight =
        (domain.ahead ? ahead_ : in_credit_).insert({weight_key(domain, slice), domain.id, &domain}).first;
    if (domain.reserve) {
        domain.by_time = reserved_.insert({reserve_due(domain), domain.id, &domain}).first;
    }
}

void Line::erase(Domain& domain) {
    const bool throttled = domain.phase == Phase::Throttled;
    if (!throttled) {
        (domain.ahead ? ahead_ : in_credit_).erase(domain.by_weight);
    }
    if (const auto place = std::exchange(domain.by_time, std::nullopt)) {
        (throttled ? throttled_ : reserved_).erase(*place);
    }
}

Domain* Line::first(double par, double slice, Time now) {
    if (!reserved_.empty() && reserved_.begin()->key <= now) {
        return reserved_.begin()->domain;
    }
    while (!ahead_.empty() && ahead_.begin()->key <= par) {
        move(*ahead_.begin()->domain, slice);
    }
    // Par falls back when a creditor returns.
    while (!in_credit_.empty() && in_credit_.begin()->domain->purse.spent > par) {
        move(*in_credit_.begin()->domain, slice);
    }
    const Queue<double>& queue = in_credit_.empty() ? ahead_ : in_credit_;
    return queue.empty() ? nullptr : queue.begin()->domain;
}

Domain* Line::released(Time now) const {
    return !throttled_.empty() && throttled_.begin()->key <= now ? throttled_.begin()->domain : nullptr;
}

std::optional<Time> Line::next_release() const {
    return throttled_.empty() ? std::nullopt : std::optional(throttled_.begin()->key);
}

void Line::move(Domain& domain, double slice) {
    auto node = (domain.ahead ? ahead_ : in_credit_).extract(domain.by_weight);
    domain.ahead = !domain.ahead;
    node.value().key = weight_key(domain, slice);
    domain.by_weight = (domain.ahead ? ahead_ : in_credit_).insert(std::move(node)).position;
}

}  // namespace vmcg::sched
