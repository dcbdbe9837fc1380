// vmcg-glload: an ordinary OpenGL ES program, which knows nothing of VMCG and counts its own frames.
#include "tools/benchmarks/glload/clock.hpp"
#include "tools/benchmarks/glload/fill.hpp"
#include "tools/benchmarks/glload/frame_loop.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <iostream>
#include <limits>

namespace vmcg::glload {
namespace {

using Json = nlohmann::ordered_json;

double cpu_s() {
    return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

double to_microsecond(double seconds) {
    return std::round(seconds * 1e6) / 1e6;
}

Json percentiles_ms(std::vector<double> durations_s) {
    if (durations_s.empty()) {
        return nullptr;
    }
    std::ranges::sort(durations_s);
    const auto at = [&](std::size_t percent) {
        const std::size_t rank = (durations_s.size() * percent + 99) / 100;
        return std::round(durations_s[rank - 1] * 1e6) / 1e3;
    };
    return {{"p50", at(50)}, {"p90", at(90)}, {"p99", at(99)}, {"max", at(100)}};
}

Json describe(const std::vector<FrameTimes>& frames, double start_s, double end_s, bool with_timeline) {
    std::vector<double> durations_s;
    std::vector<double> intervals_s;
    std::vector<double> timeline;
    for (const FrameTimes& frame : frames) {
        durations_s.push_back(frame.completed_s - frame.begun_s);
        intervals_s.push_back(frame.completed_s - (timeline.empty() ? start_s : timeline.back()));
        timeline.push_back(to_microsecond(frame.completed_s));
    }
    const double seconds = std::max(end_s - start_s, 0.0);
    Json report = {{"frames", frames.size()},
                   {"seconds", to_microsecond(seconds)},
                   {"fps", frames.empty() ? 0 : static_cast<double>(frames.size()) / seconds},
                   {"start", to_microsecond(start_s)},
                   {"frame_ms", percentiles_ms(std::move(durations_s))},
                   {"interval_ms", percentiles_ms(std::move(intervals_s))}};
    if (with_timeline) {
        report["timeline"] = timeline;
    }
    return report;
}

Json render(Display& display, EGLContext context, const Options& options) {
    FrameLoop loop(display, context, options);
    const std::string checksum = loop.checksum();
    loop.warm_up();
    Control control(options.controlled);
    if (options.controlled) {
        std::cerr << "ready\n";
        control.wait_while_paused(std::numeric_limits<double>::infinity());
    }
    const double cpu_before_s = cpu_s();
    const double start_s = std::max(options.start_at_s, now_s());
    const std::vector<FrameTimes> frames = loop.run(start_s, control);
    const double end_s = now_s();
    const double cpu_used_s = cpu_s() - cpu_before_s;
    // A lost device signals its fences at once, which would pass for great speed.
    if (loop.checksum() != checksum) {
        throw std::runtime_error("the same frame has other pixels after the run than before it");
    }
    Json report = {{"size", options.size},
                   {"cost", options.cost},
                   {"draws", options.draws},
                   {"checksum", checksum},
                   {"cpu_seconds", to_microsecond(cpu_used_s)}};
    report.update(describe(frames, start_s, end_s, options.timeline));
    return report;
}

Json fill(const Options& options) {
    const FillResult result = fill_and_verify(options.mebibytes, options.seed);
    return {{"checksum", result.checksum},
            {"textures", result.textures},
            {"bytes", result.bytes},
            {"largest_texture_bytes", result.largest_texture_bytes},
            {"upload_seconds", to_microsecond(result.upload_s)},
            {"verify_seconds", to_microsecond(result.verify_s)}};
}

Json run(const Options& options) {
    Display display(options.platform, options.device);
    EGLContext context = display.create_context();
    const auto* name = reinterpret_cast<const char*>(glGetString(GL_RENDERER));
    const std::string renderer = name != nullptr ? name : "";
    if (renderer.find(options.expect_renderer) == std::string::npos) {
        throw std::runtime_error("the renderer is \"" + renderer + "\", not \"" + options.expect_renderer +
                                 "\". Run with EGL_LOG_LEVEL=debug to see why Mesa chose it");
    }
    Json report = {{"workload", options.workload}, {"renderer", renderer}};
    report.update(options.workload == "fill" ? fill(options) : render(display, context, options));
    return report;
}

}  // namespace
}  // namespace vmcg::glload

int main(int argc, char** argv) {
    using namespace vmcg::glload;
    try {
        const auto parsed = parse_options(argc, argv);
        if (const int* status = std::get_if<int>(&parsed)) {
            return *status;
        }
        std::cout << run(std::get<Options>(parsed)) << std::endl;
        return std::cout ? 0 : 1;
    } catch (const std::exception& error) {
        std::cerr << "vmcg-glload: " << error.what() << '\n';
        return 1;
    }
}
