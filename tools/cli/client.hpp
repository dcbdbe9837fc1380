// The CLI's side of the mediator's socket. Everything here throws a message for the user.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "common/fd.hpp"

namespace vmcg {

using Json = nlohmann::ordered_json;

// The socket of a mediator that runs for this user or for the system, if there is one.
std::optional<std::string> running_socket();

// Sends one request, prints the answer's notes and returns its result. An empty `socket` means the
// running mediator's. The connection is left in `kept`, if that is given.
Json ask(const std::string& socket, const Json& request, Fd* kept = nullptr);

}  // namespace vmcg
