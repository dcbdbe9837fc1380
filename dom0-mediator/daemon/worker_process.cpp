#include "dom0-mediator/daemon/worker_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <list>
#include <map>
#include <vector>

#include "common/installation.hpp"

namespace vmcg {
namespace {

using namespace std::chrono_literals;

// A correct worker reports about twice in a turn, and the shortest turn is one small block.
const RateLimit report_limit(2000, 50us);
const RateLimit log_read_limit(64, 2ms);
constexpr size_t max_line_bytes = 1000;

// A worker that its owner has let go of. Its meter and its folder stay until it is gone.
struct Dying {
    pid_t pid;
    Fd pidfd;
    std::unique_ptr<Meter> meter;
    std::unique_ptr<ScratchFolder> scratch;
    std::optional<Watch> watch;
};

std::list<Dying>& dying() {
    static std::list<Dying> workers;
    return workers;
}

void reap(std::list<Dying>::iterator worker) {
    waitpid(worker->pid, nullptr, WNOHANG);
    dying().erase(worker);
}

std::vector<std::string> environment(const Hardware& hardware, const std::string& scratch) {
    // The shader cache would be shared with other domains.
    std::vector<std::string> variables{"PATH=/usr/bin:/bin", "MESA_SHADER_CACHE_DISABLE=true"};
    if (hardware.software()) {
        variables.insert(variables.end(), {"LIBGL_ALWAYS_SOFTWARE=1", "GALLIUM_DRIVER=llvmpipe"});
    } else {
        // Otherwise amdgpu hands out video memory with its last user's contents.
        variables.emplace_back("radeonsi_zerovram=true");
        variables.push_back("VMCG_RENDER_NODE=" + hardware.path);
    }
    // Given no folder, PoCL would load kernels from one that any user can write.
    const std::string own = scratch.empty() ? "/nonexistent" : scratch;
    variables.insert(variables.end(), {"TMPDIR=" + own, "HOME=" + own, "XDG_CACHE_HOME=" + own});
    // Only those with which an operator chooses the host's drivers.
    for (const char* name : {"LD_LIBRARY_PATH", "LIBGL_DRIVERS_PATH", "__EGL_VENDOR_LIBRARY_FILENAMES",
                             "OCL_ICD_VENDORS", "RUSTICL_ENABLE"}) {
        if (const char* value = std::getenv(name)) {
            variables.push_back(fmt::format("{}={}", name, value));
        }
    }
    return variables;
}

// Starts the worker in a process group of its own, with exactly the descriptors that are not -1.
Result<pid_t> spawn(const std::map<int, int>& descriptors, std::vector<std::string> variables) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    std::vector<Fd> copies;
    for (const auto& [number, fd] : descriptors) {
        if (fd < 0) {
            posix_spawn_file_actions_addclose(&actions, number);
            continue;
        }
        // Above the numbers that are being given out, so that none is overwritten before it is copied.
        copies.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, worker_fd_end));
        posix_spawn_file_actions_adddup2(&actions, copies.back().get(), number);
    }
    posix_spawn_file_actions_addclosefrom_np(&actions, worker_fd_end);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

    std::string program = installed("lib/vmcg/vmcg-worker");
    std::array<char*, 2> arguments{program.data(), nullptr};
    std::vector<char*> pointers(variables.size() + 1);
    std::ranges::transform(variables, pointers.begin(), [](std::string& text) { return text.data(); });
    pid_t pid = 0;
    const bool copied = std::ranges::all_of(copies, [](const Fd& fd) { return static_cast<bool>(fd); });
    const int code =
        copied ? posix_spawn(&pid, program.c_str(), &actions, &attributes, arguments.data(), pointers.data())
               : EMFILE;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (code != 0) {
        return fail_errno("cannot start " + program, code);
    }
    return pid;
}

}  // namespace

