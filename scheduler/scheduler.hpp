// The scheduler of one device: events and a time in, leases out. No clock, thread or I/O.
//
// Credit is nanoseconds of device time. Whatever the device's holders are charged is paid out again
// to the domains that compete for it, by weight, so a domain's credit says how far it is behind its
// share, and its debt how far ahead. Of the domains not in debt, the one whose next slice would be
// paid for first (the earliest virtual deadline) gets the next turn.
//
// Charges. Holders pay for what was measured, or under the hold meter for the time held. Those that
// leave the device far from full while others wait pay for all of the wall time, split by their use.
//
// Debt. A command cannot be preempted, so a turn can overrun. The debt stays through idling and, by
// way of `Debt`, through removal. Only income pays it, or device time that nobody else wants. A
// domain that is alone earns all that it spends.
//
// Transfer. An idle or capped domain's income goes to the busy ones, and a ledger records it. It keeps
// one slice as savings, which puts it first in line when it wakes, and what it was owed for waiting.
// The operator's transfers move a part of one domain's weight to another.
//
// Caps and reservations each have an account that fills at their rate. A domain whose cap account is
// overdrawn waits, even on an idle device. One whose reservation account is in credit goes first.
//
// At each wake-up, call used() for the holders, then report the events, then call decide(), and wake
// again by next_deadline(). docs/scheduling.md has the operator's view.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace vmcg::sched {

using Duration = std::chrono::nanoseconds;
// Since any fixed moment. A time earlier than one already given counts as that one.
using Time = std::chrono::nanoseconds;
// Small and dense. A removed domain's id is given out again.
using DomainId = std::uint32_t;

inline constexpr std::size_t kMaxDomains = 8192;
inline constexpr int kMaxWeight = 65535;

struct Params {
    // The length of a turn, 1 to 1000 ms.
    Duration tslice = std::chrono::milliseconds(10);
    // How long a turn is safe from a domain that wakes: 0, or 100 to 500000 us and at most tslice.
    Duration ratelimit = std::chrono::microseconds(1000);
    // The meter can tell domains apart, so leases may overlap. False is the hold meter.
    bool overlap = false;
    // How long after a revoke the others start to run beside a domain that has not yielded, 1 ms to
    // 60 s. The default leaves room for blocks of 100 ms on a loaded host.
    Duration overrun = std::chrono::milliseconds(250);

    bool operator==(const Params&) const = default;
};

struct Share {
    int weight = 256;  // 1 to kMaxWeight
    int cap = 0;       // percent of the device, 0 for none
    int reserve = 0;   // percent of the device

    bool operator==(const Share&) const = default;
};

enum class Lease : std::uint8_t {
    None,      // Revoked: submit no more, and yield once nothing is in flight.
    Turn,      // Others are about, or there is a cap: bound what is in flight, and yield when idle.
    Standing,  // Alone and uncapped: keep the lease even while idle.
};

struct Decision {
    DomainId id = 0;
    Lease lease = Lease::None;
    // The grant goes to a light domain that has just woken with credit in hand.
    bool urgent = false;

    bool operator==(const Decision&) const = default;
};

struct Account {
    Duration credit{};    // negative for debt
    Duration lent{};      // income that went to others, unused or by the operator's transfer
    Duration borrowed{};  // income that came from others
    Duration charged{};   // under the hold meter this includes an idle Standing lease
    Duration held{};      // wall time from each grant to its yield
    Duration waited{};    // wall time spent wanting a lease, behind others or behind its cap
    // Its fraction of the device when every domain is busy.
    double entitlement = 0;
};

// The device's totals, removed domains included. They are equal but for rounding.
struct Ledger {
    Duration lent{};
    Duration borrowed{};
};

// What a removed domain had overdrawn on each account. Give it to add() when the domain returns.
struct Debt {
    Duration credit{};
    Duration cap{};
    Duration reserve{};
    // From when the last two refill, at the rates that it returns with. Unset if both are zero.
    std::optional<Time> since;

    bool operator==(const Debt&) const = default;
};

// Why a request changed nothing, in words for the operator.
struct Refusal {
    std::string message;
};

[[nodiscard]] std::optional<Refusal> check(const Params& params);
// The checks that do not depend on the device's other domains.
[[nodiscard]] std::optional<Refusal> check(std::string_view name, const Share& share);

// Takes each line of a trace (scheduler/trace.hpp), without its newline.
using TraceSink = std::function<void(std::string_view line)>;

class Scheduler {
public:
    // `device` is the name used in refusals. Throws std::invalid_argument if check(params) refuses.
    explicit Scheduler(std::string device, const Params& params = {}, TraceSink trace = {});
    Scheduler(Scheduler&&) noexcept;
    Scheduler& operator=(Scheduler&&) noexcept;
    ~Scheduler();

    [[nodiscard]] std::variant<DomainId, Refusal> add(Time now, std::string name, const Share& share,
                                                      const Debt& debt = {});
    // Ends the domain's lease, with no Decision, and the transfers from and to it.
    Debt remove(Time now, DomainId id);
    [[nodiscard]] std::optional<Refusal> set_share(Time now, DomainId id, const Share& share);
    [[nodiscard]] std::optional<Refusal> set_params(Time now, const Params& params);
    // Gives `percent` of the weight that `from` has of its own to `to`, in place of any earlier
    // transfer between the two; 0 ends it. A domain that gives all away keeps a token weight of 1/1024,
    // so that in effect it runs on its reservation and on what nobody else wants.
    [[nodiscard]] std::optional<Refusal> set_transfer(Time now, DomainId from, DomainId to, int percent);

    // Events. Those for an unknown id are ignored.

    // The domain has work and no lease. Ignored from a holder, so report a yield first.
    void want(Time now, DomainId id);
    // The worker has nothing in flight and no lease any more, or is dead. From a domain that is only
    // waiting, `wants_more` false withdraws the want.
    void yielded(Time now, DomainId id, bool wants_more);
    // The meter's reading since the last one. A holder's readings count up to the time for which it has
    // held leases. Use without a lease is charged in full, and so is a reading at the very time of a
    // grant: take one then, or what came before the lease passes for a part of it.
    void used(Time now, DomainId id, Duration measured);

    // The leases that change, each domain at most once; valid until the next decide(). A revoked
    // domain holds the device, and gets no new lease, until it has yielded.
    std::span<const Decision> decide(Time now);
    // When to call decide() again if nothing happens before. Set by decide().
    [[nodiscard]] std::optional<Time> next_deadline() const;

    // All zero for an unknown id.
    Account account(Time now, DomainId id);
    Ledger ledger(Time now);
    // When the domain's lease was revoked, if it has not yielded since. For one that has been stuck
    // behind another's overrun, when that ended.
    [[nodiscard]] std::optional<Time> revoked_at(DomainId id) const;
    [[nodiscard]] const Params& params() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace vmcg::sched
