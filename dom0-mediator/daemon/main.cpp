// vmcgd: the mediator.
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "common/prompt_thread.hpp"
#include "common/unix_socket.hpp"
#include "dom0-mediator/control/server.hpp"
#include "dom0-mediator/daemon/mediator.hpp"
#include "dom0-mediator/transport/local/local_transport.hpp"
#include "dom0-mediator/transport/xen/xen_transport.hpp"

namespace vmcg {
namespace {

// Above every domid of Xen's.
constexpr uint32_t first_local_domid_on_xen = 100000;

struct Options {
    std::string transport = on_xen_host() ? "xen" : "local";
    std::string socket = own_socket();
    std::string state_dir;
    std::vector<std::string> devices;
    std::string meter = "auto";
    double hang_timeout_s = 30;
    uint32_t grant_budget_mib = 256;
    std::string trace;
    std::string log_level = "info";
};

std::string default_state_dir() {
    const char* state = std::getenv("XDG_STATE_HOME");
    const char* home = std::getenv("HOME");
    if (geteuid() == 0 || (state == nullptr && home == nullptr)) {
        return "/var/lib/vmcg";
    }
    return state != nullptr ? std::string(state) + "/vmcg" : std::string(home) + "/.local/state/vmcg";
}

void describe(CLI::App& app, Options& options) {
    options.state_dir = default_state_dir();
    app.option_defaults()->always_capture_default();
    app.set_version_flag("--version", "vmcgd " VMCG_RELEASE);
    app.add_option("--transport", options.transport, "Serve Xen guests and local domains, or local ones only")
        ->check(CLI::IsMember({"xen", "local"}));
    app.add_option("--socket", options.socket, "Where `vmcg` finds this daemon")->type_name("PATH");
    app.add_option("--state-dir", options.state_dir, "Where settings are stored")->type_name("DIR");
    app.add_option("--device", options.devices,
                   "A render node or \"software\"; repeatable. Default: every render node")
        ->type_name("SPEC")
        ->default_str("");
    app.add_option("--meter", options.meter, "Charge by the device's best meter, or by the time held")
        ->check(CLI::IsMember({"auto", "hold"}));
    app.add_option("--hang-timeout", options.hang_timeout_s,
                   "Reset a domain that overstays its turn by this long")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.1, 86400.0));
    app.add_option("--grant-budget", options.grant_budget_mib,
                   "Guest memory to map at most, over all domains")
        ->type_name("MIB")
        ->check(CLI::Range(2, 65536));
    app.add_option("--trace", options.trace, "Record each device's scheduling for `vmcg-sim replay`")
        ->type_name("DIR");
    app.add_option("--log-level", options.log_level)
        ->check(CLI::IsMember({"debug", "info", "warning", "error"}));
}

void prepare_process() {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, nullptr);
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    std::signal(SIGCHLD, SIG_DFL);
    set_thread_prompt(true);
    // A domain takes about a dozen descriptors.
    if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

std::vector<std::unique_ptr<Device>> open_devices(const Options& options) {
    const DeviceOptions device_options{.hold_meter = options.meter == "hold",
                                       .hang_timeout = std::chrono::duration_cast<Nanos>(
                                           std::chrono::duration<double>(options.hang_timeout_s)),
                                       .trace_folder = options.trace};
    if (std::error_code ignored; !options.trace.empty()) {
        std::filesystem::create_directories(options.trace, ignored);
    }
    std::vector<std::unique_ptr<Device>> devices;
    for (const Hardware& hardware : must(find_hardware(options.devices))) {
        devices.push_back(
            std::make_unique<Device>(fmt::format("gpu{}", devices.size()), hardware, device_options));
        spdlog::info("{} is {} ({}), with the {} meter", devices.back()->name(),
                     hardware.software() ? "a software device, not a GPU" : hardware.path, hardware.driver,
                     devices.back()->meter_name());
    }
    return devices;
}

void serve(const Options& options) {
    const bool xen = options.transport == "xen";
    // Before anything of a running mediator's could be disturbed.
    Store store = must(Store::open(options.state_dir));
    Mediator mediator(open_devices(options), std::move(store), uint64_t{options.grant_budget_mib} << 20);
    LocalTransport local(mediator, xen ? first_local_domid_on_xen : 1);
    ControlContext context{mediator, local, nullptr};
    std::optional<ControlServer> server(std::in_place, options.socket, context);
    const auto guests = xen ? must(xen_transport(mediator)) : nullptr;
    context.xen = guests.get();

    spdlog::info("ready on {}, with the {} transport", options.socket, options.transport);
    run_event_loop();
    server.reset();
    mediator.remove_all();
    reap_workers();
}

}  // namespace
}  // namespace vmcg

int main(int argc, char** argv) try {
    CLI::App app("Shares this host's GPUs among its guests. Stays in the foreground.", "vmcgd");
    vmcg::Options options;
    vmcg::describe(app, options);
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : 2;
    }
    spdlog::set_default_logger(spdlog::stderr_color_st("vmcgd"));
    spdlog::set_level(spdlog::level::from_str(options.log_level));
    vmcg::prepare_process();
    vmcg::serve(options);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "vmcgd: %s\n", error.what());
    return 1;
}
