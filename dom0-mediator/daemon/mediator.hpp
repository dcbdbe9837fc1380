// The domains, the devices that they share, and the operator's policy for them.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "dom0-mediator/daemon/domain.hpp"
#include "dom0-mediator/daemon/grant_budget.hpp"
#include "dom0-mediator/daemon/store.hpp"

namespace vmcg {

// The weight, cap and reservation that `settings` give, with the defaults.
sched::Share share_of(const Settings& settings);

// The clock of Policy::Transfer::until_ms.
int64_t unix_time_ms();

class Mediator {
public:
    Mediator(std::vector<std::unique_ptr<Device>> devices, Store store, uint64_t grant_budget_bytes);

    // Gives a guest a device and a window, or says why not: its name or domid is taken, its settings
    // are refused or the grant budget is spent. The caller then gives the domain its Link.
    Result<Domain*> add(DomainSpec spec);
    // Destroys the domain and its Link at once, and kills its worker.
    void remove(Domain& domain);
    void remove_all();

    // By name or domid.
    Result<Domain*> find(std::string_view domain);
    const std::list<Domain>& domains() const { return domains_; }
    const std::vector<std::unique_ptr<Device>>& devices() const { return devices_; }
    const GrantBudget& budget() const { return budget_; }
    const Policy& policy() const { return store_.policy(); }
    // Whether both domains are here and on one device.
    bool can_transfer(const std::string& from, const std::string& to);

    // Each of these changes everything that it is asked to, or nothing.
    Result<> change(Domain& domain, const Settings& changes, bool store);
    Result<> forget(const std::string& domain);
    Result<> set_timing(std::optional<Nanos> tslice, std::optional<Nanos> ratelimit);
    // A percentage of 0 ends it, and works for domains that are away too.
    Result<> set_transfer(const std::string& from, const std::string& to, const Policy::Transfer& transfer);

private:
    Settings stored_settings(const DomainSpec& spec);
    Result<Device*> place(const DomainSpec& spec, const Settings& settings) const;
    Result<> apply(Domain& domain, const Settings& settings, std::optional<Policy> policy);
    void apply_timing();
    void apply_transfers();
    void drop_transfers(const std::string& name, Policy& policy) const;
    std::string name_of(const std::string& domain);

    std::vector<std::unique_ptr<Device>> devices_;
    Store store_;
    GrantBudget budget_;
    std::list<Domain> domains_;
    // What departed domains owed, by name, so that leaving and coming back sheds nothing.
    std::list<std::pair<std::string, sched::Debt>> debts_;
    // The transfers that the schedulers have now.
    std::map<std::pair<Domain*, Domain*>, int> applied_;
    Timer transfer_timer_;
};

}  // namespace vmcg
