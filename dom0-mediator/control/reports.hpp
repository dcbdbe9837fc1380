// The mediator's state, as the JSON that `vmcg --json` prints.
#pragma once

#include <nlohmann/json.hpp>

#include "dom0-mediator/daemon/mediator.hpp"

namespace vmcg {

using Json = nlohmann::ordered_json;

Json report_domain(const Domain& domain);
Json report_host(const Mediator& mediator, bool xen);
Json report_timing(const Policy& policy);
Json report_transfers(Mediator& mediator);

}  // namespace vmcg
