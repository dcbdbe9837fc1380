#include "tools/benchmarks/glload/options.hpp"

#include <CLI/CLI.hpp>

#include <map>

namespace vmcg::glload {
namespace {

struct Shape {
    int size, cost, draws, depth;
};

const std::map<std::string, Shape> workloads = {
    {"shader", {512, 128, 1, 2}}, {"draws", {256, 1, 2000, 2}}, {"upload", {128, 1, 1, 2}},
    {"readback", {256, 2, 1, 1}}, {"sync", {128, 16, 1, 1}},    {"fill", {}},
};

constexpr const char* workloads_help = R"(Workloads:
  shader    a long fragment shader, about 25 ms a frame on two cores of llvmpipe
  draws     2,000 small draws a frame, each with its own uniforms
  upload    a 4 MiB texture uploaded and sampled every frame
  readback  a frame of about 0.5 ms, read back every time
  sync      tiny frames, each finished before the next begins
  fill      fills textures with seeded data, reads them back, and fails on a mismatch

Prints one JSON object. Times are seconds of CLOCK_MONOTONIC. frame_ms is from a frame's first call to
its completion, interval_ms from one completion to the next. The checksum depends on the workload, size,
cost, draws and seed alone. SIGINT and SIGTERM end the run early, with its report.)";

void add_options(CLI::App& app, Options& options) {
    constexpr double day_s = 86400;
    const auto add = [&](const char* name, auto& value, const char* help, const CLI::Validator& check) {
        return app.add_option(name, value, help)->check(check);
    };
    add("workload", options.workload, "What to render (default shader)",
        CLI::IsMember(workloads).description(""));
    add("--platform", options.platform, "EGL platform (default surfaceless)",
        CLI::IsMember({"surfaceless", "gbm"}));
    app.add_option("--device", options.device, "Render node for gbm (default: the first)");
    app.add_option("--expect-renderer", options.expect_renderer, "Fail unless GL_RENDERER contains this");

    add("--size", options.size, "Width and height in pixels", CLI::Range(16, 4096));
    // llvmpipe ends any loop at 65,535 turns.
    add("--cost", options.cost, "Turns of the shader's loop for each pixel", CLI::Range(1, 60000));
    add("--draws", options.draws, "Draws a frame; shader divides the same work among them",
        CLI::Range(1, 100000));
    add("--depth", options.depth, "Frames in flight in each context", CLI::Range(1, 64));
    add("--contexts", options.contexts, "GL contexts, which render in turn", CLI::Range(1, 256));
    add("--mebibytes", options.mebibytes, "How much fill fills (default 256)", CLI::Range(1, 65536));
    app.add_option("--seed", options.seed, "Seed of the pixels (default 1)");

    add("--seconds", options.seconds, "Stop after this long (default 5)", CLI::Range(0.001, day_s));
    add("--frames", options.frames, "Stop after this many frames", CLI::Range(std::uint64_t{1}, max_frames));
    add("--warmup", options.warmup, "Frames before the count starts (default 3)", CLI::Range(0, 100000));
    add("--start-at", options.start_at_s, "Stay idle after the warm-up until this time",
        CLI::Range(0.0, 1e9));
    add("--rate", options.rate_hz, "Frames a second, each finished before the next",
        CLI::Range(0.01, 10000.0));
    auto* burst =
        add("--burst-ms", options.burst_ms, "Render for this long, then sleep", CLI::Range(0.001, 1e7));
    auto* sleep =
        add("--sleep-ms", options.sleep_ms, "Sleep for this long between bursts", CLI::Range(0.001, 1e7));
    burst->needs(sleep);
    sleep->needs(burst);
    add("--progress", options.progress_s, "Seconds between JSON lines on standard error",
        CLI::Range(0.01, day_s));
    app.add_flag("--controlled", options.controlled,
                 "Say \"ready\" on standard error, obey lines \"run\" and \"pause\" on standard input, stop "
                 "at its end");
    app.add_flag("--verify", options.verify, "With each progress line, fail if the device no longer draws");
    app.add_flag("--timeline", options.timeline, "Report the time at which each frame completed");
}

void apply_defaults(Options& options) {
    const Shape& shape = workloads.at(options.workload);
    const auto fill_in = [](int& value, int fallback) { value = value != 0 ? value : fallback; };
    fill_in(options.size, shape.size);
    fill_in(options.cost, shape.cost);
    fill_in(options.draws, shape.draws);
    fill_in(options.depth, options.rate_hz > 0 ? 1 : shape.depth);
    if (options.seconds == 0 && options.frames == 0 && !options.controlled) {
        options.seconds = 5;
    }
}

}  // namespace

std::variant<Options, int> parse_options(int argc, char** argv) {
    Options options;
    CLI::App app("An ordinary OpenGL ES 3 program that counts its own frames.", "vmcg-glload");
    app.footer(workloads_help);
    add_options(app, options);
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : 2;
    }
    apply_defaults(options);
    return options;
}

}  // namespace vmcg::glload
