#include "scheduler/sim/models.hpp"

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

namespace vmcg::sim {
namespace {

using namespace std::chrono_literals;

// Lets everyone submit, which leaves the order to the device.
class Unscheduled final : public Arbiter {
public:
    DomainId add(Time, const std::string&, const Share&) override { return domains_++; }
    void want(Time, DomainId id) override { pending_.push_back({id, Lease::Standing}); }
    void yielded(Time, DomainId, bool) override {}
    std::span<const Decision> decide(Time) override { return decisions_ = std::exchange(pending_, {}); }
    [[nodiscard]] std::optional<Time> next_deadline() const override { return std::nullopt; }
    [[nodiscard]] Duration tslice() const override { return {}; }

private:
    DomainId domains_ = 0;
    std::vector<Decision> pending_;
    std::vector<Decision> decisions_;
};

// One holder at a time, and the others in a queue.
class Slices : public Arbiter {
public:
    explicit Slices(Duration slice) : slice_(slice) {}

    DomainId add(Time, const std::string&, const Share&) override { return domains_++; }
    void want(Time, DomainId id) override { queue_.push_back(id); }
    void yielded(Time, DomainId id, bool wants_more) override {
        holder_.reset();
        revoke_at_.reset();
        if (wants_more) {
            queue_.push_back(id);
        }
    }

    std::span<const Decision> decide(Time now) override {
        if (!holder_ && !queue_.empty()) {
            decision_ = {queue_.front(), Lease::Turn};
            queue_.pop_front();
            holder_ = decision_.id;
            granted_at_ = now;
            revoke_at_ = now + slice_;
            return {&decision_, 1};
        }
        if (revoke_at_ && now >= *revoke_at_) {
            revoke_at_ = queue_.empty() ? std::optional(now + slice_) : std::nullopt;
            decision_.lease = Lease::None;
            return {&decision_, queue_.empty() ? 0U : 1U};
        }
        return {};
    }

    [[nodiscard]] std::optional<Time> next_deadline() const override { return revoke_at_; }
    // What a worker may have in flight is the same under every policy.
    [[nodiscard]] Duration tslice() const override { return sched::Params{}.tslice; }

protected:
    std::deque<DomainId> queue_;
    std::optional<DomainId> holder_;
    Time granted_at_{};
    std::optional<Time> revoke_at_;

private:
    Duration slice_;
    DomainId domains_ = 0;
    Decision decision_;
};

// Every period, the active domains share one period of credit by weight, and a holder burns credit for
// as long as it holds. The queue has three priorities: BOOST for a domain that woke with credit, UNDER
// for the others with credit, and OVER. Debt is cut at one period, and a domain that saves up more
// than a period loses half and stops earning until it runs again.
class XenCredit final : public Slices {
public:
    XenCredit() : Slices(kPeriod) {}

    DomainId add(Time now, const std::string& name, const Share& share) override {
        accounts_.push_back({share.weight});
        return Slices::add(now, name, share);
    }

    void want(Time now, DomainId id) override {
        Account& account = accounts_[id];
        account.priority = account.priority == Under ? Boost : account.priority;
        if (holder_ && revoke_at_ && account.priority < accounts_[*holder_].priority) {
            revoke_at_ = std::min(*revoke_at_, std::max(now, granted_at_ + kRatelimit));
        }
        Slices::want(now, id);
    }

    void yielded(Time now, DomainId id, bool wants_more) override {
        burn(now);
        Slices::yielded(now, id, wants_more);
    }

    std::span<const Decision> decide(Time now) override {
        burn(now);
        if (now >= next_tick_) {
            next_tick_ += kTick;
            if (holder_) {
                Account& account = accounts_[*holder_];
                account.active = true;
                account.priority = std::max(account.priority, Under);
            }
            if (next_tick_ % kPeriod == 0ns) {
                hand_out();
            }
        }
        std::ranges::stable_sort(queue_, {}, [this](DomainId id) { return accounts_[id].priority; });
        return Slices::decide(now);
    }

    [[nodiscard]] std::optional<Time> next_deadline() const override {
        return std::min(next_tick_, revoke_at_.value_or(next_tick_));
    }

private:
    static constexpr Duration kPeriod = 30ms;
    static constexpr Duration kTick = 10ms;
    static constexpr Duration kRatelimit = 1ms;

    enum Priority : std::uint8_t { Boost, Under, Over };
    struct Account {
        int weight;
        Duration credit{};
        Priority priority = Under;
        bool active = false;
    };

    void burn(Time now) {
        const Duration elapsed = now - std::exchange(burnt_to_, now);
        if (holder_) {
            accounts_[*holder_].credit -= elapsed;
        }
    }

    void hand_out() {
        int total = 0;
        for (const Account& account : accounts_) {
            total += account.active ? account.weight : 0;
        }
        for (Account& account : accounts_) {
            if (!account.active) {
                continue;
            }
            account.credit = std::max(account.credit + kPeriod * account.weight / total, -kPeriod);
            account.priority = account.credit < 0ns ? Over : Under;
            if (account.credit > kPeriod) {
                account.credit /= 2;
                account.active = false;
            }
        }
    }

    std::vector<Account> accounts_;
    Time next_tick_ = kTick;
    Time burnt_to_{};
};

}  // namespace

Model fifo() {
    return {std::make_unique<Unscheduled>(), {.in_order = true, .pace = false}};
}

Model round_robin() {
    return {std::make_unique<Unscheduled>(), {.pace = false}};
}

Model equal_slices() {
    return {std::make_unique<Slices>(10ms), {.anticipate = false}};
}

Model xen_credit() {
    return {std::make_unique<XenCredit>(), {.anticipate = false}};
}

}  // namespace vmcg::sim
