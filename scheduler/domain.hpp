// All that the scheduler keeps about one domain.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "scheduler/bill.hpp"
#include "scheduler/credit_pool.hpp"
#include "scheduler/scheduler.hpp"

namespace vmcg::sched {

enum class Phase : std::uint8_t {
    Idle,
    Throttled,  // wants a lease, and its cap account is overdrawn
    Waiting,    // wants a lease
    Holding,
    Draining,  // revoked, and has not yielded
    Overdue,   // has been draining for so long that the others no longer wait for it
};

// An account that fills at a fixed fraction of the clock's rate: a cap or a reservation.
struct Allowance {
    double rate = 0;  // 0 if the domain has none
    double level = 0;

    explicit operator bool() const { return rate > 0; }

    void fill(double elapsed) { level += rate * elapsed; }
    // Never lowers the level.
    void fill_up_to(double elapsed, double ceiling) {
        level = std::max(level, std::min(level + rate * elapsed, ceiling));
    }
    void spend(double cost) { level -= rate > 0 ? cost : 0; }
    // What was saved at a higher rate shrinks with it.
    void set_rate(double fraction) {
        if (level > 0 && fraction < rate) {
            level *= fraction / rate;
        }
        rate = fraction;
        level = rate > 0 ? level : 0;
    }
    // Negative if the account has been in credit for that long.
    [[nodiscard]] Duration time_to_zero() const {
        constexpr double kDecade = 3e17;
        return Duration(std::llround(std::clamp(-level / rate, -kDecade, kDecade)));
    }
};

// Tells a domain that works in short spells with real pauses, such as a desktop, from a busy one.
class Rhythm {
public:
    void rest(Time now) {
        last_spell_ = std::min(now - since_, kLong);
        mean_spell_ += (last_spell_ - mean_spell_) / kMemory;
        since_ = now;
    }

    // Whether the domain that wakes is a light one.
    bool wake(Time now) {
        const Duration pause = std::min(now - since_, kLong);
        mean_pause_ += (pause - mean_pause_) / kMemory;
        since_ = now;
        return pause >= kShortestPause && last_spell_ <= kLongestSpell && mean_spell_ <= 3 * mean_pause_;
    }

private:
    static constexpr Duration kLong = std::chrono::milliseconds(100);
    static constexpr Duration kLongestSpell = std::chrono::milliseconds(30);  // a frame at 30 Hz
    static constexpr Duration kShortestPause = std::chrono::milliseconds(2);  // more than a round trip
    static constexpr int kMemory = 8;

    // A domain counts as busy until it has shown otherwise.
    Time since_{};
    Duration last_spell_ = kLong;
    Duration mean_spell_ = kLong;
    Duration mean_pause_{};
};

struct Domain {
    DomainId id = 0;
    bool present = false;

    Purse purse;
    Allowance cap;
    Allowance reserve;
    Time filled_at{};
    // Reported by used(), and not yet charged.
    double measured = 0;
    double outside_lease = 0;
    Bill bill;

    Phase phase = Phase::Idle;
    Time phase_since{};
    Time granted_at{};
    Time turn_ends{};
    Time revoked_at{};
    bool overtaken = false;  // a lease that began after its revoke has ended
    bool unblocked = false;  // it was revoked behind another's overrun, which has ended

    Lease lease = Lease::None;
    Lease announced = Lease::None;
    bool urgent = false;

    Rhythm rhythm;
    bool woke = false;      // it is waiting after a pause, rather than after a turn
    bool light = false;     // by its rhythm, when it last woke
    bool visiting = false;  // it woke and holds a lease on top of the usual number

    double charged = 0;
    Duration held{};
    Duration waited{};
    Duration waited_since_join{};
    double recent_wait = 0;

    [[nodiscard]] bool wants() const { return phase == Phase::Throttled || phase == Phase::Waiting; }
    [[nodiscard]] bool holds() const { return phase >= Phase::Holding; }
    // It may be keeping the whole device, or be queued behind one that is.
    [[nodiscard]] bool stalled() const { return phase == Phase::Overdue && !overtaken; }
};

}  // namespace vmcg::sched
