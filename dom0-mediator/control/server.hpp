// The mediator's socket. Anyone may connect, and each connection carries one request: a line of JSON
// from the CLI, or a process's wish to join a local domain.
#pragma once

#include <list>

#include "dom0-mediator/control/commands.hpp"
#include "dom0-mediator/daemon/event_loop.hpp"

namespace vmcg {

class ControlServer {
public:
    // Throws if it cannot listen.
    ControlServer(std::string path, const ControlContext& context);
    ~ControlServer();

private:
    struct Connection {
        Fd socket;
        Peer peer;
        std::string input;
        std::optional<Answer> answer;
        std::optional<Watch> watch;
        std::optional<Timer> deadline;
    };
    using Handle = std::list<Connection>::iterator;

    void accept_one();
    void receive(Handle connection);
    void send_answer(Handle connection);

    std::string path_;
    const ControlContext& context_;
    Fd listener_;
    std::list<Connection> connections_;
    std::optional<LimitedWatch> watch_;
};

}  // namespace vmcg
