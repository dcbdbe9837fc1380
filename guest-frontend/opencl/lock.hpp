// One lock guards all of the ICD's state. Every entry point takes it, and lets go of it only to talk to
// the worker, to sleep, or to call the program back. Objects are made and destroyed under it.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "common/compute/rules.hpp"

namespace vmcg::opencl {

using namespace compute;

inline constinit std::mutex the_lock;

class Unlocked {
public:
    Unlocked() { the_lock.unlock(); }
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;
    ~Unlocked() { the_lock.lock(); }
};

// Runs with the lock held, at a point where it may let go of it.
using Chore = std::function<void()>;

// What the next thread to leave the ICD does first. Never destroyed, like all that threads may use at exit.
inline std::vector<Chore>& parting_chores() {
    static auto* const chores = new std::vector<Chore>;
    return *chores;
}

inline void do_chores(std::vector<Chore>& chores) {
    while (!chores.empty()) {
        for (const Chore& chore : std::exchange(chores, {})) {
            chore();
        }
    }
}

// A chore that calls one of the program's functions.
Chore call_back(auto function, auto... arguments) {
    return [=] {
        const Unlocked unlocked;
        function(arguments...);
    };
}

}  // namespace vmcg::opencl
