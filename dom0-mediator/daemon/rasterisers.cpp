#include "dom0-mediator/daemon/rasterisers.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>

namespace vmcg {
namespace {

namespace fs = std::filesystem;

// llvmpipe starts one for each core, up to 32. The bound is for a worker that its guest controls.
constexpr size_t most_threads_read = 256;
// This still leaves the device a quarter of a core that another program keeps busy.
constexpr int niceness = 5;

}  // namespace

Rasterisers::Rasterisers(pid_t worker) : worker_(worker) {
    std::error_code code;
    fs::directory_iterator task(fmt::format("/proc/{}/task", worker), code);
    for (size_t read = 0; task != fs::directory_iterator() && read < most_threads_read;
         task.increment(code), ++read) {
        std::string name;
        std::ifstream(task->path() / "comm") >> name;
        if (name.starts_with("llvmpipe-")) {
            threads_.push_back(std::stoi(task->path().filename()));
        }
    }
}

void Rasterisers::demote() const {
    for (const pid_t thread : threads_) {
        setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, 0) + niceness);
    }
}

void Rasterisers::spread() const {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0 || CPU_COUNT(&allowed) != std::ssize(threads_)) {
        return;
    }
    auto thread = threads_.begin();
    for (int cpu = 0; thread != threads_.end(); ++cpu) {
        if (CPU_ISSET(cpu, &allowed)) {
            cpu_set_t one;
            CPU_ZERO(&one);
            CPU_SET(cpu, &one);
            sched_setaffinity(*thread++, sizeof(one), &one);
        }
    }
}

void Rasterisers::stop() const {
    for (const pid_t thread : threads_) {
        tgkill(worker_, thread, SIGSTOP);
    }
}

}  // namespace vmcg
