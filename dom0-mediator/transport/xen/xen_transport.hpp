#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dom0-mediator/transport/transport.hpp"

namespace vmcg {

class Mediator;

// Whether this kernel runs on Xen, in a domain that can serve others.
bool on_xen_host();

// Adopts the running guests, and follows domains as they come and go. Destroyed after the domains.
Result<std::unique_ptr<Transport>> xen_transport(Mediator& mediator);

}  // namespace vmcg
