#include "dom0-mediator/daemon/domain.hpp"

#include <spdlog/spdlog.h>

namespace vmcg {
namespace {

using namespace std::chrono_literals;

const RateLimit log_limit(20, 10s);
// Starting a worker costs the host a tenth of a second outside any lease, and a guest can end its channel at
// will.
const RateLimit start_limit(5, 1s);

}  // namespace

Domain::Domain(DomainSpec spec, Settings settings, Device& device, sched::DomainId seat,
               uint32_t window_bytes)
    : spec_(std::move(spec)),
      settings_(std::move(settings)),
      device_(device),
      seat_(seat),
      window_bytes_(window_bytes),
      log_limit_(log_limit),
      worker_log_limit_(log_limit),
      start_limit_(start_limit),
      delayed_start_([this] { on_first_use(); }),
      ended_([this] { end_channel(); }) {}

void Domain::connect(Channel channel) {
    connected_ = true;
    channel_ = std::move(channel);
    first_use_.emplace(channel_->doorbell.get(), [this] { on_first_use(); });
}

void Domain::disconnect() {
    if (!connected_ || std::exchange(closing_, true)) {
        return;
    }
    first_use_.reset();
    delayed_start_.cancel();
    if (worker_) {
        worker_->kill();
    } else {
        ended_.set_after(0ns);
    }
}

std::string_view Domain::state() const {
    return closing_ ? "closing" : worker_ ? "running" : connected_ ? "connected" : "attached";
}

void Domain::log(spdlog::level::level_enum level, std::string_view text) {
    log_within(log_limit_, level, text);
}

void Domain::log_within(RateLimit& limit, spdlog::level::level_enum level, std::string_view text) {
    if (!spdlog::should_log(level)) {
        return;
    }
    if (!limit.allow(monotonic_now())) {
        ++lines_dropped_;
        return;
    }
    const uint64_t dropped = std::exchange(lines_dropped_, 0);
    spdlog::log(level, "{}: {}{}", name(), printable(text),
                dropped != 0 ? fmt::format(" (after {} lines that were dropped)", dropped) : "");
}

void Domain::on_first_use() {
    first_use_.reset();
    if (start_limit_.allow(monotonic_now())) {
        start_worker();
    } else {
        delayed_start_.set(start_limit_.next_allowed());
    }
}

void Domain::start_worker() {
    WorkerProcess::Events events{
        .reported = [this] { device_.worker_reported(seat_); },
        // A limit of its own, so that a driver's chatter cannot crowd out why a channel ended.
        .logged = [this](std::string_view line) { log_within(worker_log_limit_, spdlog::level::warn, line); },
        .exited =
            [this](std::string_view how) {
                if (!how.empty()) {
                    log(spdlog::level::err, fmt::format("the channel has ended: {}", how));
                }
                end_channel();
            }};
    auto worker = WorkerProcess::start(channel_.value(), window_bytes_, device_.hardware(), device_.metered(),
                                       std::move(events));
    if (!worker) {
        log(spdlog::level::err, worker.error().message);
        disconnect();
        return;
    }
    worker_ = std::move(*worker);
    device_.worker_started(seat_, *worker_, [this](Nanos timeout) {
        if (!closing_) {
            log(spdlog::level::err,
                fmt::format("the channel has ended: it kept the device for {:g} s after its turn, "
                            "which is the hang timeout",
                            timeout / 1.0s));
            disconnect();
        }
    });
}

void Domain::end_channel() {
    device_.worker_gone(seat_);
    worker_.reset();
    channel_.reset();
    connected_ = false;
    closing_ = false;
    link_->channel_ended();
}

}  // namespace vmcg
