#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <exception>
#include <fstream>
#include <string_view>
#include <vector>

#include "scheduler/sim/replay.hpp"
#include "scheduler/sim/reports.hpp"

namespace vmcg::sim {
namespace {

constexpr std::string_view kUsage = R"(Runs VMCG's scheduler on a virtual clock.

Usage: vmcg-sim replay TRACE      rerun a trace from `vmcgd --trace DIR`, such as DIR/gpu0.trace
       vmcg-sim compare [--json]  VMCG beside our own models of other policies
       vmcg-sim bench [--json]    the cost of a decision, from 2 to 4096 domains

Exit status: 0 on success, 1 if a trace is damaged or its decisions differ, 2 for wrong usage.
)";

double seconds(sched::Duration duration) {
    return std::chrono::duration<double>(duration).count();
}

void print_replay(const Replay& result) {
    double total = 0;
    for (const auto& [name, totals] : result.domains) {
        total += seconds(totals.charged);
    }
    fmt::print("{:24} {:>7} {:>12} {:>12} {:>12}\n", "Name", "Share", "Charged (s)", "Held (s)",
               "Waited (s)");
    for (const auto& [name, totals] : result.domains) {
        const std::string quoted = fmt::format("{:?}", name);
        fmt::print("{:24} {:6.1f}% {:12.3f} {:12.3f} {:12.3f}\n", quoted.substr(1, quoted.size() - 2),
                   total > 0 ? 100 * seconds(totals.charged) / total : 0, seconds(totals.charged),
                   seconds(totals.held), seconds(totals.waited));
    }
    fmt::print("\n{} calls over {:.3f} s.{}\n", result.calls, seconds(result.length),
               result.cut_short ? " The last line is unfinished and was left out." : "");
    if (result.differences == 0) {
        fmt::print("All {} decisions match.\n", result.decisions);
    } else {
        fmt::print("{} of {} decisions differ. The first is at {}.\n", result.differences, result.decisions,
                   result.first_difference);
    }
}

int replay_file(const char* path) {
    std::ifstream file(path, std::ios::binary);
    file.peek();  // A directory opens, and fails only here.
    if (!file.is_open() || file.bad()) {
        fmt::print(stderr,
                   "vmcg-sim: cannot read {}: {}. Name a file that `vmcgd --trace DIR` wrote in DIR.\n", path,
                   std::strerror(errno));
        return 1;
    }
    try {
        const Replay result = replay(file);
        print_replay(result);
        return result.differences == 0 ? 0 : 1;
    } catch (const std::runtime_error& error) {
        fmt::print(stderr, "vmcg-sim: cannot replay {}: {}. Record it again with `vmcgd --trace DIR`.\n",
                   path, error.what());
        return 1;
    }
}

int run(const std::vector<std::string_view>& args) {
    const std::string_view command = args.empty() ? "" : args.front();
    const bool json = args.size() == 2 && args.back() == "--json";
    if (!args.empty() && (args.back() == "--help" || args.back() == "-h")) {
        fmt::print("{}", kUsage);
    } else if (command == "replay" && args.size() == 2 && !json) {
        return replay_file(std::string(args.back()).c_str());
    } else if (command == "compare" && (args.size() == 1 || json)) {
        print_comparison(json);
    } else if (command == "bench" && (args.size() == 1 || json)) {
        print_decision_costs(json);
    } else {
        fmt::print(stderr, "{}", kUsage);
        return 2;
    }
    return 0;
}

}  // namespace
}  // namespace vmcg::sim

int main(int argc, char** argv) {
    try {
        return vmcg::sim::run({argv + 1, argv + argc});
    } catch (const std::exception& error) {
        std::fprintf(stderr, "vmcg-sim: %s\n", error.what());
        return 1;
    }
}
