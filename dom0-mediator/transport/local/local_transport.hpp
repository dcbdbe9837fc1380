// Domains that are process trees on this machine (common/protocol/local.h).
#pragma once

#include <sys/types.h>

#include <memory>

#include "common/protocol/local.h"
#include "dom0-mediator/transport/transport.hpp"

namespace vmcg {

class Domain;
class Mediator;

// Who is at the other end of a connection.
struct Peer {
    uid_t uid = 0;
    pid_t pid = 0;
    bool is_operator = false;
};

class LocalTransport {
public:
    struct Run {
        Domain* domain;
        // A domain that only runs made is removed when its last run and its last process have gone.
        std::shared_ptr<void> hold;
    };

    LocalTransport(Mediator& mediator, uint32_t first_domid)
        : mediator_(mediator), next_domid_(first_domid) {}

    // Makes a domain that stays until it is detached. Its owner is owner=, or else the peer.
    Result<Domain*> attach(const std::string& name, const Settings& settings, const Peer& peer);
    // Finds or makes the domain for a `vmcg run`. With no name, it makes one up.
    Result<Run> run(const std::optional<std::string>& name, const Settings& settings, const Peer& peer);
    // Answers the request, and keeps the connection if the process may join.
    void join(Fd connection, const vmcg_join& request, const Peer& peer);

private:
    Result<Domain*> create(const std::string& name, Settings settings, const Peer& peer, bool unnamed);
    Result<Domain*> find_own(const std::string& name, const Peer& peer);

    Mediator& mediator_;
    uint32_t next_domid_;
};

}  // namespace vmcg
