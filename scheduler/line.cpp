#include "scheduler/line.hpp"

namespace vmcg::sched {
namespace {

Time reserve_due(const Domain& domain) {
    return domain.filled_at + domain.reserve.time_to_zero();
}

double deadline(const Domain& domain, double request) {
    return domain.purse.spent + request / domain.purse.weight;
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
        throttled_.insert({domain.filled_at + domain.cap.time_to_zero(), domain.id, &domain});
        return;
    }
    place(domain, par, slice);
    if (domain.reserve) {
        reserved_.insert({reserve_due(domain), domain.id, &domain});
    }
}

void Line::erase(const Domain& domain) {
    in_credit_.erase(domain.id);
    ahead_.erase(domain.id);
    reserved_.erase(domain.id);
    throttled_.erase(domain.id);
}

Domain* Line::first(double par, double slice, Time now) {
    if (!reserved_.empty() && reserved_.front().key <= now) {
        return reserved_.front().domain;
    }
    const auto move_first = [&](Queue<double>& from) {
        Domain& domain = *from.front().domain;
        from.erase(domain.id);
        place(domain, par, slice);
    };
    while (!ahead_.empty() && ahead_.front().key <= par) {
        move_first(ahead_);
    }
    // Par falls back when a creditor returns.
    while (!in_credit_.empty() && in_credit_.front().domain->purse.spent > par) {
        move_first(in_credit_);
    }
    const Queue<double>& queue = in_credit_.empty() ? ahead_ : in_credit_;
    return queue.empty() ? nullptr : queue.front().domain;
}

Domain* Line::released(Time now) const {
    return !throttled_.empty() && throttled_.front().key <= now ? throttled_.front().domain : nullptr;
}

std::optional<Time> Line::next_release() const {
    return throttled_.empty() ? std::nullopt : std::optional(throttled_.front().key);
}

void Line::place(Domain& domain, double par, double slice) {
    if (domain.purse.spent > par) {
        ahead_.insert({domain.purse.spent, domain.id, &domain});
    } else {
        in_credit_.insert({deadline(domain, slice), domain.id, &domain});
    }
}

}  // namespace vmcg::sched
