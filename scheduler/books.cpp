#include "scheduler/books.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "scheduler/anticipation.hpp"

namespace vmcg::sched {
namespace {

// A busy capped domain runs and pauses once in this many slices, which by default is the 30 ms of Xen's
// credit scheduler. A shorter period would spend a small cap on getting started.
constexpr double kCapPeriodSlices = 3;

// A domain that pauses stays owed for this many of its longest recent waits. A synchronous guest that
// loses its turn a few times in a row waits for a neighbour's whole block each time.
constexpr double kWaitsOwed = 3;
constexpr double kWaitDecay = 7.0 / 8;

// After an overrun, domains may be owed this many times its length: two leases may have caused one each.
// The allowance fades slowly enough for a 90% reservation to catch up, and a hang earns no endless monopoly.
constexpr double kOverrunsOwed = 2;
constexpr double kOverrunFade = 1.0 / 16;
constexpr double kMostOwedForOverruns = 5e9;

Duration rounded(double nanoseconds) {
    return Duration(std::llround(nanoseconds));
}

Duration overdraft(double level) {
    return rounded(std::max(0.0, -level));
}

bool competes(Phase phase) {
    return phase == Phase::Waiting || phase == Phase::Holding || phase == Phase::Draining;
}

void set_rates(Domain& domain, const Share& share) {
    domain.cap.set_rate(share.cap < 100 ? share.cap / 100.0 : 0);
    domain.reserve.set_rate(share.reserve / 100.0);
}

}  // namespace

// Makes a change that may move the domain's place in the line.
template <typename Change>
void Books::amend(Domain& domain, Change change) {
    fill_allowances(domain);
    if (!domain.wants()) {
        change();
        return;
    }
    line_.erase(domain);
    change();
    line_.insert(domain, pool_.par(), slice());
    if (domain.cap.level < 0 || domain.phase == Phase::Throttled) {
        enqueue(domain, domain.woke);
    }
}

Books::Books(const Params& params) {
    domains_.reserve(kMaxDomains);
    set_params(params);
}

void Books::advance(Time now) {
    const double elapsed = amount(std::max(now, now_) - now_);
    now_ = std::max(now, now_);
    note_overruns(elapsed);
    charge_holders(elapsed);
    // A stalled device has no time to spare, with which debts could be worked off.
    pool_.pay(std::ranges::any_of(holders_, &Domain::stalled) ? 0 : elapsed);
    for (Domain* domain : used_outside_lease_) {
        charge_outside_lease(*domain);
    }
    used_outside_lease_.clear();
    if (pool_.needs_rebase()) {
        rebase();
    }
}

void Books::note_overruns(double elapsed) {
    overrun_owed_ = std::max(0.0, overrun_owed_ - kOverrunFade * elapsed);
    for (const Domain* holder : holders_) {
        if (holder->phase == Phase::Overdue) {
            const double owed = kOverrunsOwed * amount(now_ - holder->revoked_at);
            overrun_owed_ = std::max(overrun_owed_, std::min(owed, kMostOwedForOverruns));
        }
    }
}

void Books::charge_holders(double elapsed) {
    double total = 0;
    for (Domain* holder : holders_) {
        holder->measured = holder->bill.believe(holder->measured, elapsed);
        total += holder->measured;
    }
    if (elapsed == 0 && total == 0) {
        return;
    }
    const std::size_t payers = running();
    if (!holders_.empty()) {
        fullness_.observe(total, elapsed);
    }
    const Bill::Interval all{elapsed, total, holders_.size(), line_.anyone_waiting()};
    for (std::size_t i = 0; i < holders_.size(); ++i) {
        Domain* holder = holders_[i];
        const double measured = std::exchange(holder->measured, 0);
        const double even_part = i < payers ? elapsed / static_cast<double>(payers) : 0;
        const double cost = params_.overlap ? holder->bill.charge(measured, all) : even_part;
        const double reserve_before = holder->reserve.level;
        fill_allowances(*holder);
        holder->charged += cost;
        holder->cap.spend(params_.overlap ? measured / fullness_.full_speed() : cost);
        holder->reserve.spend(cost);

        const bool alone =
            pool_.competitors() == (holder->purse.competing ? 1 : 0) && payers == holders_.size();
        if (alone && holders_.size() == 1) {
            holder->reserve.level = std::clamp(holder->reserve.level, std::min(reserve_before, -slice()),
                                               std::max(reserve_before, 0.0));
        }
        // An Overdue domain earns only as the others spend, so by itself it would run into debt.
        if (holder->purse.competing || !alone) {
            pool_.charge(holder->purse, cost, now_);
        }
    }
}

// The hold meter cannot see whether a lease beside an Overdue domain runs, or only queues on a device
// that does one command at a time. It is taken to queue until some domain has got past.
std::size_t Books::running() const {
    if (params_.overlap) {
        return holders_.size();
    }
    const auto blocker = std::ranges::find(holders_, false, &Domain::overtaken);
    return std::min(holders_.size(), static_cast<std::size_t>(blocker - holders_.begin()) + 1);
}

// What the end of a lease shows about the other holders: either it got past them, or they may have been
// queued behind it. Those could not run or yield, so their time for both starts now.
void Books::end_lease(const Domain& leaving) {
    if (!leaving.holds()) {
        return;
    }
    const bool blocked_others = params_.overlap ? leaving.stalled() : !leaving.overtaken;
    bool earlier = true;
    for (Domain* holder : holders_) {
        if (holder == &leaving) {
            earlier = false;
        } else if (earlier && holder->phase >= Phase::Draining && holder->revoked_at <= leaving.granted_at) {
            holder->overtaken = true;
        } else if (blocked_others && !holder->overtaken) {
            unblock(*holder);
        }
    }
}

void Books::unblock(Domain& holder) {
    if (holder.phase == Phase::Holding) {
        holder.turn_ends = now_ + params_.tslice;
    } else {
        holder.revoked_at = now_;
        holder.unblocked = true;
        set_phase(holder, Phase::Draining);
    }
    if (!params_.overlap) {
        holder.waited_since_join += now_ - holder.granted_at;
    }
}

void Books::charge_outside_lease(Domain& domain) {
    const double cost = std::exchange(domain.outside_lease, 0);
    amend(domain, [&] {
        domain.charged += cost;
        domain.cap.spend(cost);
        domain.reserve.spend(cost);
        pool_.charge(domain.purse, cost, now_);
        pool_.pay(0);
    });
}

void Books::rebase() {
    std::vector<Purse*> purses;
    std::vector<Domain*> queued;
    for (Domain& domain : domains_) {
        if (domain.present) {
            purses.push_back(&domain.purse);
        }
        if (domain.wants()) {
            line_.erase(domain);
            queued.push_back(&domain);
        }
    }
    pool_.rebase(purses);
    for (Domain* domain : queued) {
        line_.insert(*domain, pool_.par(), slice());
    }
}

Domain& Books::add(const Share& share, const Debt& debt) {
    if (free_ids_.empty()) {
        free_ids_.push_back(static_cast<DomainId>(domains_.size()));
        domains_.emplace_back();
    }
    const DomainId id = free_ids_.back();
    free_ids_.pop_back();
    Domain& domain = domains_[id];
    domain = {.id = id, .present = true, .filled_at = now_, .phase_since = now_};
    domain.cap.level = -amount(debt.cap);
    domain.reserve.level = -amount(debt.reserve);
    set_rates(domain, share);
    pool_.open(domain.purse, share.weight, -amount(debt.credit), now_);
    return domain;
}

Debt Books::remove(Domain& domain) {
    end_lease(domain);
    set_phase(domain, Phase::Idle);
    pool_.close(domain.purse);
    lent_by_removed_ += domain.purse.lent;
    borrowed_by_removed_ += domain.purse.borrowed;
    domain.present = false;
    free_ids_.push_back(domain.id);
    Debt debt{overdraft(pool_.credit(domain.purse, now_)), overdraft(domain.cap.level),
              overdraft(domain.reserve.level)};
    if (debt.cap + debt.reserve > Duration{}) {
        debt.since = now_;
    }
    return debt;
}

void Books::set_share(Domain& domain, const Share& share, double weight) {
    amend(domain, [&] {
        set_rates(domain, share);
        pool_.reweigh(domain.purse, share.weight, weight, now_);
    });
}

void Books::set_params(const Params& params) {
    params_ = params;
    pool_.set_savings(slice());
    for (Domain* holder : holders_) {
        holder->turn_ends = std::min(holder->turn_ends, now_ + params.tslice);
    }
    // Deadlines depend on the slice, and this sorts the line again.
    rebase();
}

void Books::want(Domain& domain) {
    if (domain.phase == Phase::Idle) {
        domain.light = domain.rhythm.wake(now_);
        enqueue(domain, true);
    }
}

void Books::yielded(Domain& domain, bool wants_more) {
    end_lease(domain);
    if (domain.holds() && domain.unblocked && !wants_more && !params_.overlap) {
        awaited_ = {domain.id, now_ + Anticipation::kDefaultMaximum};
    }
    if (domain.phase == Phase::Idle && wants_more) {
        want(domain);
    } else if (domain.holds() && wants_more) {
        domain.light = false;
        enqueue(domain, false);
    } else if (domain.phase != Phase::Idle && !wants_more) {
        domain.rhythm.rest(now_);
        if (domain.phase == Phase::Overdue) {
            set_phase(domain, Phase::Draining);  // so that it leaves on the usual terms
        }
        set_phase(domain, Phase::Idle);
    }
    domain.lease = domain.announced = Lease::None;
}

std::optional<Time> Books::kept_free_until() const {
    if (!awaited_ || now_ >= awaited_->until) {
        return std::nullopt;
    }
    const Domain& domain = domains_[awaited_->id];
    const bool still_away = domain.present && domain.phase == Phase::Idle && domain.unblocked;
    return still_away ? std::optional(awaited_->until) : std::nullopt;
}

void Books::used(Time now, Domain& domain, Duration measured) {
    if (domain.holds() && std::max(now, now_) > domain.granted_at) {
        domain.measured += amount(measured);
        return;
    }
    if (domain.outside_lease == 0) {
        used_outside_lease_.push_back(&domain);
    }
    domain.outside_lease += amount(measured);
}

void Books::release_throttled() {
    while (Domain* domain = line_.released(now_)) {
        domain->woke = true;
        set_phase(*domain, Phase::Waiting);
    }
}

void Books::enqueue(Domain& domain, bool woke) {
    fill_allowances(domain);
    domain.woke = woke;
    set_phase(domain, domain.cap.level < 0 ? Phase::Throttled : Phase::Waiting);
}

void Books::set_phase(Domain& domain, Phase phase) {
    if (domain.wants()) {
        line_.erase(domain);
    }
    fill_allowances(domain);
    count_time(domain);
    if (active_ > 1) {
        last_company_ = now_;
    }
    const bool held = domain.holds();
    active_ -= domain.phase != Phase::Idle ? 1 : 0;
    active_ += phase != Phase::Idle ? 1 : 0;
    domain.phase = phase;

    if (domain.holds() && !held) {
        domain.overtaken = domain.unblocked = false;
        holders_.push_back(&domain);
    } else if (held && !domain.holds()) {
        std::erase(holders_, &domain);
    }
    if (competes(phase) && !domain.purse.competing) {
        pool_.join(domain.purse, now_);
        domain.waited_since_join = {};
    } else if (!competes(phase) && domain.purse.competing) {
        // Credit beyond the savings is kept only if the domain came by it through being made to wait.
        const double owed = std::max(domain.purse.credit_then, slice()) + amount(domain.waited_since_join);
        // A desktop waits a little for every frame, and must not save all of that up for a burst.
        domain.recent_wait = std::max(amount(domain.waited_since_join), kWaitDecay * domain.recent_wait);
        const double most = std::min(slice() + kWaitsOwed * domain.recent_wait, most_owed());
        if (phase == Phase::Overdue) {
            // It has not paused, and may only be queued behind another, so it goes on earning.
            pool_.leave(domain.purse, most_owed(), most_owed(), now_);
        } else {
            pool_.leave(domain.purse, std::min(owed, most), 0, now_);
        }
    }
    if (domain.wants()) {
        line_.insert(domain, pool_.par(), slice());
    }
}

void Books::begin_turn(Domain& holder) {
    holder.turn_ends = now_ + params_.tslice;
    fill_allowances(holder);
    // Every turn is charged to both accounts, so that the domain gets the greater of its two shares and
    // not their sum. The account with the lesser share would sink for ever, so its debt is cut.
    if (rank_of(holder, params_.tslice).claim == Claim::Reserved) {
        pool_.limit_debt(holder.purse, slice());
    }
    holder.reserve.level = std::clamp(holder.reserve.level, -slice(), most_owed());
    // An underrun of the cap is carried forward as far as the domain is owed time. Otherwise one that
    // its weight keeps below its cap would save up for a burst. What an overrun took from it shows as
    // the other's debt, and not as its own credit.
    const double owed = std::max({overrun_owed_, pool_.credit(holder.purse, now_), holder.reserve.level});
    holder.cap.level = std::min(holder.cap.level, holder.cap.rate * cap_period() + owed);
}

void Books::fill_allowances(Domain& domain) const {
    const double elapsed = amount(now_ - std::exchange(domain.filled_at, now_));
    if (domain.phase >= Phase::Waiting) {
        domain.cap.fill(elapsed);
        domain.reserve.fill(elapsed);
    } else {
        domain.cap.fill_up_to(elapsed, domain.cap.rate * cap_period());
        domain.reserve.fill_up_to(elapsed, 0);
    }
}

void Books::count_time(Domain& domain) const {
    const Duration elapsed = now_ - std::exchange(domain.phase_since, now_);
    if (domain.holds()) {
        domain.held += elapsed;
    } else if (domain.wants()) {
        domain.waited += elapsed;
        domain.waited_since_join += elapsed;
    }
}

Domain* Books::find(DomainId id) {
    return id < domains_.size() && domains_[id].present ? &domains_[id] : nullptr;
}

double Books::cap_left(const Domain& holder) const {
    return holder.cap.level + holder.cap.rate * (1 - holder.cap.rate) * cap_period();
}

Account Books::account(Domain& domain) {
    pool_.post(domain.purse);
    count_time(domain);
    return {.credit = rounded(pool_.credit(domain.purse, now_)),
            .lent = rounded(domain.purse.lent),
            .borrowed = rounded(domain.purse.borrowed),
            .charged = rounded(domain.charged),
            .held = domain.held,
            .waited = domain.waited};
}

Ledger Books::ledger() {
    double lent = lent_by_removed_;
    double borrowed = borrowed_by_removed_;
    for (Domain& domain : domains_) {
        if (domain.present) {
            pool_.post(domain.purse);
            lent += domain.purse.lent;
            borrowed += domain.purse.borrowed;
        }
    }
    return {rounded(lent), rounded(borrowed)};
}

double Books::cap_period() const {
    return kCapPeriodSlices * slice();
}

// The longest that one neighbour's turn can keep a domain waiting.
double Books::most_owed() const {
    return amount(params_.tslice + params_.overrun) + overrun_owed_;
}

}  // namespace vmcg::sched
