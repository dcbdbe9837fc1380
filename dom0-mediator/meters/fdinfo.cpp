#include "dom0-mediator/meters/fdinfo.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "dom0-mediator/meters/meter.hpp"

namespace vmcg {
namespace {

// As amdgpu, i915 and xe name them.
constexpr std::array<std::string_view, 9> video_engines{"dec",   "enc",           "enc_1", "jpeg", "vpe",
                                                        "video", "video-enhance", "vcs",   "vecs"};

struct Counters {
    std::optional<uint64_t> nanoseconds;
    std::optional<uint64_t> cycles;
    std::optional<uint64_t> total_cycles;
    std::optional<uint64_t> capacity;
};

// The capacity's prefix starts with the engine's, so it comes first.
constexpr std::array<std::pair<std::string_view, std::optional<uint64_t> Counters::*>, 4> keys{{
    {"drm-engine-capacity-", &Counters::capacity},
    {"drm-engine-", &Counters::nanoseconds},
    {"drm-cycles-", &Counters::cycles},
    {"drm-total-cycles-", &Counters::total_cycles},
}};

std::map<std::string_view, Counters> parse(std::string_view text) {
    std::map<std::string_view, Counters> engines;
    while (!text.empty()) {
        const std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(line.size() + 1, text.size()));
        const size_t colon = line.find(':');
        const size_t digits = line.find_first_not_of(": \t", colon);
        const auto* key =
            std::ranges::find_if(keys, [&](const auto& k) { return line.starts_with(k.first); });
        uint64_t value = 0;
        if (key != keys.end() && digits != std::string_view::npos &&
            std::from_chars(&line[digits], line.end(), value).ec == std::errc{}) {
            engines[line.substr(key->first.size(), colon - key->first.size())].*key->second = value;
        }
    }
    return engines;
}

class FdinfoMeter final : public Meter {
public:
    explicit FdinfoMeter(Fd render_node)
        : render_node_(std::move(render_node)),
          fdinfo_(
              open(fmt::format("/proc/self/fdinfo/{}", render_node_.get()).c_str(), O_RDONLY | O_CLOEXEC)) {}

    std::optional<Nanos> read(bool /*thorough*/) override {
        std::array<char, 8192> text;
        const ssize_t bytes = pread(fdinfo_.get(), text.data(), text.size(), 0);
        return usage_.update({text.data(), static_cast<size_t>(std::max<ssize_t>(bytes, 0))},
                             monotonic_now());
    }

private:
    Fd render_node_;
    Fd fdinfo_;
    FdinfoUsage usage_;
};

}  // namespace

std::optional<Nanos> FdinfoUsage::update(std::string_view text, Nanos now) {
    for (const auto& [name, counters] : parse(text)) {
        const bool by_cycles = !counters.nanoseconds && counters.cycles && counters.total_cycles;
        if ((!counters.nanoseconds && !by_cycles) || std::ranges::count(video_engines, name) != 0) {
            continue;
        }
        Engine& engine = engines_[std::string(name)];
        // A counter may step back for a while, and the reader is to wait until it catches up.
        const uint64_t busy =
            std::max(engine.busy, by_cycles ? counters.cycles.value_or(0) : counters.nanoseconds.value_or(0));
        auto spent = static_cast<double>(busy - engine.busy);
        if (by_cycles) {
            // The total counts at the same rate whether or not the engine is busy, so it gives the rate.
            const uint64_t total = counters.total_cycles.value_or(0);
            if (total < engine.total_cycles) {  // The device was reset, or the counter has wrapped.
                engine = {counters.cycles.value_or(0), total, now};
            }
            if (total == engine.total_cycles) {
                continue;
            }
            spent *= engine.total_cycles == 0 ? 0
                                              : static_cast<double>((now - engine.read_at).count()) /
                                                    static_cast<double>(total - engine.total_cycles);
            engine.total_cycles = total;
            engine.read_at = now;
        }
        engine.busy = busy;
        total_ += Nanos(static_cast<int64_t>(
            spent / static_cast<double>(std::max<uint64_t>(counters.capacity.value_or(1), 1))));
    }
    return engines_.empty() ? std::nullopt : std::optional(total_);
}

std::unique_ptr<Meter> fdinfo_meter(Fd render_node) {
    return std::make_unique<FdinfoMeter>(std::move(render_node));
}

}  // namespace vmcg
