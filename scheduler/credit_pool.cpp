#include "scheduler/credit_pool.hpp"

#include <algorithm>

namespace vmcg::sched {
namespace {

constexpr double kRebaseAt = 0x1p36;
// Above the rounding of a virtual time below kRebaseAt.
constexpr double kRounding = 1e-3;

}  // namespace

void CreditPool::open(Purse& purse, double weight, double credit, Time now) {
    purse = {.own_weight = weight,
             .weight = weight,
             .actual_mark = actual_income_,
             .nominal_mark = nominal_income_};
    set_credit(purse, credit, now);
    total_own_weight_ += weight;
}

void CreditPool::close(Purse& purse) {
    post(purse);
    total_own_weight_ -= purse.own_weight;
}

void CreditPool::reweigh(Purse& purse, double own_weight, double weight, Time now) {
    post(purse);
    const double kept = credit(purse, now);
    total_own_weight_ += own_weight - purse.own_weight;
    if (purse.competing) {
        competing_weight_ += weight - purse.weight;
    }
    purse.own_weight = own_weight;
    purse.weight = weight;
    set_credit(purse, kept, now);
}

void CreditPool::join(Purse& purse, Time now) {
    post(purse);
    set_credit(purse, credit(purse, now), now);
    purse.competing = true;
    ++competitors_;
    competing_weight_ += purse.weight;
    competing_credit_ += purse.credit_then;
}

void CreditPool::leave(Purse& purse, double keep, double extra_savings, Time now) {
    post(purse);
    const double had = credit(purse, now);
    purse.competing = false;
    purse.extra_savings = extra_savings;
    if (--competitors_ == 0) {
        competing_weight_ = 0;
        competing_credit_ = 0;
    } else {
        competing_weight_ -= purse.weight;
        competing_credit_ -= had;
    }
    if (had > keep) {
        // The debtor may be away at this moment, every time, and would then sink without end.
        forgone_ = std::min(forgone_, savings_) + had - keep;
        forgone_ -= advance(forgone_);
    }
    set_credit(purse, std::min(had, keep), now);
}

void CreditPool::charge(Purse& purse, double cost, Time now) {
    if (!purse.competing) {
        set_credit(purse, credit(purse, now) - cost, now);
        return;
    }
    purse.spent += cost / purse.weight;
    competing_credit_ -= cost;
    unpaid_ += cost;
}

void CreditPool::limit_debt(Purse& competitor, double debt) {
    const double excess = (competitor.spent - virtual_time_) * competitor.weight - debt;
    if (excess > 0) {
        competitor.spent -= excess / competitor.weight;
        competing_credit_ += excess;
    }
}

void CreditPool::pay(double elapsed) {
    if (competitors_ == 0) {
        return;
    }
    actual_income_ += unpaid_ / competing_weight_;
    nominal_income_ += unpaid_ / total_own_weight_;
    // Debt to a domain that has left is worked off no faster than the clock runs, so that a creditor
    // which is away for a moment finds it still there.
    advance(unpaid_ + elapsed);
    forgone_ -= advance(forgone_);
    unpaid_ = 0;
}

// Moves virtual time towards the point where the competitors' credits sum to zero. If that point is
// behind, because a debtor left or a saver joined, it stands still until the point has caught up.
double CreditPool::advance(double most) {
    const double income = std::clamp(-competing_credit_, 0.0, most);
    if (income > 0) {
        virtual_time_ += income / competing_weight_;
        competing_credit_ += income;
    }
    return income;
}

double CreditPool::credit(const Purse& purse, Time now) const {
    const double earned = (virtual_time_ - purse.spent) * purse.weight;
    if (purse.competing) {
        return earned;
    }
    // Beside a far lighter domain, virtual time would pay out more than the whole device.
    const double whole_device = purse.credit_then + amount(now - purse.since);
    return std::min({earned, whole_device, std::max(purse.credit_then, savings_ + purse.extra_savings)});
}

double CreditPool::par() const {
    const double behind = competing_credit_ < 0 ? -competing_credit_ / competing_weight_ : 0;
    return virtual_time_ + behind + kRounding;
}

void CreditPool::post(Purse& purse) const {
    const double actual = purse.competing ? (actual_income_ - purse.actual_mark) * purse.weight : 0;
    const double nominal = (nominal_income_ - purse.nominal_mark) * purse.own_weight;
    if (actual > nominal) {
        purse.borrowed += actual - nominal;
    } else {
        purse.lent += nominal - actual;
    }
    purse.actual_mark = actual_income_;
    purse.nominal_mark = nominal_income_;
}

bool CreditPool::needs_rebase() const {
    return std::max(virtual_time_, actual_income_) > kRebaseAt;
}

void CreditPool::rebase(std::span<Purse* const> purses) {
    competing_credit_ = 0;
    for (Purse* purse : purses) {
        post(*purse);
        purse->actual_mark = 0;
        purse->nominal_mark = 0;
        purse->spent -= virtual_time_;
        if (purse->competing) {
            competing_credit_ -= purse->spent * purse->weight;
        }
    }
    virtual_time_ = 0;
    actual_income_ = 0;
    nominal_income_ = 0;
}

void CreditPool::set_credit(Purse& purse, double credit, Time now) const {
    purse.spent = virtual_time_ - credit / purse.weight;
    purse.since = now;
    purse.credit_then = credit;
}

}  // namespace vmcg::sched