Result<std::unique_ptr<WorkerProcess>> WorkerProcess::start(const Channel& channel, uint32_t window_bytes,
                                                            const Hardware& hardware, bool metered,
                                                            Events events) {
    auto page_memory = sealed_memory("vmcg-worker-page", sizeof(WorkerPage));
    auto node = hardware.software() ? Fd() : open_render_node(hardware.path);
    for (const Result<Fd>* fd : {&page_memory, &node}) {
        if (!*fd) {
            return fd->error();
        }
    }
    auto mapping = Mapping::of(page_memory->get(), sizeof(WorkerPage));
    if (!mapping) {
        return mapping.error();
    }
    std::unique_ptr<WorkerProcess> worker(new WorkerProcess);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
        return fail_errno("cannot make the worker's log");
    }
    worker->log_ = Fd(ends[0]);
    const Fd log_writer(ends[1]);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("cannot make the worker's bell");
    }
    worker->bell_ = Fd(ends[0]);
    const Fd other_bell(ends[1]);
    worker->events_ = std::move(events);
    worker->page_ = std::move(*mapping);
    const int node_fd = node->get();
    if (metered) {
        worker->meter_ = hardware.software() ? cpu_meter() : fdinfo_meter(std::move(*node));
    }
    const int cgroup_procs = metered ? worker->meter_->cgroup_procs() : -1;

    WorkerPage& page = worker->page();
    page.memory_offset = channel.memory_offset;
    page.window_bytes = window_bytes;
    page.port = channel.port.value_or(0);
    page.has_render_node = node_fd >= 0;
    page.has_cgroup = cgroup_procs >= 0;
    page.only_probes = !channel.memory;
    const auto pid = spawn({{STDOUT_FILENO, log_writer.get()},
                            {STDERR_FILENO, log_writer.get()},
                            {page_fd, page_memory->get()},
                            {bell_fd, other_bell.get()},
                            {channel_memory_fd, channel.memory.get()},
                            {channel_doorbell_fd, channel.doorbell.get()},
                            {render_node_fd, node_fd},
                            {cgroup_procs_fd, cgroup_procs}},
                           environment(hardware, worker->scratch_->path()));
    if (!pid) {
        return pid.error();
    }
    worker->pid_ = *pid;
    worker->pidfd_ = Fd(static_cast<int>(syscall(SYS_pidfd_open, *pid, 0)));
    if (!worker->pidfd_) {
        return fail_errno("cannot watch the worker");
    }
    if (metered) {
        worker->meter_->started(*pid);
    }
    worker->watch();
    return worker;
}

void WorkerProcess::watch() {
    exit_watch_.emplace(pidfd_.get(), [this] { on_exit(); });
    report_watch_.emplace(bell_.get(), report_limit, [this] {
        if (answer_bell(bell_.get())) {
            events_.reported();
        } else {
            report_watch_.reset();
        }
    });
    log_watch_.emplace(log_.get(), log_read_limit, [this] { read_log(); });
}

WorkerProcess::~WorkerProcess() {
    if (pid_ == 0) {
        return;
    }
    kill();
    exit_watch_.reset();
    if (!pidfd_) {
        waitpid(pid_, nullptr, 0);
    } else if (waitpid(pid_, nullptr, WNOHANG) == 0) {
        const auto worker = dying().emplace(dying().end());
        worker->pid = pid_;
        worker->pidfd = std::move(pidfd_);
        worker->meter = std::move(meter_);
        worker->scratch = std::move(scratch_);
        worker->watch.emplace(worker->pidfd.get(), [worker] { reap(worker); });
    }
}

// It is not reaped while we live, so its pid and its group's cannot have gone to anyone else.
void WorkerProcess::set_stopped(bool stopped) {
    if (std::exchange(stopped_, stopped) == stopped) {
        return;
    }
    if (stopped && rasterisers_) {
        rasterisers_->stop();
    }
    ::kill(-pid_, stopped ? SIGSTOP : SIGCONT);
}

void WorkerProcess::arrange_rasterisers() {
    if (rasterisers_ || page().engines[VMCG_QUEUE_RENDER].blocks == 0) {
        return;
    }
    rasterisers_.emplace(pid_);
    rasterisers_->spread();
    if (meter_) {
        rasterisers_->demote();
    }
}

void WorkerProcess::kill() {
    killed_ = true;
    ::kill(pid_, SIGKILL);
    ::kill(-pid_, SIGKILL);
}

// Returns whether there was anything to read.
bool WorkerProcess::read_log() {
    std::array<char, 4096> text;
    const ssize_t bytes = read(log_.get(), text.data(), text.size());
    for (const char c : std::string_view(text.data(), std::max<ssize_t>(bytes, 0))) {
        if (c != '\n' && partial_line_.size() < max_line_bytes) {
            partial_line_ += c;
        } else if (c == '\n' && !partial_line_.empty()) {
            events_.logged(std::exchange(partial_line_, {}));
        }
    }
    if (bytes == 0) {
        log_watch_.reset();
    }
    return bytes > 0;
}

void WorkerProcess::on_exit() {
    // A pipe holds 16 of these reads. The bound is for a child that lives on and keeps writing.
    for (int reads = 0; reads < 16 && read_log(); ++reads) {
    }
    siginfo_t info{};
    waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT);
    std::string how;
    if (const auto& reason = page().last_words; reason[0] != 0) {
        how.assign(reason.data(), strnlen(reason.data(), reason.size()));
    } else if (info.si_code == CLD_EXITED) {
        how = fmt::format("its worker exited with status {}", info.si_status);
    } else if (!killed_) {
        how = fmt::format("its worker died: {}", strsignal(info.si_status));
    }
    exit_watch_.reset();
    std::exchange(events_.exited, nullptr)(how);
}

void reap_workers() {
    const Nanos deadline = monotonic_now() + 3s;
    while (!dying().empty()) {
        pollfd exit{dying().front().pidfd.get(), POLLIN, 0};
        poll(&exit, 1, static_cast<int>(std::max<int64_t>((deadline - monotonic_now()) / 1ms, 0)));
        reap(dying().begin());
    }
}

}  // namespace vmcg
