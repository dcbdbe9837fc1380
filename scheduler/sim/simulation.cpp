#include "scheduler/sim/simulation.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace vmcg::sim {
namespace {

constexpr std::size_t kMostBatches = 8;

}  // namespace

GuestId Simulation::add(const std::string& name, const Share& share, const Workload& workload) {
    const GuestId id = guests_.size();
    mediate([&] {
        const DomainId domain = arbiter_.add(now_, name, share);
        guests_.emplace_back().domain = domain;
        by_domain_.resize(std::max<std::size_t>(by_domain_.size(), domain + 1));
        by_domain_[domain] = id;
    });
    set_workload(id, workload);
    return id;
}

void Simulation::set_workload(GuestId id, const Workload& workload) {
    Guest& guest = guests_[id];
    guest.workload = workload;
    for (; guest.streams < workload.streams; ++guest.streams) {
        post(now_, Kind::Submit, id);
    }
}

void Simulation::kill(GuestId id) {
    Guest& guest = guests_[id];
    guest.work = work(id);
    guest.alive = false;
    guest.blocks.clear();
    std::erase(holders_, id);
    std::erase(line_, id);
    if (running_ && running_->guest == id) {
        running_.reset();
        start_run();
    }
}

void Simulation::mediate(const std::function<void()>& change) {
    for (const GuestId id : holders_) {
        const Duration seen =
            machine_.meter_by_job ? guests_[id].work + guests_[id].switching : device_time(id);
        const Duration total = machine_.meter_gain * (seen / machine_.meter_step * machine_.meter_step);
        arbiter_.used(now_, guests_[id].domain, total - std::exchange(guests_[id].metered, total));
    }
    change();
    for (const Decision& decision : arbiter_.decide(now_)) {
        const GuestId id = by_domain_[decision.id];
        const bool is_grant = std::ranges::find(holders_, id) == holders_.end();
        if (is_grant) {
            holders_.push_back(id);
        }
        post(now_ + machine_.signal, is_grant ? Kind::Grant : Kind::Change, id,
             static_cast<int>(decision.lease));
    }
}

void Simulation::run_for(Duration duration, const std::function<void()>& watch) {
    const Time end = now_ + duration;
    for (;;) {
        const Time event_at = events_.empty() ? Time::max() : events_.top().time;
        const Time run_ends = running_ ? running_->until : Time::max();
        const Time next = std::min({event_at, run_ends, arbiter_.next_deadline().value_or(Time::max())});
        if (next > end) {
            now_ = end;
            return;
        }
        now_ = std::max(now_, next);
        if (running_ && next == run_ends) {
            end_run(*running_);
        } else if (next == event_at) {
            const Event event = events_.top();
            events_.pop();
            handle(event);
        } else {
            mediate([] {});
        }
        if (watch) {
            watch();
        }
    }
}

void Simulation::post(Time time, Kind kind, GuestId id, int value) {
    events_.push({time, posted_++, kind, id, value});
}

void Simulation::handle(const Event& event) {
    Guest& guest = guests_[event.guest];
    if (!guest.alive) {
        return;
    }
    switch (event.kind) {
        case Kind::Want:
            mediate([&] { arbiter_.want(now_, guest.domain); });
            return;
        case Kind::Yield:
            mediate([&] {
                std::erase(holders_, event.guest);
                arbiter_.yielded(now_, guest.domain, event.value != 0);
            });
            return;
        case Kind::Grant:
            guest.yielded = guest.asked = false;
            [[fallthrough]];
        case Kind::Change:
            guest.lease = guest.yielded ? Lease::None : static_cast<Lease>(event.value);
            break;
        case Kind::Submit:
            submit(guest);
            break;
        case Kind::Fence:
            finish_batch(event.guest);
            break;
        case Kind::Patience:
            break;
    }
    run_worker(event.guest);
}

void Simulation::submit(Guest& guest) {
    const Workload& workload = guest.workload;
    if (guest.streams > workload.streams) {
        --guest.streams;
        return;
    }
    const double scale = 1 + workload.jitter * (2 * uniform() - 1);
    const Duration draw(std::llround(static_cast<double>(workload.draw.count()) * scale));
    guest.blocks.push_back({now_, workload.draws, draw});
    if (const auto since = std::exchange(guest.dry_since, std::nullopt)) {
        guest.anticipation.observe(now_ - *since);
    }
}

void Simulation::finish_batch(GuestId id) {
    Guest& guest = guests_[id];
    const Batch batch = guest.batches.front();
    guest.batches.pop_front();
    --guest.finished;
    guest.predicted -= batch.predicted;
    const Time began = std::max(batch.started, std::exchange(guest.last_finish, now_));
    const Duration sample = std::max((now_ - began) / batch.draws, Duration(1));
    guest.draw_cost = std::max(sample, (guest.draw_cost + sample) / 2);

    if (batch.ends_block) {
        const Workload& workload = guest.workload;
        if (workload.period > Duration{}) {
            guest.frames.push_back(now_ - *batch.ends_block);
        }
        post(std::max(now_ + workload.pause, *batch.ends_block + workload.period), Kind::Submit, id);
    }
    if (guest.batches.empty() && guest.blocks.empty()) {
        guest.dry_since = now_;
    }
}

