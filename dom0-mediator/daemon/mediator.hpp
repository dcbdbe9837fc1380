// The domains, the devices that they share, and the operator's policy for them.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "dom0-mediator/daemon/domain.hpp"
#include "dom0-mediator/daemon/grant_budget.hpp"
#include "dom0-mediator/daemon/store.hpp"

namespace vmcg {

class Mediator {
public:
    // An operator's `vmcg credit-transfer`.
    struct Transfer {
        Domain* from;
        Domain* to;
        int percent;
        std::optional<Nanos> until;
    };

    Mediator(std::vector<std::unique_ptr<Device>> devices, Store store, uint64_t grant_budget_bytes);
    ~Mediator();

    // Gives a guest a device and a window, or says why not: its name or domid is taken, its settings
    // are refused or the grant budget is spent. The caller then gives the domain its Link.
    Result<Domain*> add(DomainSpec spec);
    // Destroys the domain and its Link at once, and kills its worker.
    void remove(Domain& domain);
    void remove_all();

    // By name or domid.
    Result<Domain*> find(std::string_view domain) const;
    const std::list<Domain>& domains() const { return domains_; }
    const std::vector<std::unique_ptr<Device>>& devices() const { return devices_; }
    const GrantBudget& budget() const { return budget_; }

    // Each of these changes everything that it is asked to, or nothing.
    Result<> change(Domain& domain, const Settings& changes, bool store);
    Result<> forget(const std::string& name);
    Result<> set_timing(std::optional<Nanos> tslice, std::optional<Nanos> ratelimit);
    Result<> set_transfer(const Transfer& transfer);
    const std::vector<Transfer>& transfers() const { return transfers_; }

private:
    Result<Device*> place(const DomainSpec& spec, const Settings& settings) const;
    void expire_transfers();

    std::vector<std::unique_ptr<Device>> devices_;
    Store store_;
    GrantBudget budget_;
    std::list<Domain> domains_;
    // What departed domains owed, by name, so that leaving and coming back sheds nothing.
    std::list<std::pair<std::string, sched::Debt>> debts_;
    std::vector<Transfer> transfers_;
    Timer transfer_timer_;
};

}  // namespace vmcg
