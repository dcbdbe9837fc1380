#include "scheduler/dispatcher.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace vmcg::sched {
namespace {

// With overlap, a second lease fills the gaps of the first. More would only slow each other down.
constexpr std::size_t kOverlapWidth = 2;
// Domains that wake in credit may hold leases on top of those, for as long as a slow frame takes.
constexpr std::size_t kMaxVisitors = 4;
constexpr int kVisitSlices = 3;
// Long blocks go on draining after their turns, and no new turn starts beside this many holders.
constexpr std::size_t kMaxHolders = 8;

// A turn of short commands, with what was in flight at its end, makes no more debt than this.
constexpr double kDeepDebtSlices = 3;

// A holder that seems queued for this many times Params::overrun may be running an endless command of its
// own.
constexpr int kQueueOverruns = 8;

// A Standing holder may queue any amount of work, so it must have been alone for longer than a
// neighbour pauses between frames.
constexpr Duration kAloneFor = std::chrono::milliseconds(100);

// A holder that does not fill the device nears its cap in ever smaller steps. What it overruns in one
// step of this length is carried forward.
constexpr Duration kShortestCapStep = std::chrono::microseconds(500);

}  // namespace

std::span<const Decision> Dispatcher::decide() {
    deadline_.reset();
    books_.release_throttled();
    for (Domain* holder : books_.holders()) {
        check_holder(*holder);
    }
    fill();
    // By index, since fill() appends. Each ended turn is refilled before the next is judged, so that
    // one waiter displaces one holder.
    for (std::size_t i = 0; i < books_.holders().size(); ++i) {
        Domain& holder = *books_.holders()[i];
        if (holder.lease != Lease::Turn) {
            continue;
        }
        if (books_.now() < holder.turn_ends) {
            preempt(holder);
        } else if (may_renew(holder)) {
            books_.begin_turn(holder);
        } else {
            revoke(holder);
            fill();
        }
    }
    for (Domain* holder : books_.holders()) {
        plan(*holder);
    }
    if (const auto release = books_.line().next_release()) {
        wake_by(*release);
    }

    decisions_.clear();
    for (Domain* domain : changed_) {
        const bool urgent = std::exchange(domain->urgent, false) && domain->lease == Lease::Turn;
        if (std::exchange(domain->announced, domain->lease) != domain->lease) {
            decisions_.push_back({domain->id, domain->lease, urgent});
        }
    }
    changed_.clear();
    return decisions_;
}

Dispatcher::Occupancy Dispatcher::occupancy() const {
    Occupancy count;
    for (const Domain* holder : books_.holders()) {
        if (holder->phase == Phase::Overdue) {
            continue;
        }
        ++(holder->phase == Phase::Draining ? count.draining
           : holder->visiting               ? count.visitors
                                            : count.turns);
        count.reservation_short |= holder->reserve.level > books_.slice();
    }
    return count;
}

std::size_t Dispatcher::width() const {
    return books_.params().overlap ? kOverlapWidth : 1;
}

// From when a holder's lease is Standing, if nobody else comes.
std::optional<Time> Dispatcher::standing_from(const Domain& holder) const {
    if (books_.active() > 1 || holder.cap) {
        return std::nullopt;
    }
    const auto company = books_.last_company();
    return company ? *company + kAloneFor : Time{};
}

void Dispatcher::check_holder(Domain& holder) {
    if (holder.phase == Phase::Draining && books_.now() >= holder.revoked_at + books_.params().overrun) {
        books_.set_phase(holder, Phase::Overdue);
    }
    if (holder.lease == Lease::Standing && (books_.active() > 1 || holder.cap)) {
        set_lease(holder, Lease::Turn);
        books_.begin_turn(holder);
    }
    if (holder.lease == Lease::Turn && holder.cap && books_.cap_left(holder) <= 0) {
        revoke(holder);
    }
}

// A domain that is granted a lease beside a stalled holder may get its own long command in first, at
// every turn. So it must not be deep in debt and ahead of that holder, or keep it from its reservation.
bool Dispatcher::must_wait_for_stall(const Domain& next) const {
    return std::ranges::any_of(books_.holders(), [&](const Domain* holder) {
        if (!holder->stalled()) {
            return false;
        }
        const bool deep_in_debt =
            books_.pool().credit(next.purse, books_.now()) < -kDeepDebtSlices * books_.slice();
        return holder->reserve.level > books_.slice() ||
               (deep_in_debt && next.purse.spent > holder->purse.spent);
    });
}

// Under the hold meter, until when nobody joins a holder that is queued behind an overrun. The commands of
// a third could run between its own, and be charged to it.
std::optional<Time> Dispatcher::queue_closed_until() const {
    if (books_.running() == books_.holders().size()) {
        return std::nullopt;
    }
    const Time until = books_.holders().back()->granted_at + kQueueOverruns * books_.params().overrun;
    return books_.now() < until ? std::optional(until) : std::nullopt;
}