Duration Simulation::budget(const Guest& guest) const {
    return (guest.lease == Lease::Standing ? 2 : 1) * arbiter_.tslice();
}

bool Simulation::has_room(const Guest& guest) const {
    const std::size_t always = guest.lease == Lease::Standing ? 2 : 1;
    return !machine_.pace || guest.batches.size() < always ||
           (guest.batches.size() < kMostBatches && guest.predicted < budget(guest));
}

void Simulation::start_batch(GuestId id) {
    Guest& guest = guests_[id];
    Block& block = guest.blocks.front();
    const std::int64_t most = machine_.pace ? budget(guest) / 2 / guest.draw_cost : block.draws;
    const int draws = static_cast<int>(std::clamp<std::int64_t>(most, 1, block.draws));
    Batch batch{draws, draws * block.draw, now_, draws * guest.draw_cost};
    block.draws -= draws;
    if (block.draws == 0) {
        batch.ends_block = block.submitted;
        guest.blocks.pop_front();
    }
    guest.predicted += batch.predicted;
    guest.batches.push_back(batch);
    Duration in_flight{};
    for (const Batch& each : guest.batches) {
        in_flight += each.left;
    }
    most_in_flight_ = std::max(most_in_flight_, in_flight);
    if (machine_.in_order || !std::exchange(guest.in_line, true)) {
        line_.push_back(id);
    }
    start_run();
}

void Simulation::run_worker(GuestId id) {
    Guest& guest = guests_[id];
    while (guest.lease != Lease::None && !guest.blocks.empty() && has_room(guest)) {
        start_batch(id);
    }
    const bool wants = !guest.blocks.empty();
    if (guest.yielded) {
        if (wants && !std::exchange(guest.asked, true)) {
            post(now_ + machine_.signal, Kind::Want, id);
        }
        return;
    }
    if (!guest.batches.empty() || guest.lease == Lease::Standing) {
        return;
    }
    if (guest.lease == Lease::Turn && guest.dry_since && machine_.anticipate) {
        // A pause that is sure to end in time needs no timer, which saves most of the events.
        const Time until = *guest.dry_since + guest.anticipation.window();
        const bool submits_first = !events_.empty() && events_.top().kind == Kind::Submit &&
                                   events_.top().guest == id && events_.top().time < until;
        if (now_ < until) {
            if (!submits_first) {
                post(until, Kind::Patience, id);
            }
            return;
        }
    }
    guest.lease = Lease::None;
    guest.yielded = true;
    guest.asked = wants;
    post(now_ + machine_.signal, Kind::Yield, id, wants ? 1 : 0);
}

void Simulation::start_run() {
    if (running_ || line_.empty()) {
        return;
    }
    const GuestId id = line_.front();
    line_.pop_front();
    const Duration left = guests_[id].batches[guests_[id].finished].left;
    const Time draws_from = now_ + (std::exchange(last_run_, id) == id ? Duration{} : machine_.switching);
    const Duration step = machine_.quantum > Duration{} ? std::min(left, machine_.quantum) : left;
    running_ = {id, now_, draws_from, draws_from + step};
}

void Simulation::end_run(Run run) {
    running_.reset();
    Guest& guest = guests_[run.guest];
    guest.switching += run.draws_from - run.from;
    guest.work += run.until - run.draws_from;
    Batch& batch = guest.batches[guest.finished];
    batch.left -= run.until - run.draws_from;
    if (batch.left > Duration{}) {
        line_.insert(machine_.in_order ? line_.begin() : line_.end(), run.guest);
    } else {
        ++guest.finished;
        post(now_ + machine_.signal, Kind::Fence, run.guest);
        guest.in_line = !machine_.in_order && guest.finished < guest.batches.size();
        if (guest.in_line) {
            line_.push_back(run.guest);
        }
    }
    start_run();
}

Duration Simulation::work(GuestId id) const {
    const Time since = running_ && running_->guest == id ? running_->draws_from : now_;
    return guests_[id].work + std::max(now_ - since, Duration{});
}

Duration Simulation::device_time(GuestId id) const {
    const Time since = running_ && running_->guest == id ? running_->from : now_;
    return guests_[id].work + guests_[id].switching + (now_ - since);
}

// From 0 to 1. The standard's distributions differ between libraries, and a run must not.
double Simulation::uniform() {
    random_ = random_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<double>(random_ >> 11) * 0x1p-53;
}

Duration percentile(std::vector<Duration> values, double fraction) {
    if (values.empty()) {
        return {};
    }
    std::ranges::sort(values);
    const auto rank = static_cast<std::size_t>(std::ceil(fraction * static_cast<double>(values.size())));
    return values[std::clamp<std::size_t>(rank, 1, values.size()) - 1];
}

}  // namespace vmcg::sim
