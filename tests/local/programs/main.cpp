// OpenGL programs with the habits that test_programs.py is about. Each exits with 0 if its pixels are right.
// Those that run beside something else print "ready", and go on until their standard input ends.
#include <GLES3/gl32.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <ctime>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <thread>

#include "tests/local/programs/canvas.hpp"

namespace vmcg::gltest {
namespace {

using namespace std::chrono_literals;
using glload::Display;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

void require(bool condition, const char* complaint) {
    if (!condition) {
        throw std::runtime_error(complaint);
    }
}

void require_pixels(const Canvas& canvas, unsigned seed = 1) {
    require(canvas.clears(seed), "a pixel is wrong");
}

int exit_status_of(const std::function<void()>& body) {
    try {
        body();
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "vmcg-gl-test: " << error.what() << '\n';
        return 1;
    }
}

void until_input_ends(const std::function<void()>& step) {
    step();
    std::cout << "ready\n" << std::flush;
    for (pollfd input{STDIN_FILENO, POLLIN}; poll(&input, 1, 0) == 0;) {
        step();
    }
    step();
}

Seconds time_of(const std::function<void()>& work) {
    const auto start = Clock::now();
    work();
    return Clock::now() - start;
}

// The rounds with which a draw takes about `wanted`, on however fast a machine.
int rounds_for(const Canvas& canvas, Seconds wanted) {
    constexpr int trial_rounds = 200;
    Seconds least = 1h;
    for (int trial = 0; trial < 4; ++trial) {
        least = std::min(least, time_of([&] {
                             canvas.draw(trial_rounds);
                             glFinish();
                         }));
    }
    return std::max(1, static_cast<int>(trial_rounds * (wanted / least)));
}

void steady(Display& display) {
    const Canvas canvas(display, 64);
    until_input_ends([&, seed = 0U]() mutable { require_pixels(canvas, ++seed); });
}

void draw_in_query(const Canvas& canvas, GLuint query, int rounds) {
    glBeginQuery(GL_ANY_SAMPLES_PASSED, query);
    canvas.draw(rounds);
    glEndQuery(GL_ANY_SAMPLES_PASSED);
}

// The host looks for one thread's query results while it is part of the way through the other's blocks.
void threads(Display& display) {
    const Canvas canvas(display, 64);
    auto querying = std::async(std::launch::async, [&] {
        const Canvas own(display, 128);
        GLuint query = 0;
        glGenQueries(1, &query);
        for (const auto end = Clock::now() + 2s; Clock::now() < end;) {
            draw_in_query(own, query, 100);
            glFlush();
            std::this_thread::sleep_for(3ms);
        }
        require_pixels(own);
    });
    for (unsigned frame = 0; querying.wait_for(0s) != std::future_status::ready; ++frame) {
        for (int draw = 0; draw < 1000; ++draw) {
            glViewport(draw % 2, 0, 1, 1);
            canvas.draw(1);
        }
        require_pixels(canvas, frame);
    }
    querying.get();
}

constexpr int large_side = 2048;
constexpr int long_run = 2000;

void copies(Display& display) {
    const Canvas canvas(display, 64);
    const GLuint from = glload::create_texture(large_side, large_side);
    const GLuint to = glload::create_texture(large_side, large_side);
    for (int copy = 0; copy < long_run; ++copy) {
        glCopyImageSubData(from, GL_TEXTURE_2D, 0, 0, 0, 0, to, GL_TEXTURE_2D, 0, 0, 0, 0, large_side,
                           large_side, 1);
    }
    require_pixels(canvas);
}

void clears(Display& display) {
    const Canvas canvas(display, 64);
    // Two targets by turns, because a driver merges the clears of one.
    const std::array targets{glload::create_framebuffer(glload::create_texture(large_side, large_side)),
                             glload::create_framebuffer(glload::create_texture(large_side, large_side))};
    for (int clear = 0; clear < long_run; ++clear) {
        glBindFramebuffer(GL_FRAMEBUFFER, targets[clear % 2]);
        glClearColor(static_cast<float>(clear) / long_run, 0.5, 0, 1);
        glClear(GL_COLOR_BUFFER_BIT);
    }
    require_pixels(canvas);
}

// What the host has learnt of this program's draws is then wrong by a factor of thousands.
void cheap_then_dear(Display& display) {
    constexpr int side = 256;
    const Canvas canvas(display, side);
    const int dear = rounds_for(canvas, 20ms);
    glViewport(0, 0, 4, 4);
    for (int frame = 0; frame < 30; ++frame) {
        for (int draw = 0; draw < 300; ++draw) {
            canvas.draw(1);
        }
        glFinish();
    }
    glViewport(0, 0, side, side);
    for (int draw = 0; draw < 250; ++draw) {
        canvas.draw(dear);
    }
    require_pixels(canvas);
}

// These two check no result, since the device is to be lost under them.
void waits_for_queries(Display& display) {
    const Canvas canvas(display, 64);
    GLuint query = 0;
    glGenQueries(1, &query);
    until_input_ends([&] {
        draw_in_query(canvas, query, 1);
        GLuint result = 0;
        glGetQueryObjectuiv(query, GL_QUERY_RESULT, &result);
    });
}

void polls_queries(Display& display) {
    const Canvas canvas(display, 256);
    GLuint query = 0;
    glGenQueries(1, &query);
    until_input_ends([&] {
        draw_in_query(canvas, query, 300);
        for (GLuint available = GL_FALSE; available == GL_FALSE; std::this_thread::sleep_for(1ms)) {
            glGetQueryObjectuiv(query, GL_QUERY_RESULT_AVAILABLE, &available);
        }
    });
}

bool succeeds_in_child(const std::function<void()>& body) {
    const pid_t child = fork();
    if (child == 0) {
        _exit(exit_status_of(body));
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

void forks_before_context(Display& display) {
    const auto render = [&] { require_pixels(Canvas(display, 64)); };
    require(succeeds_in_child(render), "the child failed");
    require(succeeds_in_child([&] { require(succeeds_in_child(render), "the grandchild failed"); }),
            "the child failed");
    render();
}

void forks_after_context(Display& display) {
    const Canvas canvas(display, 64);
    require_pixels(canvas, 1);
    require(!succeeds_in_child([&] { require_pixels(canvas, 2); }), "the child used its parent's context");
    require_pixels(canvas, 3);
}

// A fence behind about half a second of work.
GLsync distant_fence(const Canvas& canvas) {
    const int rounds = rounds_for(canvas, 20ms);
    for (int draw = 0; draw < 25; ++draw) {
        canvas.draw(rounds);
    }
    GLsync fence = glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    glFlush();
    return fence;
}

long times_slept() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

// Prints the part of its time that went on polls which slept. Being preempted in one does not count.
void poll_fence(Display& display, const std::function<void()>& between_polls) {
    const Canvas canvas(display, 256);
    GLsync fence = distant_fence(canvas);
    Seconds polling{0};
    const Seconds total = time_of([&] {
        for (GLenum state = GL_TIMEOUT_EXPIRED; state == GL_TIMEOUT_EXPIRED; between_polls()) {
            const long before = times_slept();
            const Seconds took = time_of([&] { state = glClientWaitSync(fence, 0, 0); });
            polling += times_slept() != before ? took : 0s;
        }
    });
    require_pixels(canvas);
    std::cout << polling / total << '\n';
}

void sleeps_between_polls(Display& display) {
    poll_fence(display, [] { std::this_thread::sleep_for(200us); });
}

void works_between_polls(Display& display) {
    poll_fence(display, [] {
        for (const auto end = Clock::now() + 100us; Clock::now() < end;) {
        }
    });
}

// Each texture takes a page or more of the library's memory for as long as it lives.
void textures(Display& display) {
    const Canvas canvas(display, 64);
    for (unsigned frame = 0; frame < 6000; ++frame) {
        const GLuint texture = glload::create_texture(16, 16);
        require_pixels(canvas, frame);
        glDeleteTextures(1, &texture);
    }
}

// Prints the part of a timed wait that it spent on a processor.
void timed_wait(Display& display) {
    const Canvas canvas(display, 256);
    GLsync fence = distant_fence(canvas);
    const std::clock_t before = std::clock();
    const Seconds total =
        time_of([&] { glClientWaitSync(fence, 0, std::chrono::nanoseconds(1min).count()); });
    const Seconds used(static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC);
    require_pixels(canvas);
    std::cout << used / total << '\n';
}

}  // namespace
}  // namespace vmcg::gltest

int main(int argc, char** argv) {
    using namespace vmcg::gltest;
    return exit_status_of([&] {
        const std::map<std::string, void (*)(Display&)> programs{
            {"steady", steady},
            {"threads", threads},
            {"copies", copies},
            {"clears", clears},
            {"cheap-then-dear", cheap_then_dear},
            {"waits-for-queries", waits_for_queries},
            {"polls-queries", polls_queries},
            {"forks-before-context", forks_before_context},
            {"forks-after-context", forks_after_context},
            {"sleeps-between-polls", sleeps_between_polls},
            {"works-between-polls", works_between_polls},
            {"textures", textures},
            {"timed-wait", timed_wait},
        };
        require(argc == 2 && programs.contains(argv[1]), "give the name of one program");
        Display display("surfaceless", "");
        programs.at(argv[1])(display);
    });
}
