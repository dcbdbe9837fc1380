// lab-exec: runs a command in a lab guest, from Dom0.
#include <poll.h>
#include <sys/signalfd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <span>
#include <stdexcept>

#include "tools/lab/relay/store.hpp"

namespace vmcg::lab {
namespace {

constexpr int own_failure = 255;  // As in ssh.
constexpr int signal_grace_ms = 5000;

std::string find_domain(Store& store, const std::string& name) {
    for (const auto& domid : store.list("/local/domain")) {
        if (domid != "0" && store.read("/local/domain/" + domid + "/name") == name) {
            return "/local/domain/" + domid;
        }
    }
    throw std::runtime_error("no guest is named \"" + name +
                             "\". Start it with lab-guest, or see `xl list`.");
}

std::string read_input() {
    std::string input;
    std::array<char, 4096> buffer{};
    while (input.size() <= max_request_bytes) {
        const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
        require(count >= 0, "read standard input");
        if (count == 0) {
            break;
        }
        input.append(buffer.data(), count);
    }
    return input;
}

// Call this before libxenstore starts its thread, which must block the signals too.
int catch_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGPIPE}) {
        sigaddset(&signals, number);
    }
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

// Returns the command's status, or nothing if the job's folder went with its domain.
std::optional<int> follow(Store& store, const std::string& job, int signal_fd) {
    int caught = 0;
    for (;;) {
        std::array<pollfd, 2> fds{{{store.event_fd(), POLLIN, 0}, {signal_fd, POLLIN, 0}}};
        if (poll(fds.data(), fds.size(), caught != 0 ? signal_grace_ms : -1) == 0) {
            return 128 + caught;
        }
        if (signalfd_siginfo info{}; fds[1].revents != 0 && read(signal_fd, &info, sizeof info) > 0) {
            caught = static_cast<int>(info.ssi_signo);
            store.write(job + "/signal", std::to_string(caught));
        }
        store.clear_events();
        const auto message = store.read(job + "/message");
        if (!message || message->empty()) {
            if (!store.read(job)) {
                return std::nullopt;
            }
            continue;
        }
        const auto kind = static_cast<Kind>(message->front());
        if (kind == Kind::status) {
            return std::stoi(message->substr(1));
        }
        store.remove(job + "/message");
        try {
            write_all(kind == Kind::output ? STDOUT_FILENO : STDERR_FILENO, message->substr(1));
        } catch (const std::system_error& error) {
            // A closed pipe also raises SIGPIPE, which the next turn passes to the command.
            if (error.code() != std::errc::broken_pipe) {
                throw;
            }
        }
    }
}

int run(const std::string& name, std::span<char*> command, const std::string& input) {
    std::string args;
    for (const char* arg : command) {
        args.append(arg).push_back('\0');
    }
    if (args.size() + input.size() > max_request_bytes) {
        throw std::runtime_error("the arguments and input pass 1 MiB. Share large files with --with.");
    }
    const int signal_fd = catch_signals();
    Store store;
    const std::string domain = find_domain(store, name);
    const std::string id = std::to_string(getpid());
    const std::string job = domain + "/data/lab/job/" + id;
    const std::string request = domain + "/data/lab/new/" + id;
    store.write_chunks(job + "/args", args);
    store.write_chunks(job + "/input", input);
    store.watch(job);
    store.write(request, "");

    const auto alive = [&] { return store.read(domain + "/name").has_value(); };
    const auto status = alive() ? follow(store, job, signal_fd) : std::nullopt;
    store.remove(request);
    // If the domain went just before our writes, they made its folder again.
    store.remove(alive() ? job : domain);
    if (!status) {
        throw std::runtime_error("guest \"" + name + "\" went away before " + command[0] +
                                 " ended. See $LAB_OUT/" + name + ".console.");
    }
    return *status;
}

}  // namespace
}  // namespace vmcg::lab

int main(int argc, char** argv) try {
    std::span<char*> args(argv + 1, argv + argc);
    const bool with_input = !args.empty() && std::string(args[0]) == "-i";
    args = args.subspan(with_input ? 1 : 0);
    if (args.size() < 2) {
        fputs("usage: lab-exec [-i] NAME COMMAND...\n  -i  pass standard input on (1 MiB at most)\n", stderr);
        return 2;
    }
    return vmcg::lab::run(args[0], args.subspan(1), with_input ? vmcg::lab::read_input() : "");
} catch (const std::exception& error) {
    fprintf(stderr, "lab-exec: %s\n", error.what());
    return vmcg::lab::own_failure;
}
