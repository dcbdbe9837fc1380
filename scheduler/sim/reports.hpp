// What `vmcg-sim compare` and `vmcg-sim bench` print: a Markdown table, or JSON.
#pragma once

namespace vmcg::sim {

// The same mixes under VMCG and under each model.
void print_comparison(bool json);
// The processor time that the scheduler takes, from 2 to 4,096 busy domains.
void print_decision_costs(bool json);

}  // namespace vmcg::sim
