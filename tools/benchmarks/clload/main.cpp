// vmcg-clload: an ordinary OpenCL program, which knows nothing of VMCG, counts its own work and checks it.
#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tools/benchmarks/clload/workloads.hpp"
#include "tools/benchmarks/glload/clock.hpp"
#include "tools/benchmarks/glload/control.hpp"

namespace vmcg::clload {
namespace {

using glload::now_s;

constexpr const char* workloads_help = R"(Workloads, and what --size is for each:
  kernel  an integer loop on 16,384 work-items, two launches in flight   turns (default 1000)
  gemm    CLBlast's single-precision matrix product                      a side (default 1024)
  launch  a kernel of one work-item, then a blocking read of its result
  write   a blocking write of a buffer                                   MiB (default 64)
  read    a blocking read of a buffer                                    MiB (default 64)

Prints one JSON object, in which `rate` is steps a second. Times are seconds of CLOCK_MONOTONIC.)";

struct Options {
    std::string workload = "kernel";
    std::string expect_platform;
    unsigned size = 0;
    double seconds = 2;
    bool controlled = false;
};

nlohmann::ordered_json run(const Options& options) {
    const cl::Platform platform = cl::Platform::getDefault();
    const std::string name = platform.getInfo<CL_PLATFORM_NAME>();
    if (name.find(options.expect_platform) == std::string::npos) {
        throw std::runtime_error("the platform is \"" + name + "\", not \"" + options.expect_platform + "\"");
    }
    const cl::Context context(CL_DEVICE_TYPE_DEFAULT);
    const cl::Device device = context.getInfo<CL_CONTEXT_DEVICES>().front();
    const auto workload = make_workload(options.workload, cl::CommandQueue(context, device), options.size);
    for (int warm_up = 0; warm_up < 3; ++warm_up) {
        workload->step();
    }
    workload->verify();

    glload::Control control(options.controlled);
    if (options.controlled) {
        std::cerr << "ready\n";
    }
    std::vector<double> timeline;
    uint64_t steps = 0;
    const double start_s = now_s();
    while (!control.stopped() && (options.controlled || now_s() < start_s + options.seconds)) {
        control.poll();
        control.wait_while_paused(std::numeric_limits<double>::infinity());
        workload->step();
        ++steps;
        if (options.controlled) {
            timeline.push_back(now_s());
        }
    }
    const double seconds = now_s() - start_s;
    workload->verify();
    return {{"workload", options.workload},
            {"platform", name},
            {"device", device.getInfo<CL_DEVICE_NAME>()},
            {"steps", steps},
            {"seconds", seconds},
            {"rate", static_cast<double>(steps) / seconds},
            {"timeline", timeline}};
}

}  // namespace
}  // namespace vmcg::clload

int main(int argc, char** argv) try {
    vmcg::clload::Options options;
    CLI::App app("Runs and times OpenCL work.", "vmcg-clload");
    app.footer(vmcg::clload::workloads_help);
    app.add_option("workload", options.workload)
        ->check(CLI::IsMember({"kernel", "gemm", "launch", "write", "read"}));
    app.add_option("--size", options.size)->check(CLI::Range(1, 100000000));
    app.add_option("--seconds", options.seconds, "Stop after this long (default 2)")
        ->check(CLI::Range(0.001, 86400.0));
    app.add_option("--expect-platform", options.expect_platform,
                   "Fail unless the platform's name contains this");
    app.add_flag(
        "--controlled", options.controlled,
        "Obey \"run\" and \"pause\" on standard input until it ends, and report when each step ended");
    CLI11_PARSE(app, argc, argv);
    std::cout << vmcg::clload::run(options) << std::endl;
    return std::cout ? 0 : 1;
} catch (const cl::Error& error) {
    std::cerr << "vmcg-clload: " << error.what() << " failed with error " << error.err() << '\n';
    return 1;
} catch (const std::exception& error) {
    std::cerr << "vmcg-clload: " << error.what() << '\n';
    return 1;
}
