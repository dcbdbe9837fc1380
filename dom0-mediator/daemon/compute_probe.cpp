#include "dom0-mediator/daemon/compute_probe.hpp"

#include <spdlog/spdlog.h>

namespace vmcg {
namespace {

using namespace std::chrono_literals;

// Drivers come and go while we run, but any user may ask, and a probe costs a tenth of a second.
constexpr Nanos answer_lifetime = 30s;
constexpr Nanos probe_timeout = 60s;

}  // namespace

ComputeProbe::ComputeProbe() : timeout_([this] { conclude("unavailable"); }) {}

std::string_view ComputeProbe::kind(const Hardware& hardware) {
    if (!worker_ && monotonic_now() >= valid_until_) {
        WorkerProcess::Events events{.reported = [] {},
                                     .logged = [](std::string_view) {},
                                     .exited = [this](std::string_view how) { conclude(how); }};
        if (auto worker = WorkerProcess::start({}, 0, hardware, false, std::move(events))) {
            worker_ = std::move(*worker);
            timeout_.set_after(probe_timeout);
        } else {
            conclude(worker.error().message);
        }
    }
    return worker_ ? std::string_view("probing") : kind_;
}

void ComputeProbe::conclude(std::string_view kind) {
    kind_ = kind;
    if (kind != "hardware" && kind != "software" && kind != "unavailable") {
        spdlog::warn("cannot find out which OpenCL the host has: {}", printable(kind));
        kind_ = "unavailable";
    }
    valid_until_ = monotonic_now() + answer_lifetime;
    timeout_.cancel();
    worker_.reset();
}

}  // namespace vmcg
