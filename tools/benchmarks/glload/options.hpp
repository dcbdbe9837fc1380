#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace vmcg::glload {

// The most frames in one run, which bounds the memory that their times take.
constexpr std::uint64_t max_frames = 20'000'000;

// `vmcg-glload --help` describes each. Size, cost, draws and depth get their defaults from the workload.
struct Options {
    std::string workload = "shader";
    std::string platform = "surfaceless";
    std::string device;
    std::string expect_renderer;

    int size = 0;
    int cost = 0;
    int draws = 0;
    int depth = 0;
    int contexts = 1;
    int mebibytes = 256;
    std::uint32_t seed = 1;

    double seconds = 0;
    std::uint64_t frames = 0;
    int warmup = 3;
    double start_at_s = 0;
    double rate_hz = 0;
    double burst_ms = 0;
    double sleep_ms = 0;
    double progress_s = 0;
    bool controlled = false;
    bool timeline = false;
    bool verify = false;
};

// The options, or the exit status once help or a usage error has been printed.
std::variant<Options, int> parse_options(int argc, char** argv);

}  // namespace vmcg::glload
