// Our own models of other ways to share a GPU, for comparison. None is anyone else's code, and none
// knows of caps or reservations.
#pragma once

#include <memory>

#include "scheduler/sim/simulation.hpp"

namespace vmcg::sim {

struct Model {
    std::unique_ptr<Arbiter> arbiter;
    Machine machine;
};

// Whole blocks in the order of their arrival.
[[nodiscard]] Model fifo();
// One whole block from each domain in turn.
[[nodiscard]] Model round_robin();
// Each domain with work holds the device for 10 ms in turn. An overrun is forgotten.
[[nodiscard]] Model equal_slices();
// The rules of Xen's credit scheduler, with the device as its one processor.
[[nodiscard]] Model xen_credit();

}  // namespace vmcg::sim
