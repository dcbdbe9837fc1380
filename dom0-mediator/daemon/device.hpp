// One device: feeds its scheduler with the workers' reports and meters, and hands out its leases.
#pragma once

#include <array>
#include <fstream>
#include <map>
#include <set>

#include "dom0-mediator/daemon/compute_probe.hpp"
#include "dom0-mediator/daemon/worker_process.hpp"
#include "scheduler/scheduler.hpp"

namespace vmcg {

struct DeviceOptions {
    bool hold_meter = false;
    Nanos hang_timeout;
    std::string trace_folder;  // empty for no trace
};

// What a domain has used since it was attached, over all of its workers.
struct Usage {
    struct Engine {
        Nanos time{0};
        uint64_t blocks = 0;
    };

    Nanos time{0};
    std::array<Engine, engine_names.size()> engines{};
    uint64_t memory_bytes = 0;
};

class Device {
public:
    // Throws if the trace cannot be written.
    Device(std::string name, Hardware hardware, DeviceOptions options);

    const std::string& name() const { return name_; }
    const Hardware& hardware() const { return hardware_; }
    // Whether workers get a meter. Until one of those shows a counter, the time held is what counts.
    bool metered() const { return !options_.hold_meter; }
    // cpu, fdinfo or hold.
    std::string_view meter_name() const;
    std::string_view compute_kind() { return compute_probe_.kind(hardware_); }
    const sched::Params& params() const { return scheduler_.params(); }
    size_t domain_count() const { return seats_.size(); }

    Result<sched::DomainId> add(const std::string& domain, const sched::Share& share,
                                const sched::Debt& debt);
    sched::Debt remove(sched::DomainId id);
    Result<> set_share(sched::DomainId id, const sched::Share& share);
    Result<> set_params(const sched::Params& params);
    Result<> set_transfer(sched::DomainId from, sched::DomainId to, int percent);

    // The worker must live until worker_gone() or remove(). `hung` is to kill it.
    void worker_started(sched::DomainId id, WorkerProcess& worker, std::function<void(Nanos)> hung);
    void worker_reported(sched::DomainId id);
    void worker_gone(sched::DomainId id);

    sched::Account account(sched::DomainId id) { return scheduler_.account(monotonic_now(), id); }
    sched::Ledger ledger() { return scheduler_.ledger(monotonic_now()); }
    const Usage& usage(sched::DomainId id);

private:
    // What is known of a domain's present worker.
    struct Tenant {
        WorkerProcess* process;
        std::function<void(Nanos)> hung;
        Nanos started;
        uint32_t generation = 0;
        Nanos metered{0};
        Nanos off_lease{0};  // since its last lease
        Nanos metered_at_decision{0};
        std::array<Usage::Engine, engine_names.size()> counted{};

        // What it has used since its lease was revoked.
        Nanos overrun() const { return metered - metered_at_decision; }
    };
    struct Seat {
        Usage usage;
        std::optional<Tenant> tenant;
    };
    struct Hurried {
        sched::DomainId id;
        Nanos since;
        Nanos until;
        Nanos used_before;
    };

    // Charges the holders up to now, and returns now.
    Nanos catch_up();
    void read_meter(sched::DomainId id, Nanos now, bool thorough);
    void decide(Nanos now);
    Result<> decide_unless(const std::optional<sched::Refusal>& refusal, Nanos now);
    void apply(const sched::Decision& decision, Nanos now);
    // A software device runs its holders side by side, so a light domain's frame would take several times
    // as long beside busy ones. This stops them for a moment, at the light domain's expense.
    void begin_hurry(sched::DomainId id, Nanos now);
    void end_hurry(Nanos now);
    void patrol();

    std::string name_;
    Hardware hardware_;
    DeviceOptions options_;
    std::ofstream trace_;
    uint64_t trace_bytes_ = 0;
    sched::Scheduler scheduler_;
    std::map<sched::DomainId, Seat> seats_;
    std::set<sched::DomainId> holders_;
    std::optional<Hurried> hurried_;
    Nanos hurries_repaid_at_{0};
    std::vector<sched::DomainId> paused_;
    ComputeProbe compute_probe_;
    Timer deadline_;
    Timer patrol_;
};

}  // namespace vmcg
