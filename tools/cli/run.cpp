#include "tools/cli/run.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "common/installation.hpp"
#include "common/settings.hpp"
#include "common/unix_socket.hpp"
#include "tools/cli/client.hpp"

namespace vmcg {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Blocks the signals that are meant for the program, so that we can pass them on and then clean up.
class Signals {
public:
    Signals() {
        sigemptyset(&handled_);
        for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
            sigaddset(&handled_, signal);
        }
        std::signal(SIGCHLD, SIG_DFL);
        sigprocmask(SIG_BLOCK, &handled_, &before_);
    }

    // Starts a child that gets `death_signal` if we die first.
    pid_t start(std::vector<std::string> command, int death_signal, bool own_group) const {
        std::vector<char*> arguments(command.size() + 1);
        std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
        const pid_t parent = getpid();
        const pid_t child = fork();
        if (child < 0) {
            raise(fail_errno("cannot start " + command[0]));
        }
        if (child != 0) {
            return child;
        }
        if (prctl(PR_SET_PDEATHSIG, death_signal) != 0 || getppid() != parent ||
            (own_group && setpgid(0, 0) != 0)) {
            _exit(1);
        }
        if (own_group) {
            std::signal(SIGTTOU, SIG_IGN);  // It may still log to the terminal.
        }
        sigprocmask(SIG_SETMASK, &before_, nullptr);
        execvp(arguments[0], arguments.data());
        const int code = errno;
        fmt::print(stderr, "vmcg: {}\n", fail_errno("cannot run " + command[0], code).message);
        _exit(code == ENOENT ? 127 : 126);
    }

    int wait_for(pid_t child) const {
        int status = 0;
        while (waitpid(child, &status, WNOHANG) == 0) {
            siginfo_t signal{};
            // What the terminal sends has reached the program already.
            if (sigwaitinfo(&handled_, &signal) > 0 && signal.si_signo != SIGCHLD &&
                signal.si_code != SI_KERNEL) {
                kill(child, signal.si_signo);
            }
        }
        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }

private:
    sigset_t handled_{};
    sigset_t before_{};
};

// A mediator for one run, with its socket and settings in a folder that goes with it.
class PrivateDaemon {
public:
    PrivateDaemon() = default;
    PrivateDaemon(const PrivateDaemon&) = delete;
    PrivateDaemon& operator=(const PrivateDaemon&) = delete;
    ~PrivateDaemon() {
        if (pid_ != 0) {
            kill(pid_, SIGTERM);
            waitpid(pid_, nullptr, 0);
        }
        if (std::error_code ignored; !folder_.empty()) {
            fs::remove_all(folder_, ignored);
        }
    }

    // Returns its socket.
    std::string start(const Signals& signals) {
        constexpr size_t longest_folder = 80;  // A socket's path is short.
        std::error_code ignored;
        const std::string temporary = fs::temp_directory_path(ignored);
        std::string folder =
            (temporary.empty() || temporary.size() > longest_folder ? "/tmp" : temporary) + "/vmcg-XXXXXX";
        if (mkdtemp(folder.data()) == nullptr) {
            raise(fail_errno("cannot make the folder " + folder));
        }
        folder_ = folder;
        std::string socket = folder_ / "socket";
        pid_ = signals.start({installed("sbin/vmcgd"), "--transport", "local", "--socket", socket,
                              "--state-dir", folder_, "--log-level", "warning"},
                             SIGTERM, true);
        while (!connect_unix(socket)) {
            if (waitpid(pid_, nullptr, WNOHANG) != 0) {
                pid_ = 0;
                raise(fail("no vmcgd is running, and a private one did not start"));
            }
            std::this_thread::sleep_for(1ms);
        }
        return socket;
    }

private:
    fs::path folder_;
    pid_t pid_ = 0;
};

// Returns a descriptor that must stay open while the program runs.
Fd prepare_environment(const std::string& socket, const std::string& domain) {
    std::string library = installed("lib/vmcg/libvmcg-local.so");
    Fd kept(open(library.c_str(), O_RDONLY | O_CLOEXEC));
    if (!kept) {
        raise(fail_errno("the installation is incomplete: cannot read " + library));
    }
    if (library.find_first_of(" :$") != std::string::npos) {  // LD_PRELOAD has no way to quote these.
        library = fmt::format("/proc/{}/fd/{}", getpid(), kept.get());
    }
    const char* preloaded = std::getenv("LD_PRELOAD");
    setenv("LD_PRELOAD", (preloaded != nullptr ? fmt::format("{}:{}", preloaded, library) : library).c_str(),
           1);
    setenv("VMCG_SOCKET", fs::absolute(socket).c_str(), 1);
    setenv("VMCG_DOMAIN", domain.c_str(), 1);
    for (const char* name : {"LIBGL_ALWAYS_SOFTWARE", "GALLIUM_DRIVER", "MESA_LOADER_DRIVER_OVERRIDE"}) {
        if (std::getenv(name) != nullptr) {
            fmt::print(stderr, "vmcg: ignoring {}, which would take the program past VMCG\n", name);
            unsetenv(name);
        }
    }
    // Another vendor's EGL would find the host's GPU by ways of its own.
    if (const char* mesa = "/usr/share/glvnd/egl_vendor.d/50_mesa.json"; access(mesa, R_OK) == 0) {
        setenv("__EGL_VENDOR_LIBRARY_FILENAMES", mesa, 0);
    }
    // Debian's loader takes the first as the only driver. Khronos's finds no folder there, and takes the
    // second.
    for (const char* name : {"OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"}) {
        setenv(name, installed("lib/vmcg/libvmcg-opencl.so").c_str(), 1);
    }
    return kept;
}

}  // namespace

int run_program(RunRequest request) {
    if (request.socket.empty()) {
        request.socket = running_socket().value_or("");
    }
    const Signals signals;
    PrivateDaemon daemon;
    if (request.socket.empty()) {
        request.socket = daemon.start(signals);
        if (const auto given = parse_settings(request.settings); given && (given->weight || given->reserve)) {
            fmt::print(stderr,
                       "vmcg: no vmcgd is running, so this run has a private one and shares with no other. "
                       "Start vmcgd for a weight or a reservation to count\n");
        }
    }
    Json message{{"command", "run"}, {"settings", request.settings}};
    if (request.name) {
        message["domain"] = *request.name;
    }
    Fd hold;
    const Fd library = prepare_environment(request.socket, ask(request.socket, message, &hold));
    return signals.wait_for(signals.start(request.program, SIGKILL, false));
}

}  // namespace vmcg
