#include "tools/cli/client.hpp"

#include <sys/socket.h>

#include <array>

#include "common/unix_socket.hpp"

namespace vmcg {

std::optional<std::string> running_socket() {
    for (const std::string& path : {own_socket(), std::string(system_socket)}) {
        // One that we may not use is still running, and starting another would hide that.
        if (connect_unix(path) || (errno == EACCES && path == system_socket)) {
            return path;
        }
    }
    return std::nullopt;
}

Json ask(const std::string& socket, const Json& request, Fd* kept) {
    const std::string path = socket.empty() ? running_socket().value_or(own_socket()) : socket;
    auto connection = connect_unix(path);
    if (!connection) {
        raise(fail("{}. Start vmcgd, or name its socket with --socket or VMCG_SOCKET",
                   connection.error().message));
    }
    const timeval timeout{.tv_sec = 60};
    setsockopt(connection->get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    std::string line;
    try {
        line = request.dump() + "\n";
    } catch (const Json::type_error&) {
        raise(fail("a name or a setting is not valid UTF-8"));
    }
    // If this fails the mediator has hung up early, and may have said why.
    send_with_fds(connection->get(), std::as_bytes(std::span(line)), {});

    std::string text;
    while (!text.ends_with('\n')) {
        std::array<char, 65536> chunk;
        const ssize_t bytes = TEMP_FAILURE_RETRY(read(connection->get(), chunk.data(), chunk.size()));
        if (bytes <= 0) {
            raise(fail("vmcgd gave no answer on {}. Look at its log", path));
        }
        text.append(chunk.data(), bytes);
    }
    const Json answer = Json::parse(text);
    if (answer.contains("error")) {
        raise({answer.at("error")});
    }
    for (const Json& note : answer.at("notes")) {
        fmt::print(stderr, "vmcg: {}\n", note.get<std::string>());
    }
    if (kept != nullptr) {
        *kept = std::move(*connection);
    }
    return answer.at("result");
}

}  // namespace vmcg
