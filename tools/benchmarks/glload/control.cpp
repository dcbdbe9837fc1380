#include "tools/benchmarks/glload/control.hpp"

#include "tools/benchmarks/glload/clock.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace vmcg::glload {
namespace {

constexpr std::size_t max_line_bytes = 64;
// A signal may go to one of the driver's threads and so not end a wait, which must end by itself.
constexpr double longest_wait_s = 0.2;

std::atomic<bool> signalled;

}  // namespace

Control::Control(bool listens) : listens_(listens), paused_(listens) {
    struct sigaction action {};
    action.sa_handler = [](int) { signalled = true; };
    // A second signal ends a program that is stuck on its device.
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
}

bool Control::stopped() const {
    return input_ended_ || signalled;
}

void Control::poll() {
    if (listens_) {
        wait_for_input(0);
    }
}

void Control::sleep_until(double time_s) {
    while (!stopped() && now_s() < time_s) {
        wait_for_input(time_s - now_s());
    }
}

void Control::wait_while_paused(double limit_s) {
    while (!stopped() && paused_ && now_s() < limit_s) {
        wait_for_input(limit_s - now_s());
    }
}

void Control::wait_for_input(double timeout_s) {
    const timespec timeout{0, static_cast<long>(std::clamp(timeout_s, 0.0, longest_wait_s) * 1e9)};
    pollfd input{listens_ ? STDIN_FILENO : -1, POLLIN};
    if (ppoll(&input, 1, &timeout, nullptr) <= 0) {
        return;
    }
    std::array<char, max_line_bytes> bytes{};
    const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
    input_ended_ = count <= 0;
    for (const char byte : std::string_view(bytes.data(), input_ended_ ? 0 : count)) {
        if (byte == '\n' || line_.size() == max_line_bytes) {
            obey(std::exchange(line_, {}));
        } else {
            line_ += byte;
        }
    }
}

void Control::obey(const std::string& line) {
    if (line != "run" && line != "pause") {
        throw std::runtime_error("standard input says \"" + line +
                                 "\", which is neither \"run\" nor \"pause\"");
    }
    paused_ = line == "pause";
}

}  // namespace vmcg::glload
