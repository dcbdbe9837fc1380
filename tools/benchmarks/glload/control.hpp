#pragma once

#include <string>

namespace vmcg::glload {

// What the outside wants of a run. SIGINT and SIGTERM stop it. If it listens to standard input, it
// begins paused, obeys the lines "run" and "pause", and stops at the end of the input.
class Control {
public:
    explicit Control(bool listens);

    // Takes in what has arrived, without waiting.
    void poll();
    // Both return early if the run is stopped.
    void sleep_until(double time_s);
    void wait_while_paused(double limit_s);

    bool paused() const { return paused_; }
    bool stopped() const;

private:
    void wait_for_input(double timeout_s);
    void obey(const std::string& line);

    bool listens_;
    bool paused_;
    bool input_ended_ = false;
    std::string line_;
};

}  // namespace vmcg::glload
