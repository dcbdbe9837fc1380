#pragma once

#include "tools/benchmarks/glload/control.hpp"
#include "tools/benchmarks/glload/display.hpp"
#include "tools/benchmarks/glload/options.hpp"
#include "tools/benchmarks/glload/scene.hpp"

#include <deque>
#include <vector>

namespace vmcg::glload {

struct FrameTimes {
    double begun_s;
    double completed_s;
};

// Renders frames as a swap chain would: it runs ahead of the device by at most options.depth frames,
// and counts a frame only once its fence has signalled.
class FrameLoop {
public:
    // Uses the context given, and makes as many more as the options ask for.
    FrameLoop(Display& display, EGLContext first, const Options& options);

    void warm_up();

    // From start_s until the options' limit, or until it is stopped. The frames are in order of completion.
    std::vector<FrameTimes> run(double start_s, Control& control);

    // Throws unless every context draws the same pixels.
    std::string checksum();

private:
    struct InFlight {
        GLsync fence;
        double begun_s;
    };
    struct Lane {
        EGLContext context;
        Scene scene;
        std::deque<InFlight> in_flight;
    };

    void submit(std::uint64_t frame);
    void retire_oldest(Lane& lane);
    void drain();
    void report_progress();

    Display& display_;
    const Options& options_;
    std::vector<Lane> lanes_;
    std::vector<FrameTimes> completed_;
    double reported_s_ = 0;
    std::size_t reported_frames_ = 0;
};

}  // namespace vmcg::glload
