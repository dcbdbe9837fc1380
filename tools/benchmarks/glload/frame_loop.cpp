#include "tools/benchmarks/glload/frame_loop.hpp"

#include "tools/benchmarks/glload/clock.hpp"

#include <algorithm>
#include <cstdio>
#include <limits>
#include <stdexcept>
#include <utility>

namespace vmcg::glload {
namespace {

constexpr GLuint64 fence_timeout_ns = 1'000'000'000;
constexpr double never = std::numeric_limits<double>::infinity();

}  // namespace

FrameLoop::FrameLoop(Display& display, EGLContext first, const Options& options)
    : display_(display), options_(options) {
    for (int index = 0; index < options.contexts; ++index) {
        EGLContext context = index == 0 ? first : display.create_context();
        lanes_.push_back({context, Scene(options), {}});
    }
}

void FrameLoop::warm_up() {
    for (int frame = 0; frame < options_.warmup; ++frame) {
        submit(frame);
    }
    drain();
    completed_.clear();
}

std::vector<FrameTimes> FrameLoop::run(double start_s, Control& control) {
    const double end_s = options_.seconds > 0 ? start_s + options_.seconds : never;
    const std::uint64_t frames = options_.frames > 0 ? options_.frames : max_frames;
    const double burst_s = options_.burst_ms > 0 ? options_.burst_ms / 1000 : never;
    double next_s = start_s;
    double burst_end_s = start_s + burst_s;
    reported_s_ = start_s;

    for (std::uint64_t frame = 0; frame < frames; ++frame) {
        if (now_s() >= burst_end_s) {
            drain();
            next_s = now_s() + options_.sleep_ms / 1000;
            burst_end_s = next_s + burst_s;
        }
        if (next_s > now_s()) {
            // A frame left in flight would seem to have taken the whole sleep.
            drain();
            control.sleep_until(std::min(next_s, end_s));
        }
        control.poll();
        if (control.paused()) {
            drain();
            control.wait_while_paused(end_s);
            next_s = now_s();
        }
        if (control.stopped() || now_s() >= end_s) {
            break;
        }
        submit(frame);
        report_progress();
        if (options_.rate_hz > 0) {
            // Time lost to a late frame is not made up, so lateness shows in the rate.
            next_s = std::max(next_s + 1 / options_.rate_hz, now_s());
        }
    }
    drain();
    return std::exchange(completed_, {});
}

std::string FrameLoop::checksum() {
    std::string first;
    for (Lane& lane : lanes_) {
        display_.make_current(lane.context);
        const std::string sum = lane.scene.checksum();
        if (!first.empty() && sum != first) {
            throw std::runtime_error("two contexts drew the same frame differently");
        }
        first = sum;
    }
    return first;
}

void FrameLoop::submit(std::uint64_t frame) {
    Lane& lane = lanes_[frame % lanes_.size()];
    display_.make_current(lane.context);
    const double begun_s = now_s();
    lane.scene.draw(static_cast<std::uint32_t>(frame));
    if (options_.depth == 1) {
        glFinish();
        completed_.push_back({begun_s, now_s()});
        return;
    }
    lane.in_flight.push_back({glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0), begun_s});
    glFlush();
    if (std::ssize(lane.in_flight) >= options_.depth) {
        retire_oldest(lane);
    }
}

void FrameLoop::retire_oldest(Lane& lane) {
    const InFlight oldest = lane.in_flight.front();
    GLenum status = GL_TIMEOUT_EXPIRED;
    while (status == GL_TIMEOUT_EXPIRED) {
        status = glClientWaitSync(oldest.fence, 0, fence_timeout_ns);
    }
    if (status == GL_WAIT_FAILED) {
        throw std::runtime_error("a frame's fence failed: the device is lost");
    }
    completed_.push_back({oldest.begun_s, now_s()});
    glDeleteSync(oldest.fence);
    lane.in_flight.pop_front();
}

void FrameLoop::drain() {
    for (Lane& lane : lanes_) {
        while (!lane.in_flight.empty()) {
            display_.make_current(lane.context);
            retire_oldest(lane);
        }
    }
}

void FrameLoop::report_progress() {
    const double time_s = now_s();
    if (options_.progress_s == 0 || time_s - reported_s_ < options_.progress_s) {
        return;
    }
    if (options_.verify) {
        display_.make_current(lanes_.front().context);
        lanes_.front().scene.verify_device();
    }
    const double fps = static_cast<double>(completed_.size() - reported_frames_) / (time_s - reported_s_);
    std::fprintf(stderr, "{\"time\": %.6f, \"frames\": %zu, \"fps\": %.2f}\n", time_s, completed_.size(),
                 fps);
    reported_s_ = time_s;
    reported_frames_ = completed_.size();
}

}  // namespace vmcg::glload
