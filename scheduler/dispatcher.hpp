// Chooses who holds a lease, from the Books.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/books.hpp"

namespace vmcg::sched {

class Dispatcher {
public:
    explicit Dispatcher(Books& books) : books_(books) {}

    // At the Books' present time.
    std::span<const Decision> decide();
    [[nodiscard]] std::optional<Time> next_deadline() const { return deadline_; }

private:
    struct Occupancy {
        std::size_t turns = 0;
        std::size_t visitors = 0;
        std::size_t draining = 0;
        // A holder is so far short of its reservation that it needs the device to itself.
        bool reservation_short = false;

        [[nodiscard]] std::size_t total() const { return turns + visitors + draining; }
    };

    [[nodiscard]] Occupancy occupancy() const;
    [[nodiscard]] std::size_t width() const;
    [[nodiscard]] std::optional<Time> standing_from(const Domain& holder) const;
    [[nodiscard]] bool must_wait_for_stall(const Domain& next) const;
    [[nodiscard]] std::optional<Time> queue_closed_until() const;

    void check_holder(Domain& holder);
    void fill();
    void grant(Domain& domain, bool visiting);
    void revoke(Domain& holder);
    bool may_renew(Domain& holder);
    void preempt(Domain& holder);
    void set_lease(Domain& domain, Lease lease);
    void plan(Domain& holder);
    void wake_by(Time time);

    Books& books_;
    std::vector<Domain*> changed_;
    std::vector<Decision> decisions_;
    std::optional<Time> deadline_;
};

}  // namespace vmcg::sched
