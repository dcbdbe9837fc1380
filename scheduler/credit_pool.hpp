// Credit, debt and the ledger, in O(1) per operation.
//
// Income is never handed out domain by domain. The pool keeps a virtual time, the income so far per
// unit of weight, and each purse keeps what it has spent per unit of weight; credit is the difference
// times the weight. Amounts are nanoseconds, as doubles.
#pragma once

#include <cstddef>
#include <span>

#include "scheduler/scheduler.hpp"

namespace vmcg::sched {

inline double amount(Duration duration) {
    return static_cast<double>(duration.count());
}

struct Purse {
    double own_weight = 0;
    double weight = 0;  // after the operator's transfers
    double spent = 0;   // per unit of weight
    bool competing = false;

    // When it last joined or left the competition, and its credit then.
    Time since{};
    double credit_then = 0;
    double extra_savings = 0;

    double lent = 0;
    double borrowed = 0;
    // The pool's two running incomes when the ledger last included this purse.
    double actual_mark = 0;
    double nominal_mark = 0;
};

class CreditPool {
public:
    // The most credit that idling can earn.
    void set_savings(double savings) { savings_ = savings; }

    void open(Purse& purse, double weight, double credit, Time now);
    // The purse must have left.
    void close(Purse& purse);
    // Keeps the credit, so that a debt is repaid at the new weight.
    void reweigh(Purse& purse, double own_weight, double weight, Time now);

    void join(Purse& purse, Time now);
    // Credit above `keep` goes to the domains that are in debt for it. `extra_savings` is what it may
    // earn while away, on top of the usual.
    void leave(Purse& purse, double keep, double extra_savings, Time now);

    void charge(Purse& purse, double cost, Time now);
    void limit_debt(Purse& competitor, double debt);
    // Pays out what was charged since the last call, `elapsed` ago.
    void pay(double elapsed);

    [[nodiscard]] double credit(const Purse& purse, Time now) const;
    // The most that a competitor may have spent without being ahead of the others.
    [[nodiscard]] double par() const;
    [[nodiscard]] std::size_t competitors() const { return competitors_; }

    // Brings the purse's `lent` and `borrowed` up to date.
    void post(Purse& purse) const;

    // Virtual time is moved back to zero before it grows coarser than a nanosecond at the largest
    // weight. rebase() must be given every open purse.
    [[nodiscard]] bool needs_rebase() const;
    void rebase(std::span<Purse* const> purses);

private:
    void set_credit(Purse& purse, double credit, Time now) const;
    // Returns what it paid out.
    double advance(double most);

    double savings_ = 0;
    double virtual_time_ = 0;
    double total_own_weight_ = 0;

    std::size_t competitors_ = 0;
    double competing_weight_ = 0;
    double competing_credit_ = 0;
    double unpaid_ = 0;
    double forgone_ = 0;  // given up by leavers, and not yet paid to their debtors

    // Income per unit of weight: as it is paid, and as it would be if every domain were busy.
    double actual_income_ = 0;
    double nominal_income_ = 0;
};

}  // namespace vmcg::sched