void Dispatcher::fill() {
    for (const auto until : {books_.kept_free_until(), queue_closed_until()}) {
        if (until) {
            wake_by(*until);
            return;
        }
    }
    while (books_.line().anyone_waiting()) {
        const Occupancy count = occupancy();
        if (count.total() > 0 && !books_.params().overlap) {
            return;
        }
        Domain& next = *books_.first_in_line();
        const Claim claim = books_.rank_of(next, books_.params().tslice).claim;
        if (claim != Claim::Reserved && must_wait_for_stall(next)) {
            wake_by(books_.now() + books_.params().tslice);
            return;
        }
        const bool may_join =
            claim == Claim::Reserved || (claim == Claim::InCredit && !count.reservation_short);
        if (count.total() == 0 || (may_join && count.turns < width() && count.total() < kMaxHolders)) {
            grant(next, false);
        } else if (may_join && next.woke && count.visitors < kMaxVisitors) {
            grant(next, true);
        } else {
            return;
        }
    }
}

void Dispatcher::grant(Domain& domain, bool visiting) {
    domain.urgent = domain.light && books_.pool().credit(domain.purse, books_.now()) > 0 &&
                    books_.now() - domain.purse.since <= books_.params().tslice;
    domain.visiting = visiting;
    domain.granted_at = books_.now();
    books_.set_phase(domain, Phase::Holding);
    books_.begin_turn(domain);
    set_lease(domain, Lease::Turn);
}

void Dispatcher::revoke(Domain& holder) {
    holder.revoked_at = books_.now();
    books_.set_phase(holder, Phase::Draining);
    set_lease(holder, Lease::None);
}

bool Dispatcher::may_renew(Domain& holder) {
    const Params& params = books_.params();
    // Only its yield can show that it has got past an Overdue domain, and must start to pay.
    if (books_.running() < books_.holders().size()) {
        return false;
    }
    const Rank own = books_.rank_of(holder, params.tslice);
    if (own.claim == Claim::Ahead || books_.now() - holder.granted_at >= kVisitSlices * params.tslice) {
        holder.visiting = false;
    }
    const Occupancy count = occupancy();
    // Equals that hold side by side take the lead in turn, which is no reason to stop either.
    const bool well_ahead = books_.pool().competitors() > 1 && books_.lead(holder) > books_.slice() / 2;
    if (params.overlap && own.claim != Claim::Reserved && (well_ahead || count.reservation_short)) {
        return false;
    }
    if (holder.visiting || count.turns < width()) {
        return true;
    }
    const Domain* next = books_.first_in_line();
    if (count.turns > width() || next == nullptr) {
        return count.turns == width();
    }
    const Rank rival = books_.rank_of(*next, params.tslice);
    return own <= rival || (params.overlap && rival.claim == Claim::Ahead);
}

// Under the hold meter, a domain that wakes with the better claim cuts the holder's slice short.
void Dispatcher::preempt(Domain& holder) {
    const Params& params = books_.params();
    const Domain* next = params.overlap ? nullptr : books_.first_in_line();
    if (next == nullptr || !next->woke) {
        return;
    }
    const Rank rival = books_.rank_of(*next, params.tslice);
    if (rival.claim == Claim::Ahead || books_.rank_of(holder, holder.turn_ends - books_.now()) <= rival) {
        return;
    }
    const Time safe_until = holder.granted_at + params.ratelimit;
    if (books_.now() >= safe_until && holder.announced != Lease::None) {
        revoke(holder);
    } else {
        wake_by(std::max(safe_until, books_.now() + Duration(1)));
    }
}

void Dispatcher::set_lease(Domain& domain, Lease lease) {
    domain.lease = lease;
    changed_.push_back(&domain);
}

void Dispatcher::plan(Domain& holder) {
    const Params& params = books_.params();
    if (holder.phase == Phase::Draining) {
        wake_by(holder.revoked_at + params.overrun);
        // A waiter comes into credit as the block runs, and need not wait for its end.
        if (params.overlap && books_.line().anyone_waiting()) {
            wake_by(books_.now() + params.tslice);
        }
    }
    if (holder.lease != Lease::Turn) {
        return;
    }
    if (const auto standing = standing_from(holder)) {
        if (books_.now() >= *standing) {
            set_lease(holder, Lease::Standing);
            return;
        }
        wake_by(*standing);
    }
    wake_by(holder.turn_ends);
    if (holder.cap) {
        const double at_full_use = std::ceil(books_.cap_left(holder) / (1 - holder.cap.rate));
        const Duration step(std::llround(std::min(at_full_use, books_.slice())));
        wake_by(books_.now() + std::max(step, kShortestCapStep));
    }
}

void Dispatcher::wake_by(Time time) {
    deadline_ = std::min(time, deadline_.value_or(time));
}

}  // namespace vmcg::sched
