#pragma once

#include <span>
#include <vector>

namespace vmcg::sched {

// A busy domain. `floor` and `ceiling` are fractions of the device, and the floors sum to 1 at most.
struct Demand {
    double weight = 0;
    double floor = 0;
    double ceiling = 1;
};

// The fraction of the device that each gets in the long run: in proportion to its weight, but not
// outside its own bounds, with what that takes or leaves shared by weight among the rest.
[[nodiscard]] std::vector<double> predict_shares(std::span<const Demand> demands);

}  // namespace vmcg::sched
