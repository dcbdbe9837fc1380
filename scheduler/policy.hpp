// What the operator has asked for on one device: shares and transfers, and the rules they must obey.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "scheduler/scheduler.hpp"

namespace vmcg::sched {

class Policy {
public:
    explicit Policy(std::string device) : device_(std::move(device)) {}

    [[nodiscard]] std::optional<Refusal> check_add(std::string_view name, const Share& share) const;
    [[nodiscard]] std::optional<Refusal> check_share(DomainId id, const Share& share) const;
    [[nodiscard]] std::optional<Refusal> check_transfer(DomainId from, DomainId to, int percent) const;

    // These take what the checks have passed. Those that return ids return the domains whose weights
    // may have changed.
    void add(DomainId id, std::string name, const Share& share);
    std::vector<DomainId> remove(DomainId id);
    std::vector<DomainId> set_share(DomainId id, const Share& share);
    std::vector<DomainId> set_transfer(DomainId from, DomainId to, int percent);

    [[nodiscard]] const Share& share(DomainId id) const { return members_.at(id).share; }
    // After transfers.
    [[nodiscard]] double weight(DomainId id) const;
    [[nodiscard]] double entitlement(DomainId id);

private:
    struct Member {
        std::string name;
        Share share;
        std::map<DomainId, int> gives;  // percent, by receiver
        std::map<DomainId, int> gets;   // percent, by giver
    };

    [[nodiscard]] std::optional<Refusal> check_known(DomainId id) const;
    [[nodiscard]] std::optional<Refusal> check_reserve(std::string_view name, int reserve,
                                                       const Member* self) const;

    std::string device_;
    std::map<DomainId, Member> members_;
    std::map<DomainId, double> entitlements_;  // empty when out of date
};

}  // namespace vmcg::sched
