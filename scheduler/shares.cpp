#include "scheduler/shares.hpp"

#include <algorithm>

namespace vmcg::sched {

std::vector<double> predict_shares(std::span<const Demand> demands) {
    const auto share = [](const Demand& demand, double per_weight) {
        return std::clamp(demand.weight * per_weight, demand.floor, demand.ceiling);
    };
    // The total grows with the share per unit of weight, so bisection finds where it fills the device.
    double low = 0;
    double high = 0;
    for (const Demand& demand : demands) {
        high = std::max(high, 1 / demand.weight);
    }
    for (int step = 0; step < 80; ++step) {
        const double middle = (low + high) / 2;
        double total = 0;
        for (const Demand& demand : demands) {
            total += share(demand, middle);
        }
        (total > 1 ? high : low) = middle;
    }
    std::vector<double> shares;
    shares.reserve(demands.size());
    for (const Demand& demand : demands) {
        shares.push_back(share(demand, low));
    }
    return shares;
}

}  // namespace vmcg::sched
