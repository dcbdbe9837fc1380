// lab-agent             a lab guest's init: runs what lab-exec asks for
// lab-agent COMMAND...  runs COMMAND with its output on pipes, and does not wait for its background jobs
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <functional>

#include "tools/lab/relay/store.hpp"

namespace vmcg::lab {
namespace {

using Sink = std::function<void(Kind, const std::string&)>;

// A process makes one of these and then exits, which closes the descriptors.
class Command {
public:
    Command(char* const* argv, int input_fd) {
        std::array<int, 2> output{};
        std::array<int, 2> error{};
        require(pipe2(output.data(), O_CLOEXEC) == 0 && pipe2(error.data(), O_CLOEXEC) == 0, "make pipes");
        pid_ = spawn(argv, input_fd, output[1], error[1]);
        close(output[1]);
        close(error[1]);
        streams_ = {{{output[0], Kind::output}, {error[0], Kind::error}}};
        exit_fd_ = static_cast<int>(syscall(SYS_pidfd_open, pid_, 0));
        require(exit_fd_ >= 0, "follow the command");
    }

    void signal(int number) const {
        // The command may not have made its group yet.
        if (kill(-pid_, number) != 0) {
            kill(pid_, number);
        }
    }

    // Passes on all that the command wrote before it exited, and returns its status as a shell would.
    int relay(const Sink& sink, int event_fd = -1, const std::function<void()>& on_event = {}) {
        for (bool exited = false; !exited;) {
            std::array<pollfd, 4> fds{{{streams_[0].fd, POLLIN, 0},
                                       {streams_[1].fd, POLLIN, 0},
                                       {exit_fd_, POLLIN, 0},
                                       {event_fd, POLLIN, 0}}};
            poll(fds.data(), fds.size(), -1);
            exited = fds[2].revents != 0;
            for (size_t index = 0; index < streams_.size(); ++index) {
                if (pass_waiting(streams_[index], sink) == 0 && fds[index].revents != 0) {
                    streams_[index].fd = -1;
                }
            }
            if (fds[3].revents != 0) {
                on_event();
            }
        }
        int status = 0;
        waitpid(pid_, &status, 0);
        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }

    // Keeps the pipes open, so that writing to them does not kill the command's background jobs.
    void outlast_background_jobs() {
        while (streams_[0].fd >= 0 || streams_[1].fd >= 0) {
            std::array<pollfd, 2> fds{{{streams_[0].fd, POLLIN, 0}, {streams_[1].fd, POLLIN, 0}}};
            poll(fds.data(), fds.size(), -1);
            for (size_t index = 0; index < streams_.size(); ++index) {
                if (fds[index].revents != 0 && pass_waiting(streams_[index], [](auto, auto&) {}) == 0) {
                    streams_[index].fd = -1;
                }
            }
        }
    }

private:
    struct Stream {
        int fd;
        Kind kind;
    };

    static pid_t spawn(char* const* argv, int input_fd, int output_fd, int error_fd) {
        const pid_t pid = fork();
        require(pid >= 0, "fork");
        if (pid == 0) {
            setsid();
            for (const int number : {SIGINT, SIGQUIT, SIGPIPE}) {
                std::signal(number, SIG_DFL);
            }
            dup2(input_fd, STDIN_FILENO);
            dup2(output_fd, STDOUT_FILENO);
            dup2(error_fd, STDERR_FILENO);
            closefrom(STDERR_FILENO + 1);
            execvp(argv[0], argv);
            const int cause = errno;
            dprintf(STDERR_FILENO, "lab-exec: cannot run %s: %s\n", argv[0], strerror(cause));
            _exit(cause == ENOENT ? 127 : 126);
        }
        return pid;
    }

    static size_t pass_waiting(const Stream& stream, const Sink& sink) {
        int waiting = 0;
        if (stream.fd < 0 || ioctl(stream.fd, FIONREAD, &waiting) != 0 || waiting == 0) {
            return 0;
        }
        std::string data(waiting, '\0');
        require(read(stream.fd, data.data(), data.size()) == waiting, "read the command's output");
        sink(stream.kind, data);
        return data.size();
    }

    pid_t pid_;
    int exit_fd_;
    std::array<Stream, 2> streams_{};
};

void wait_for_event(Store& store) {
    pollfd event{store.event_fd(), POLLIN, 0};
    poll(&event, 1, -1);
}

Command start_job(Store& store, const std::string& job) {
    std::string args = store.take_chunks(job + "/args");
    require(!args.empty(), "read the arguments of " + job);
    std::vector<char*> argv;
    for (size_t at = 0; at < args.size(); at += strlen(&args[at]) + 1) {
        argv.push_back(&args[at]);
    }
    argv.push_back(nullptr);
    const int input_fd = memfd_create("input", MFD_CLOEXEC);
    write_all(input_fd, store.take_chunks(job + "/input"));
    lseek(input_fd, 0, SEEK_SET);
    return {argv.data(), input_fd};
}

void run_job(const std::string& job) {
    Store store;
    Command command = start_job(store, job);
    store.watch(job);

    const auto on_event = [&] {
        store.clear_events();
        if (const auto number = store.read(job + "/signal")) {
            store.remove(job + "/signal");
            command.signal(std::stoi(*number));
        }
    };
    const auto send = [&](Kind kind, const std::string& data) {
        // After `xl restore` the job's folder is gone, and the command runs on unheard.
        for (size_t at = 0; at < data.size() && store.read(job); at += chunk_bytes) {
            store.write(job + "/message", static_cast<char>(kind) + data.substr(at, chunk_bytes));
            do {
                wait_for_event(store);
                on_event();
            } while (store.read(job + "/message"));
        }
    };
    send(Kind::status, std::to_string(command.relay(send, store.event_fd(), on_event)));
    command.outlast_background_jobs();
}

// Returns in a child, when that has finished its job.
void serve() {
    std::signal(SIGCHLD, SIG_IGN);
    // A child must not close its parent's connection, so this one is never destroyed.
    static Store& store = *new Store;
    store.watch("data/lab/new");
    for (;;) {
        store.clear_events();
        for (const auto& id : store.list("data/lab/new")) {
            store.remove("data/lab/new/" + id);
            if (fork() == 0) {
                std::signal(SIGCHLD, SIG_DFL);
                run_job("data/lab/job/" + id);
                return;
            }
        }
        wait_for_event(store);
    }
}

}  // namespace
}  // namespace vmcg::lab

int main(int argc, char** argv) try {
    using namespace vmcg::lab;
    if (argc == 1) {
        serve();
        return 0;
    }
    return Command(argv + 1, STDIN_FILENO).relay([](Kind kind, const std::string& data) {
        write_all(kind == Kind::output ? STDOUT_FILENO : STDERR_FILENO, data);
    });
} catch (const std::exception& error) {
    fprintf(stderr, "lab-agent: %s\n", error.what());
    return 1;
}
