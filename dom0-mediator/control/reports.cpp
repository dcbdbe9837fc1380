#include "dom0-mediator/control/reports.hpp"

namespace vmcg {
namespace {

using namespace std::chrono_literals;

Json report_device(Device& device) {
    const Hardware& hardware = device.hardware();
    Json engines;
    for (size_t engine = 0; engine < engine_names.size(); ++engine) {
        const bool served = (VMCG_FEATURES >> engine & 1) != 0;
        engines[std::string(engine_names[engine])] = !served               ? "unavailable"
                                                     : hardware.software() ? "software"
                                                                           : "hardware";
    }
    engines["compute"] = device.compute_kind();
    const sched::Ledger ledger = device.ledger();
    Json report{{"name", device.name()},
                {"path", hardware.software() ? "software" : hardware.path},
                {"driver", hardware.driver},
                {"software", hardware.software()},
                {"meter", device.meter_name()},
                {"engines", engines},
                {"domains", device.domain_count()},
                {"lent_ns", ledger.lent.count()},
                {"borrowed_ns", ledger.borrowed.count()}};
    if (device.meter_name() == "cpu") {
        report["meter_source"] = cpu_meter_has_cgroups() ? "cgroup" : "process clock";
        report["cores"] = cpu_meter_cores();
    }
    return report;
}

}  // namespace

Json report_domain(const Domain& domain) {
    const sched::Share share = share_of(domain.settings());
    const Usage& usage = domain.device().usage(domain.seat());
    const sched::Account account = domain.device().account(domain.seat());
    Json engines;
    for (size_t engine = 0; engine < engine_names.size(); ++engine) {
        engines[std::string(engine_names[engine])] = {{"time_ns", usage.engines[engine].time.count()},
                                                      {"blocks", usage.engines[engine].blocks}};
    }
    const auto& owner = domain.settings().owner;
    return {{"name", domain.name()},
            {"domid", domain.domid()},
            {"state", domain.state()},
            {"transport", domain.spec().local ? "local" : "xen"},
            {"owner", owner && domain.spec().local ? Json(*owner) : Json()},
            {"device", domain.device().name()},
            {"weight", share.weight},
            {"cap", share.cap},
            {"reserve", share.reserve},
            {"entitlement", account.entitlement},
            {"gpu_time_ns", usage.time.count()},
            {"wait_ns", account.waited.count()},
            {"credit_ns", account.credit.count()},
            {"lent_ns", account.lent.count()},
            {"borrowed_ns", account.borrowed.count()},
            {"memory_bytes", usage.memory_bytes},
            {"window_bytes", domain.window_bytes()},
            {"worker_pid", domain.worker() != nullptr ? Json(domain.worker()->pid()) : Json()},
            {"engines", engines}};
}

Json report_host(const Mediator& mediator, bool xen) {
    Json devices = Json::array();
    for (const auto& device : mediator.devices()) {
        devices.push_back(report_device(*device));
    }
    const GrantBudget& budget = mediator.budget();
    return {{"version", VMCG_RELEASE},
            {"protocol_version", VMCG_VERSION},
            {"transport", xen ? "xen" : "local"},
            {"devices", devices},
            {"scheduler", report_timing(mediator.policy())},
            {"grant_budget",
             {{"total_bytes", budget.total_bytes()},
              {"used_bytes", budget.used_bytes()},
              {"windows", budget.windows()},
              {"next_window_bytes", budget.next_window().value_or(0)}}}};
}

Json report_timing(const Policy& policy) {
    return {{"tslice_ms", policy.tslice / 1ms}, {"ratelimit_us", policy.ratelimit / 1us}};
}

Json report_transfers(Mediator& mediator) {
    Json transfers = Json::array();
    const int64_t now_ms = unix_time_ms();
    for (const auto& [names, transfer] : mediator.policy().transfers) {
        if (transfer.until_ms.value_or(INT64_MAX) > now_ms) {
            transfers.push_back(
                {{"from", names.first},
                 {"to", names.second},
                 {"percent", transfer.percent},
                 {"remaining_ms", transfer.until_ms ? Json(*transfer.until_ms - now_ms) : Json()},
                 {"active", mediator.can_transfer(names.first, names.second)}});
        }
    }
    return transfers;
}

}  // namespace vmcg
