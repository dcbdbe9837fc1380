// The state of a device's domains: their phases, their accounts, and what time does to both. The
// Dispatcher reads it to choose who holds a lease. Arguments have been checked by the Scheduler.
#pragma once

#include <cstddef>
#include <vector>

#include "scheduler/credit_pool.hpp"
#include "scheduler/domain.hpp"
#include "scheduler/line.hpp"

namespace vmcg::sched {

class Books {
public:
    explicit Books(const Params& params);

    // Charges for the time up to `now`, at which the calls below then take place.
    void advance(Time now);

    Domain& add(const Share& share, const Debt& debt);
    Debt remove(Domain& domain);
    // `weight` is what the operator's transfers leave it with.
    void set_share(Domain& domain, const Share& share, double weight);
    void set_params(const Params& params);

    void want(Domain& domain);
    void yielded(Domain& domain, bool wants_more);
    // Is charged by the next advance().
    void used(Time now, Domain& domain, Duration measured);

    // Moves the domains whose cap accounts have refilled from Throttled to Waiting.
    void release_throttled();
    void set_phase(Domain& domain, Phase phase);
    // Starts a slice for a holder, on whichever account has the better claim.
    void begin_turn(Domain& holder);

    [[nodiscard]] Domain* find(DomainId id);
    [[nodiscard]] Domain* first_in_line() { return line_.first(pool_.par(), slice(), now_); }
    [[nodiscard]] Rank rank_of(const Domain& domain, Duration request) const {
        return rank(domain, pool_.par(), amount(request), now_);
    }
    // How far a competitor is ahead of the others, in device time.
    [[nodiscard]] double lead(const Domain& domain) const {
        return (domain.purse.spent - pool_.par()) * domain.purse.weight;
    }
    // What a capped holder may still overdraw before its lease is revoked.
    [[nodiscard]] double cap_left(const Domain& holder) const;
    // All but the entitlement.
    Account account(Domain& domain);
    Ledger ledger();

    [[nodiscard]] Time now() const { return now_; }
    [[nodiscard]] const Params& params() const { return params_; }
    [[nodiscard]] double slice() const { return amount(params_.tslice); }
    [[nodiscard]] const CreditPool& pool() const { return pool_; }
    [[nodiscard]] const Line& line() const { return line_; }
    // In the order of their grants.
    [[nodiscard]] const std::vector<Domain*>& holders() const { return holders_; }
    // How many of the first holders are taken to be on the device, and pay for it.
    [[nodiscard]] std::size_t running() const;
    // A worker does not wait for a synchronous guest once it is revoked. If it spent its whole turn queued
    // behind an overrun, the device is kept free instead, for the guest's next block.
    [[nodiscard]] std::optional<Time> kept_free_until() const;
    // The number of domains that are not Idle, and the last time at which it was above one.
    [[nodiscard]] std::size_t active() const { return active_; }
    [[nodiscard]] std::optional<Time> last_company() const { return last_company_; }

private:
    struct Awaited {
        DomainId id;
        Time until;
    };

    template <typename Change>
    void amend(Domain& domain, Change change);
    void enqueue(Domain& domain, bool woke);
    void fill_allowances(Domain& domain) const;
    void count_time(Domain& domain) const;
    void note_overruns(double elapsed);
    void charge_holders(double elapsed);
    void charge_outside_lease(Domain& domain);
    void end_lease(const Domain& leaving);
    void unblock(Domain& holder);
    void rebase();
    [[nodiscard]] double cap_period() const;
    [[nodiscard]] double most_owed() const;

    Params params_;
    Time now_{};
    CreditPool pool_;
    Fullness fullness_;
    Line line_;

    std::vector<Domain> domains_;  // by id; reserved in full, since the queues point into it
    std::vector<DomainId> free_ids_;
    std::vector<Domain*> holders_;
    std::vector<Domain*> used_outside_lease_;
    std::size_t active_ = 0;
    std::optional<Time> last_company_;
    std::optional<Awaited> awaited_;
    double overrun_owed_ = 0;  // what recent overruns add to most_owed()

    double lent_by_removed_ = 0;
    double borrowed_by_removed_ = 0;
};

}  // namespace vmcg::sched
