// A DRM client's device time, from the text that the kernel's drm-usage-stats document defines.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "common/rate_limit.hpp"

namespace vmcg {

class FdinfoUsage {
public:
    // Takes the file's text at `now`. Returns the time of all engines but the video ones, which are
    // other hardware, or nothing while the driver has shown no counter. It never goes back.
    std::optional<Nanos> update(std::string_view text, Nanos now);

private:
    struct Engine {
        uint64_t busy = 0;          // the highest seen, in nanoseconds or cycles
        uint64_t total_cycles = 0;  // and when that was read
        Nanos read_at{0};
    };

    std::map<std::string, Engine, std::less<>> engines_;
    Nanos total_{0};
};

}  // namespace vmcg
