// Runs the calls of a trace (scheduler/trace.hpp) again, and compares the decisions.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <map>
#include <string>

#include "scheduler/scheduler.hpp"

namespace vmcg::sim {

inline constexpr std::size_t kLongestTraceLine = 1 << 20;

struct Replay {
    // Over all of the times for which a domain of that name was attached.
    struct Totals {
        sched::Duration charged{};
        sched::Duration held{};
        sched::Duration waited{};
    };

    std::size_t calls = 0;
    std::size_t decisions = 0;
    std::size_t differences = 0;
    std::string first_difference;
    // The last line has no newline and was left out, as happens while the mediator is still writing.
    bool cut_short = false;
    sched::Duration length{};  // from the first domain's arrival
    std::map<std::string, Totals> domains;
};

// Throws std::runtime_error, which names the line and what is wrong with it, for a damaged trace.
[[nodiscard]] Replay replay(std::istream& trace);

}  // namespace vmcg::sim
