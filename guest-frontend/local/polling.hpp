#pragma once

#include <optional>

#include "common/rate_limit.hpp"

extern "C" {
#include "guest-frontend/core/render.h"
}

namespace vmcg::local {

// Without fence descriptors, every timed wait of Mesa's is a loop of polls, and a guest spends most of its
// time in one while it waits for its turn. So a thread that does nothing but poll sleeps twice as long each
// time, which lets a timed wait last twice its timeout and 2 ms.
class Polling {
public:
    // For each poll that finds `resource` busy. Returns until when to wait for it, if at all.
    std::optional<Nanos> deadline(const vmcg_resource& resource);
    // After each such poll.
    void answered();
    // For every other request.
    void interrupt() { polls_.count = 0; }

private:
    vmcg_polls polls_{};
    bool suspected_ = false;  // of waiting, at the last poll
    Nanos sleep_{0};
    Nanos cpu_at_answer_{0};
};

}  // namespace vmcg::local
