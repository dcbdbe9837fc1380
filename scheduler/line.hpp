// The domains that want a lease, in the order in which they get one. Operations are O(log n).
#pragma once

#include <cstdint>
#include <optional>

#include "scheduler/domain.hpp"
#include "scheduler/queue.hpp"

namespace vmcg::sched {

enum class Claim : std::uint8_t {
    Reserved,  // its reservation account is in credit; the key is since when
    InCredit,  // the key is its virtual deadline
    Ahead,     // of its share; the key is what it has spent
};

// The lower goes first.
struct Rank {
    Claim claim = Claim::Ahead;
    double key = 0;

    bool operator<=(const Rank& other) const {
        return claim != other.claim ? claim < other.claim : key <= other.key;
    }
};

// `par` is CreditPool::par(), and `request` the device time that the domain would go on to use.
[[nodiscard]] Rank rank(const Domain& domain, double par, double request, Time now);

class Line {
public:
    // Takes a Waiting or a Throttled domain. Its phase and accounts must not change until it is erased.
    void insert(Domain& domain, double par, double slice);
    void erase(const Domain& domain);

    // Whether a domain waits for anything but its own cap.
    [[nodiscard]] bool anyone_waiting() const { return !in_credit_.empty() || !ahead_.empty(); }
    // The Waiting domain of the lowest rank, or null.
    Domain* first(double par, double slice, Time now);

    // A Throttled domain whose cap account has refilled, or null.
    [[nodiscard]] Domain* released(Time now) const;
    [[nodiscard]] std::optional<Time> next_release() const;

private:
    // Into the queue by weight that fits it.
    void place(Domain& domain, double par, double slice);

    Queue<double> in_credit_;
    Queue<double> ahead_;
    // Both by the time at which the account reaches zero.
    Queue<Time> reserved_;
    Queue<Time> throttled_;
};

}  // namespace vmcg::sched
