// The mediator's reports, as text for people.
#pragma once

#include "tools/cli/client.hpp"

namespace vmcg {

void show_json(const Json& report);
void show_domains(const Json& domains);
void show_shares(const Json& domains);
void show_host(const Json& host);
void show_timing(const Json& timing);
void show_transfers(const Json& transfers);

}  // namespace vmcg
