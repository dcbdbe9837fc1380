#include "scheduler/policy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "scheduler/shares.hpp"

namespace vmcg::sched {
namespace {

using namespace std::chrono_literals;

// What is left to a domain that gives all away. Virtual time cannot describe a weight of zero.
constexpr double kTokenWeight = 1.0 / 1024;

template <typename... Args>
Refusal refuse(fmt::format_string<Args...> format, Args&&... args) {
    return {fmt::format(format, std::forward<Args>(args)...)};
}

double in_ms(Duration duration) {
    return std::chrono::duration<double, std::milli>(duration).count();
}

double in_us(Duration duration) {
    return std::chrono::duration<double, std::micro>(duration).count();
}

}  // namespace

std::optional<Refusal> check(const Params& params) {
    if (params.tslice < 1ms || params.tslice > 1000ms) {
        return refuse("cannot set a time slice of {} ms: it is out of range. Give 1 to 1000 ms.",
                      in_ms(params.tslice));
    }
    if (params.ratelimit != 0us && (params.ratelimit < 100us || params.ratelimit > 500000us)) {
        return refuse(
            "cannot set a rate limit of {} us: it is out of range. Give 100 to 500000 us, or 0 for none.",
            in_us(params.ratelimit));
    }
    if (params.ratelimit > params.tslice) {
        return refuse(
            "cannot set a rate limit of {} us with a time slice of {} ms: the rate limit must fit in the "
            "slice. Lower it or lengthen the slice.",
            in_us(params.ratelimit), in_ms(params.tslice));
    }
    if (params.overrun < 1ms || params.overrun > 60s) {
        return refuse("cannot set an overrun threshold of {} ms: it is out of range. Give 1 to 60000 ms.",
                      in_ms(params.overrun));
    }
    return std::nullopt;
}

std::optional<Refusal> check(std::string_view name, const Share& share) {
    if (share.weight < 1 || share.weight > kMaxWeight) {
        return refuse(R"(cannot give "{}" a weight of {}: it is out of range. Give 1 to {}.)", name,
                      share.weight, kMaxWeight);
    }
    if (share.cap < 0 || share.cap > 100) {
        return refuse(R"(cannot cap "{}" at {}%: it is out of range. Give 1 to 100, or 0 for no cap.)", name,
                      share.cap);
    }
    if (share.reserve < 0 || share.reserve > 100) {
        return refuse(R"(cannot reserve {}% for "{}": it is out of range. Give 0 to 100.)", share.reserve,
                      name);
    }
    if (share.cap != 0 && share.reserve > share.cap) {
        return refuse(R"(cannot reserve {}% for "{}" with a cap of {}%: the reservation is above the cap. )"
                      "Raise the cap or lower the reservation.",
                      share.reserve, name, share.cap);
    }
    return std::nullopt;
}

std::optional<Refusal> Policy::check_add(std::string_view name, const Share& share) const {
    if (members_.size() >= kMaxDomains) {
        return refuse(R"(cannot add "{}": {} has {} domains, which is the limit. Detach one first.)", name,
                      device_, kMaxDomains);
    }
    if (auto refusal = check(name, share)) {
        return refusal;
    }
    return check_reserve(name, share.reserve, nullptr);
}

std::optional<Refusal> Policy::check_share(DomainId id, const Share& share) const {
    if (auto refusal = check_known(id)) {
        return refusal;
    }
    const Member& member = members_.at(id);
    if (auto refusal = check(member.name, share)) {
        return refusal;
    }
    return check_reserve(member.name, share.reserve, &member);
}

std::optional<Refusal> Policy::check_transfer(DomainId from, DomainId to, int percent) const {
    for (const DomainId id : {from, to}) {
        if (auto refusal = check_known(id)) {
            return refusal;
        }
    }
    const Member& giver = members_.at(from);
    const std::string request =
        fmt::format(R"(cannot transfer {}% from "{}" to "{}")", percent, giver.name, members_.at(to).name);
    if (from == to) {
        return refuse("{}: a domain cannot transfer to itself. Name two different domains.", request);
    }
    if (percent < 0 || percent > 100) {
        return refuse("{}: it is out of range. Give 1 to 100, or 0 to end the transfer.", request);
    }
    int left = 100;
    std::vector<std::string> others;
    for (const auto& [receiver, given] : giver.gives) {
        if (receiver != to) {
            left -= given;
            others.push_back(fmt::format("{} gets {}%", members_.at(receiver).name, given));
        }
    }
    if (percent > left) {
        return refuse(R"({}: "{}" has {}% left to give ({}). Lower one of them first.)", request, giver.name,
                      left, fmt::join(others, ", "));
    }
    return std::nullopt;
}

std::optional<Refusal> Policy::check_known(DomainId id) const {
    if (!members_.contains(id)) {
        return refuse("{} does not have that domain. Attach it there first.", device_);
    }
    return std::nullopt;
}

std::optional<Refusal> Policy::check_reserve(std::string_view name, int reserve, const Member* self) const {
    if (reserve == 0) {
        return std::nullopt;
    }
    int left = 100;
    std::vector<std::string> others;
    for (const auto& [id, member] : members_) {
        if (&member != self && member.share.reserve > 0) {
            left -= member.share.reserve;
            others.push_back(fmt::format("{} {}%", member.name, member.share.reserve));
        }
    }
    if (reserve > left) {
        return refuse(R"(cannot reserve {}% for "{}": {} has {}% left ({}). Lower one of them first.)",
                      reserve, name, device_, left, fmt::join(others, ", "));
    }
    return std::nullopt;
}

void Policy::add(DomainId id, std::string name, const Share& share) {
    members_[id] = {std::move(name), share};
    entitlements_.clear();
}

std::vector<DomainId> Policy::remove(DomainId id) {
    const Member& member = members_.at(id);
    std::vector<DomainId> partners;
    for (const auto& [receiver, percent] : member.gives) {
        members_.at(receiver).gets.erase(id);
        partners.push_back(receiver);
    }
    for (const auto& [giver, percent] : member.gets) {
        members_.at(giver).gives.erase(id);
        partners.push_back(giver);
    }
    members_.erase(id);
    entitlements_.clear();
    return partners;
}

std::vector<DomainId> Policy::set_share(DomainId id, const Share& share) {
    Member& member = members_.at(id);
    member.share = share;
    entitlements_.clear();
    std::vector<DomainId> affected{id};
    for (const auto& [receiver, percent] : member.gives) {
        affected.push_back(receiver);
    }
    return affected;
}

std::vector<DomainId> Policy::set_transfer(DomainId from, DomainId to, int percent) {
    if (percent == 0) {
        members_.at(from).gives.erase(to);
        members_.at(to).gets.erase(from);
    } else {
        members_.at(from).gives[to] = percent;
        members_.at(to).gets[from] = percent;
    }
    entitlements_.clear();
    return {from, to};
}

double Policy::weight(DomainId id) const {
    const Member& member = members_.at(id);
    double hundredths = 100.0 * member.share.weight;
    for (const auto& [receiver, percent] : member.gives) {
        hundredths -= percent * member.share.weight;
    }
    for (const auto& [giver, percent] : member.gets) {
        hundredths += percent * share(giver).weight;
    }
    return std::max(hundredths / 100, kTokenWeight);
}

double Policy::entitlement(DomainId id) {
    if (entitlements_.empty()) {
        std::vector<Demand> demands;
        demands.reserve(members_.size());
        for (const auto& [each, member] : members_) {
            const int cap = member.share.cap != 0 ? member.share.cap : 100;
            demands.push_back({weight(each), member.share.reserve / 100.0, cap / 100.0});
        }
        const std::vector<double> shares = predict_shares(demands);
        auto next = shares.begin();
        for (const auto& [each, member] : members_) {
            entitlements_[each] = *next++;
        }
    }
    return entitlements_.at(id);
}

}  // namespace vmcg::sched
