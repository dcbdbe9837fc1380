#include "dom0-mediator/daemon/mediator.hpp"

#include <spdlog/spdlog.h>

namespace vmcg {
namespace {

using namespace std::chrono_literals;

constexpr size_t max_remembered_debts = 4096;

bool has_expired(const Policy::Transfer& transfer) {
    return transfer.until_ms && *transfer.until_ms <= unix_time_ms();
}

}  // namespace

sched::Share share_of(const Settings& settings) {
    return {.weight = static_cast<int>(settings.weight.value_or(sched::Share{}.weight)),
            .cap = static_cast<int>(settings.cap.value_or(0)),
            .reserve = static_cast<int>(settings.reserve.value_or(0))};
}

int64_t unix_time_ms() {
    return std::chrono::system_clock::now().time_since_epoch() / 1ms;
}

Mediator::Mediator(std::vector<std::unique_ptr<Device>> devices, Store store, uint64_t grant_budget_bytes)
    : devices_(std::move(devices)),
      store_(std::move(store)),
      budget_(grant_budget_bytes),
      transfer_timer_([this] { apply_transfers(); }) {
    apply_timing();
}

Settings Mediator::stored_settings(const DomainSpec& spec) {
    const auto entry = policy().domains.find(spec.name);
    if (spec.unnamed || entry == policy().domains.end()) {
        return {};
    }
    if (spec.local || entry->second.from_file == spec.from_file) {
        return entry->second.settings;
    }
    spdlog::info("{}: its vmcg line has changed, and replaces the stored settings", spec.name);
    Policy changed = policy();
    changed.domains.erase(spec.name);
    if (const auto saved = store_.save(std::move(changed)); !saved) {
        spdlog::error("{}", saved.error().message);
    }
    return {};
}

Result<Device*> Mediator::place(const DomainSpec& spec, const Settings& settings) const {
    if (!settings.device) {
        return std::ranges::min_element(devices_, {}, &Device::domain_count)->get();
    }
    const auto named = std::ranges::find(devices_, *settings.device, &Device::name);
    if (named == devices_.end()) {
        return fail("there is no device \"{}\" for \"{}\". `vmcg info` lists them", *settings.device,
                    spec.name);
    }
    return named->get();
}

Result<Domain*> Mediator::add(DomainSpec spec) {
    if (const auto valid = check_domain_name(spec.name); !valid) {
        return valid.error();
    }
    for (const Domain& other : domains_) {
        if (other.name() == spec.name || other.domid() == spec.domid) {
            return fail(
                "\"{}\" is already attached, as domain {}. Change it with `vmcg sched-credit`, or detach "
                "it first",
                other.name(), other.domid());
        }
    }
    const auto window_bytes = budget_.next_window();
    if (!window_bytes) {
        return fail(
            "cannot attach \"{}\": {} domains have used up the grant budget of {} MiB. Detach one, or "
            "raise vmcgd's --grant-budget",
            spec.name, domains_.size(), budget_.total_bytes() >> 20);
    }
    const Settings stored = stored_settings(spec);
    Settings settings = overlay(overlay(spec.from_file, stored), spec.from_command);
    const auto device = place(spec, settings);
    if (!device) {
        return device.error();
    }
    const auto debt = std::ranges::find(debts_, spec.name, &decltype(debts_)::value_type::first);
    const auto seat_on_device = [&] {
        return (*device)->add(spec.name, share_of(settings),
                              debt != debts_.end() ? debt->second : sched::Debt{});
    };
    auto seat = seat_on_device();
    // Others may have taken its stored reservation while it was away, which must not cost it the device.
    if (!seat && !spec.from_command.reserve && stored.reserve.value_or(0) != 0) {
        const std::string why = seat.error().message;
        settings.reserve = 0;
        if (seat = seat_on_device(); seat) {
            spdlog::warn("{}: attached without its stored reservation: {}", spec.name, why);
        }
    }
    if (!seat) {
        return seat.error();
    }
    if (debt != debts_.end()) {
        debts_.erase(debt);
    }
    budget_.take(*window_bytes);
    Domain& domain =
        domains_.emplace_back(std::move(spec), std::move(settings), **device, *seat, *window_bytes);
    domain.log(spdlog::level::info,
               fmt::format("attached to {} as domain {}, with weight {} and a window of {} MiB",
                           domain.device().name(), domain.domid(), share_of(domain.settings()).weight,
                           *window_bytes >> 20));
    for (const std::string& note : ineffective_settings(domain.settings())) {
        domain.log(spdlog::level::warn, note);
    }
    apply_transfers();
    return &domain;
}

void Mediator::remove(Domain& domain) {
    spdlog::info("{}: detached", domain.name());
    const sched::Debt debt = domain.device().remove(domain.seat());
    if (debt != sched::Debt{} && !domain.spec().unnamed) {
        debts_.emplace_front(domain.name(), debt);
        debts_.resize(std::min(debts_.size(), max_remembered_debts));
    }
    budget_.give_back(domain.window_bytes());
    std::erase_if(applied_, [&](const auto& item) {
        return item.first.first == &domain || item.first.second == &domain;
    });
    if (domain.spec().unnamed) {  // The name will never come back.
        Policy changed = policy();
        drop_transfers(domain.name(), changed);
        if (changed.transfers.size() != policy().transfers.size() && !store_.save(std::move(changed))) {
            spdlog::warn("{}: cannot drop its transfers from the store", domain.name());
        }
    }
    domains_.remove_if([&](const Domain& other) { return &other == &domain; });
}

void Mediator::remove_all() {
    while (!domains_.empty()) {
        remove(domains_.back());
    }
}

Result<Domain*> Mediator::find(std::string_view domain) {
    for (Domain& candidate : domains_) {
        if (candidate.name() == domain || std::to_string(candidate.domid()) == domain) {
            return &candidate;
        }
    }
    return fail("there is no domain \"{}\". `vmcg list` shows those that are attached", printable(domain));
}

// The name of the domain with this name or domid, or the text itself for one that is away.
std::string Mediator::name_of(const std::string& domain) {
    const auto found = find(domain);
    return found ? (*found)->name() : domain;
}

Result<> Mediator::apply(Domain& domain, const Settings& settings, std::optional<Policy> policy) {
    if (auto set = domain.device().set_share(domain.seat(), share_of(settings)); !set) {
        return set;
    }
    if (auto saved = policy ? store_.save(std::move(*policy)) : Result(); !saved) {
        static_cast<void>(
            domain.device().set_share(domain.seat(), share_of(domain.settings())));  // It held before.
        return saved;
    }
    domain.set_settings(settings);
    return {};
}

Result<> Mediator::change(Domain& domain, const Settings& changes, bool store) {
    if (changes.device && *changes.device != domain.device().name()) {
        return fail("\"{}\" is on {}, and cannot change to \"{}\" while it is attached", domain.name(),
                    domain.device().name(), *changes.device);
    }
    // The owner belongs to one attachment: stored, it would hand a later domain of this name to that user.
    Settings lasting = changes;
    lasting.owner.reset();
    std::optional<Policy> changed;
    if (store && !domain.spec().unnamed && lasting != Settings{}) {
        Policy::Entry& entry = changed.emplace(policy()).domains[domain.name()];
        entry.settings = overlay(entry.settings, lasting);
        if (!domain.spec().local) {
            entry.from_file = domain.spec().from_file;
        }
    }
    return apply(domain, overlay(domain.settings(), changes), std::move(changed));
}

void Mediator::drop_transfers(const std::string& name, Policy& policy) const {
    std::erase_if(policy.transfers,
                  [&](const auto& item) { return item.first.first == name || item.first.second == name; });
}

Result<> Mediator::forget(const std::string& domain) {
    const std::string name = name_of(domain);
    const auto attached = find(name);
    Policy changed = policy();
    drop_transfers(name, changed);
    if (changed.domains.erase(name) == 0 && changed.transfers.size() == policy().transfers.size() &&
        !attached) {
        return fail("nothing is stored for \"{}\", and no such domain is attached", printable(name));
    }
    Result<> forgotten;
    if (attached) {
        Settings settings = (*attached)->spec().from_file;
        settings.owner = (*attached)->settings().owner;
        forgotten = apply(**attached, settings, std::move(changed));
    } else {
        forgotten = store_.save(std::move(changed));
    }
    apply_transfers();
    return forgotten;
}

Result<> Mediator::set_timing(std::optional<Nanos> tslice, std::optional<Nanos> ratelimit) {
    Policy changed = policy();
    changed.tslice = tslice.value_or(changed.tslice);
    changed.ratelimit = ratelimit.value_or(changed.ratelimit);
    if (const auto refusal = sched::check({.tslice = changed.tslice, .ratelimit = changed.ratelimit})) {
        return Error{refusal->message};
    }
    auto saved = store_.save(std::move(changed));
    apply_timing();
    return saved;
}

void Mediator::apply_timing() {
    for (const auto& device : devices_) {
        sched::Params params = device->params();
        params.tslice = policy().tslice;
        params.ratelimit = policy().ratelimit;
        static_cast<void>(device->set_params(params));  // The store holds only what check() allows.
    }
}

bool Mediator::can_transfer(const std::string& from, const std::string& to) {
    const auto giver = find(from);
    const auto taker = find(to);
    return giver && taker && &(*giver)->device() == &(*taker)->device();
}

Result<> Mediator::set_transfer(const std::string& from, const std::string& to,
                                const Policy::Transfer& transfer) {
    const std::pair names(name_of(from), name_of(to));
    Policy changed = policy();
    std::erase_if(changed.transfers, [](const auto& item) { return has_expired(item.second); });
    if (changed.transfers.erase(names) == 0 || transfer.percent != 0) {
        for (const auto& found : {find(from), find(to)}) {
            if (!found) {
                return found.error();
            }
        }
    }
    if (names.first == names.second) {
        return fail("cannot transfer credit from \"{}\" to itself. Name another domain", names.first);
    }
    if (transfer.percent != 0) {
        if (!can_transfer(from, to)) {
            return fail("cannot transfer credit from \"{}\" to \"{}\": they are on different devices",
                        names.first, names.second);
        }
        int given = 0;
        for (const auto& [other_names, other] : changed.transfers) {
            given += other_names.first == names.first ? other.percent : 0;
        }
        if (transfer.percent < 0 || transfer.percent > 100 - given) {
            return fail("cannot transfer {}% of the credit of \"{}\": it has {}% left to give{}",
                        transfer.percent, names.first, 100 - given,
                        given != 0 ? ". Lower one of those that `vmcg credit-transfer` lists first" : "");
        }
        changed.transfers[names] = transfer;
    }
    auto saved = store_.save(std::move(changed));
    apply_transfers();
    return saved;
}

void Mediator::apply_transfers() {
    decltype(applied_) wanted;
    std::optional<int64_t> next_end_ms;
    for (const auto& [names, transfer] : policy().transfers) {
        if (!has_expired(transfer) && can_transfer(names.first, names.second)) {
            wanted[{*find(names.first), *find(names.second)}] = transfer.percent;
            if (transfer.until_ms) {
                next_end_ms = std::min(next_end_ms.value_or(INT64_MAX), *transfer.until_ms);
            }
        }
    }
    const auto set = [](const std::pair<Domain*, Domain*>& pair, int percent) {
        if (const auto done =
                pair.first->device().set_transfer(pair.first->seat(), pair.second->seat(), percent);
            !done) {
            spdlog::error("{}", done.error().message);
        }
    };
    // Ends come first, so that no giver passes 100% on the way.
    for (const auto& [pair, percent] : applied_) {
        if (!wanted.contains(pair)) {
            set(pair, 0);
        }
    }
    for (const auto& [pair, percent] : wanted) {
        if (!applied_.contains(pair) || applied_.at(pair) != percent) {
            set(pair, percent);
        }
    }
    applied_ = std::move(wanted);
    if (next_end_ms) {
        // The wall clock can be set, so it is looked at again every minute.
        transfer_timer_.set_after(
            std::chrono::milliseconds(std::min<int64_t>(*next_end_ms - unix_time_ms(), 60'000)));
    }
}

}  // namespace vmcg
