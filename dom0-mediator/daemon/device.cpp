#include "dom0-mediator/daemon/device.hpp"

#include <spdlog/spdlog.h>

#include <numeric>

namespace vmcg {
namespace {

using namespace std::chrono_literals;
using sched::DomainId;

// How often the workers that hold no lease are metered, and overdue ones looked for.
constexpr Nanos patrol_interval = 250ms;
// Starting the drivers and making contexts need no lease. A worker that has spent this much that way
// is stopped until its next turn, whether it is honest or not.
constexpr Nanos off_lease_allowance = 50ms;
// Enough for a desktop's frame. The stopped holders use nothing meanwhile, and so pay nothing.
constexpr Nanos longest_hurry = 4ms;
// Hurries take one part in this many of the time, at most.
constexpr int hurry_duty = 4;
// For the guest to wake and see its fence.
constexpr Nanos hurry_after_yield = 300us;
constexpr uint64_t max_trace_bytes = 1U << 30;

std::ofstream open_trace(const std::string& folder, const std::string& device) {
    std::ofstream trace;
    if (!folder.empty()) {
        const std::string path = fmt::format("{}/{}.trace", folder, device);
        trace.open(path);
        if (!trace) {
            throw std::runtime_error(fail_errno("cannot write the trace " + path).message);
        }
    }
    return trace;
}

}  // namespace

Device::Device(std::string name, Hardware hardware, DeviceOptions options)
    : name_(std::move(name)),
      hardware_(std::move(hardware)),
      options_(std::move(options)),
      trace_(open_trace(options_.trace_folder, name_)),
      scheduler_(name_, {.overlap = metered() && hardware_.software()},
                 !trace_.is_open() ? sched::TraceSink() : [this](std::string_view line) {
                     if (!trace_.is_open()) {
                         return;
                     }
                     trace_bytes_ += line.size() + 1;
                     if (!(trace_ << line << '\n') || trace_bytes_ > max_trace_bytes) {
                         spdlog::warn("{}: the trace ends here: it has reached 1 GiB, or cannot be written", name_);
                         trace_.close();
                     }
                 }),
      deadline_([this] { decide(catch_up()); }),
      patrol_([this] { patrol(); }) {}

std::string_view Device::meter_name() const {
    return !params().overlap ? "hold" : hardware_.software() ? "cpu" : "fdinfo";
}

Result<DomainId> Device::add(const std::string& domain, const sched::Share& share, const sched::Debt& debt) {
    const Nanos now = catch_up();
    const auto added = scheduler_.add(now, domain, share, debt);
    if (const auto* refusal = std::get_if<sched::Refusal>(&added)) {
        return Error{refusal->message};
    }
    seats_[std::get<DomainId>(added)] = {};
    decide(now);
    return std::get<DomainId>(added);
}

sched::Debt Device::remove(DomainId id) {
    worker_gone(id);
    const Nanos now = catch_up();
    const sched::Debt debt = scheduler_.remove(now, id);
    seats_.erase(id);
    decide(now);
    trace_.flush();
    return debt;
}

Result<> Device::decide_unless(const std::optional<sched::Refusal>& refusal, Nanos now) {
    if (refusal) {
        return Error{refusal->message};
    }
    decide(now);
    return {};
}

Result<> Device::set_share(DomainId id, const sched::Share& share) {
    const Nanos now = catch_up();
    return decide_unless(scheduler_.set_share(now, id, share), now);
}

Result<> Device::set_params(const sched::Params& params) {
    const Nanos now = catch_up();
    return decide_unless(scheduler_.set_params(now, params), now);
}

Result<> Device::set_transfer(DomainId from, DomainId to, int percent) {
    const Nanos now = catch_up();
    return decide_unless(scheduler_.set_transfer(now, from, to, percent), now);
}

void Device::worker_started(DomainId id, WorkerProcess& worker, std::function<void(Nanos)> hung) {
    seats_.at(id).tenant = Tenant{&worker, std::move(hung), monotonic_now()};
    patrol();
}

void Device::worker_reported(DomainId id) {
    const Tenant& tenant = seats_.at(id).tenant.value();
    const ReportWord report = tenant.process->page().report.load();
    if (report.yielded != tenant.generation) {
        return;
    }
    const Nanos now = catch_up();
    if (holders_.erase(id) != 0) {
        scheduler_.yielded(now, id, report.wants != 0);
    } else if (report.wants != 0) {
        scheduler_.want(now, id);
    }
    decide(now);
}

void Device::worker_gone(DomainId id) {
    Seat& seat = seats_.at(id);
    if (!seat.tenant) {
        return;
    }
    const Nanos now = catch_up();
    read_meter(id, now, true);
    holders_.erase(id);
    scheduler_.yielded(now, id, false);
    seat.tenant.reset();
    seat.usage.memory_bytes = 0;
    decide(now);
}

const Usage& Device::usage(DomainId id) {
    if (seats_.at(id).tenant) {
        read_meter(id, catch_up(), true);
    }
    return seats_.at(id).usage;
}

Nanos Device::catch_up() {
    const Nanos now = monotonic_now();
    for (const DomainId id : holders_) {
        read_meter(id, now, false);
    }
    return now;
}

void Device::read_meter(DomainId id, Nanos now, bool thorough) {
    Seat& seat = seats_.at(id);
    Tenant& tenant = seat.tenant.value();
    Meter* meter = tenant.process->meter();
    if (const auto total = meter != nullptr ? meter->read(thorough) : std::nullopt) {
        // A driver may print counters that it never moves.
        if (!params().overlap && *total > 0ns) {
            sched::Params overlapping = params();
            overlapping.overlap = true;
            if (!scheduler_.set_params(now, overlapping)) {
                spdlog::info("{}: its driver has usage counters, so the meter is now fdinfo", name_);
            }
        }
        // An OpenCL driver opens the GPU for itself, so the node's counters miss its work. The time for
        // which it had any in flight stands in.
        const uint64_t computing =
            tenant.process->page().engines[VMCG_QUEUE_COMPUTE].busy_ns & (UINT64_MAX >> 4);
        const Nanos unseen = hardware_.software() ? 0ns : std::min(Nanos(computing), now - tenant.started);
        const Nanos used = std::max(*total + unseen - tenant.metered, Nanos(0));
        tenant.metered += used;
        seat.usage.time += used;
        tenant.off_lease = holders_.contains(id) ? Nanos(0) : tenant.off_lease + used;
        scheduler_.used(now, id, used);
    }
    if (!thorough) {
        return;
    }

    // The worker's own counters say how the time divides, and under the hold meter how much of the
    // time held was not spent waiting for the guest. They affect reports only.
    std::array<Nanos, engine_names.size()> busy{};
    seat.usage.memory_bytes = 0;
    for (size_t engine = 0; engine < busy.size(); ++engine) {
        const EngineCounters& counters = tenant.process->page().engines[engine];
        const Usage::Engine total{Nanos(counters.busy_ns & (UINT64_MAX >> 4)), counters.blocks};
        const Usage::Engine last = std::exchange(tenant.counted[engine], total);
        busy[engine] = std::max(total.time - last.time, Nanos(0));
        seat.usage.engines[engine].blocks += total.blocks - last.blocks;
        seat.usage.memory_bytes += counters.memory_bytes;
    }
    const Nanos all_busy = std::reduce(busy.begin(), busy.end());
    if (!params().overlap) {
        seat.usage.time = std::min(seat.usage.time + all_busy, scheduler_.account(now, id).held);
    }
    Nanos undivided = seat.usage.time;
    for (const Usage::Engine& engine : seat.usage.engines) {
        undivided -= engine.time;
    }
    for (size_t engine = 0; engine < busy.size() && all_busy > 0ns; ++engine) {
        const double part = static_cast<double>(busy[engine].count()) / static_cast<double>(all_busy.count());
        seat.usage.engines[engine].time += std::chrono::duration_cast<Nanos>(undivided * part);
    }
}

void Device::decide(Nanos now) {
    for (const sched::Decision& decision : scheduler_.decide(now)) {
        apply(decision, now);
    }
    if (hurried_ && !holders_.contains(hurried_->id)) {
        hurried_->until = std::min(hurried_->until, now + hurry_after_yield);
    }
    if (hurried_ && now >= hurried_->until) {
        end_hurry(now);
    }
    auto deadline = scheduler_.next_deadline();
    if (hurried_) {
        deadline = std::min(deadline.value_or(hurried_->until), hurried_->until);
    }
    if (deadline) {
        deadline_.set(*deadline);
    } else {
        deadline_.cancel();
    }
}

void Device::apply(const sched::Decision& decision, Nanos now) {
    Tenant& tenant = seats_.at(decision.id).tenant.value();
    if (decision.lease != sched::Lease::None && holders_.insert(decision.id).second) {
        read_meter(decision.id, now, false);  // what it used before this lease
        ++tenant.generation;
        tenant.process->set_stopped(false);
    }
    tenant.metered_at_decision = tenant.metered;
    WorkerPage& page = tenant.process->page();
    page.tslice_ns = params().tslice.count();
    page.lease = LeaseWord{tenant.generation, static_cast<uint32_t>(decision.lease)};
    tenant.process->ring();
    if (decision.urgent && hardware_.software() && metered() && !hurried_) {
        begin_hurry(decision.id, now);
    }
}

void Device::begin_hurry(DomainId id, Nanos now) {
    if (holders_.size() == 1 || hurries_repaid_at_ > now + hurry_duty * longest_hurry) {
        return;
    }
    hurried_ = {id, now, now + longest_hurry, seats_.at(id).usage.time};
    for (const DomainId other : holders_) {
        if (other != id) {
            seats_.at(other).tenant.value().process->set_stopped(true);
            paused_.push_back(other);
        }
    }
}

void Device::end_hurry(Nanos now) {
    const Hurried hurried = std::exchange(hurried_, std::nullopt).value();
    for (const DomainId id : std::exchange(paused_, {})) {
        if (const auto seat = seats_.find(id); seat != seats_.end() && seat->second.tenant) {
            seat->second.tenant->process->set_stopped(false);
        }
    }
    const Nanos length = now - hurried.since;
    hurries_repaid_at_ = std::max(hurries_repaid_at_, hurried.since) + hurry_duty * length;
    if (const auto seat = seats_.find(hurried.id); seat != seats_.end()) {
        const Nanos metered = std::clamp(seat->second.usage.time - hurried.used_before, 0ns, length);
        scheduler_.used(now, hurried.id, length - metered);
    }
}

void Device::patrol() {
    const Nanos now = catch_up();
    // Domains that queue behind a hang are overdue too. The one that has used the most since its turn
    // goes first, and the clocks of the others start again when it has gone.
    Tenant* culprit = nullptr;
    for (auto& [id, seat] : seats_) {
        if (!seat.tenant) {
            continue;
        }
        patrol_.set(now + patrol_interval);
        read_meter(id, now, true);
        Tenant& tenant = *seat.tenant;
        tenant.process->page().tslice_ns = params().tslice.count();
        if (hardware_.software()) {
            tenant.process->arrange_rasterisers();
        }
        if (!holders_.contains(id) && tenant.off_lease > off_lease_allowance) {
            tenant.process->set_stopped(true);
            scheduler_.want(now, id);
        }
        const auto revoked_at = scheduler_.revoked_at(id);
        if (revoked_at && now - *revoked_at > options_.hang_timeout &&
            (culprit == nullptr || tenant.overrun() > culprit->overrun())) {
            culprit = &tenant;
        }
    }
    if (culprit != nullptr) {
        culprit->hung(options_.hang_timeout);
    }
    decide(now);
    trace_.flush();
}

}  // namespace vmcg
