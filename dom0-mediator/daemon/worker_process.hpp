// The mediator's hold on one running worker.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "dom0-mediator/daemon/event_loop.hpp"
#include "dom0-mediator/daemon/hardware.hpp"
#include "dom0-mediator/daemon/rasterisers.hpp"
#include "dom0-mediator/daemon/scratch_folder.hpp"
#include "dom0-mediator/meters/meter.hpp"
#include "dom0-mediator/transport/transport.hpp"
#include "dom0-mediator/worker/worker_page.hpp"

namespace vmcg {

class WorkerProcess {
public:
    struct Events {
        std::function<void()> reported;
        std::function<void(std::string_view line)> logged;
        // It is dead. `how` is empty if kill() did it. May destroy this.
        std::function<void(std::string_view how)> exited;
    };

    // Without `metered`, the worker has no meter. With an empty channel, it only probes.
    static Result<std::unique_ptr<WorkerProcess>> start(const Channel& channel, uint32_t window_bytes,
                                                        const Hardware& hardware, bool metered,
                                                        Events events);
    // Kills it, and reaps it in the background.
    ~WorkerProcess();

    pid_t pid() const { return pid_; }
    WorkerPage& page() const { return *page_.as<WorkerPage>(); }
    Meter* meter() const { return meter_.get(); }
    // Tells it that the page has changed.
    void ring() const { ring_bell(bell_.get()); }
    // Each of these reaches its children too.
    void set_stopped(bool stopped);
    void kill();
    // For a worker on a software device. It acts once, when the worker has begun to draw.
    void arrange_rasterisers();

private:
    WorkerProcess() = default;
    void watch();
    bool read_log();
    void on_exit();

    Events events_;
    pid_t pid_ = 0;
    bool stopped_ = false;
    bool killed_ = false;
    std::optional<Rasterisers> rasterisers_;
    Mapping page_;
    std::unique_ptr<Meter> meter_;
    std::unique_ptr<ScratchFolder> scratch_ = std::make_unique<ScratchFolder>();
    Fd pidfd_;
    Fd bell_;
    Fd log_;
    std::string partial_line_;
    std::optional<Watch> exit_watch_;
    std::optional<LimitedWatch> report_watch_;
    std::optional<LimitedWatch> log_watch_;
};

// Waits a few seconds at most for the workers that are dying in the background.
void reap_workers();

}  // namespace vmcg
