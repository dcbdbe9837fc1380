// What the CLI can ask of the mediator.
//
// A request is one line of JSON with a "command". The answer is one line with an "error", or with a
// "result" and "notes" for the user. This is private to one release: scripts use `vmcg --json`.
#pragma once

#include <memory>
#include <string>

#include "dom0-mediator/transport/local/local_transport.hpp"

namespace vmcg {

struct ControlContext {
    Mediator& mediator;
    LocalTransport& local;
    Transport* xen;  // null on the local transport
};

struct Answer {
    std::string line;
    // If set, the connection stays open, and this is kept until it closes.
    std::optional<std::shared_ptr<void>> hold;
};

Answer run_command(const ControlContext& context, std::string_view request, const Peer& peer);

}  // namespace vmcg
