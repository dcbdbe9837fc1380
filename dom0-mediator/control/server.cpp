#include "dom0-mediator/control/server.hpp"

#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <vector>

#include "common/unix_socket.hpp"

namespace vmcg {
namespace {

using namespace std::chrono_literals;

constexpr size_t max_request_bytes = 64U << 10;
// Of one user, counting each `vmcg run` for as long as it runs.
constexpr size_t max_connections = 4096;
// For the request to arrive and the answer to leave.
constexpr Nanos exchange_timeout = 10s;
// This thread also hands out leases, so a flood of connections must leave it time.
const RateLimit accept_limit(1000, 1ms);

bool in_operators_group(int socket, gid_t primary) {
    const group* operators = getgrnam("vmcg");
    if (operators == nullptr) {
        return false;
    }
    socklen_t bytes = 0;
    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &bytes);
    std::vector<gid_t> groups(bytes / sizeof(gid_t));
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &bytes) != 0) {
        groups.clear();
    }
    return primary == operators->gr_gid || std::ranges::count(groups, operators->gr_gid) != 0;
}

std::optional<Peer> peer_of(int socket) {
    ucred credentials{};
    socklen_t bytes = sizeof(credentials);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &bytes) != 0) {
        return std::nullopt;
    }
    return Peer{
        credentials.uid, credentials.pid,
        credentials.uid == 0 || credentials.uid == geteuid() || in_operators_group(socket, credentials.gid)};
}

}  // namespace

ControlServer::ControlServer(std::string path, const ControlContext& context)
    : path_(std::move(path)), context_(context) {
    // The peer's credentials decide what it may do, so the socket and any new folder are open to all.
    const mode_t mask = umask(022);
    std::error_code ignored;
    std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), ignored);
    umask(0111);
    auto listener = listen_unix(path_);
    umask(mask);
    listener_ = must(std::move(listener));
    watch_.emplace(listener_.get(), accept_limit, [this] { accept_one(); });
}

ControlServer::~ControlServer() {
    unlink(path_.c_str());
}

void ControlServer::accept_one() {
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    const auto peer = socket ? peer_of(socket.get()) : std::nullopt;
    if (!peer || std::ranges::count(connections_, peer->uid, [](const Connection& c) {
                     return c.peer.uid;
                 }) >= static_cast<ptrdiff_t>(max_connections)) {
        return;
    }
    const auto connection = connections_.emplace(connections_.end());
    connection->socket = std::move(socket);
    connection->peer = *peer;
    connection->deadline.emplace([this, connection] { connections_.erase(connection); })
        .set_after(exchange_timeout);
    connection->watch.emplace(connection->socket.get(), [this, connection] {
        if (connection->answer && !connection->answer->line.empty()) {
            send_answer(connection);
        } else {
            receive(connection);
        }
    });
}

void ControlServer::receive(Handle connection) {
    std::array<char, 4096> chunk;
    const ssize_t bytes = read(connection->socket.get(), chunk.data(), chunk.size());
    if (bytes < 0 && errno == EAGAIN) {
        return;
    }
    if (bytes <= 0 || connection->answer) {
        connections_.erase(connection);
        return;
    }
    const std::string& input = connection->input.append(chunk.data(), bytes);
    if (vmcg_join request{}; input.starts_with(static_cast<char>(VMCG_JOIN_MAGIC & 0xff))) {
        if (input.size() >= sizeof(request)) {
            std::memcpy(&request, input.data(), sizeof(request));
            connection->watch.reset();
            if (request.magic == VMCG_JOIN_MAGIC) {
                context_.local.join(std::move(connection->socket), request, connection->peer);
            }
            connections_.erase(connection);
        }
    } else if (input.size() > max_request_bytes) {
        connection->answer =
            Answer{fmt::format("{{\"error\":\"a request has {} bytes at most\"}}\n", max_request_bytes)};
        send_answer(connection);
    } else if (const size_t end = input.find('\n'); end != std::string::npos) {
        connection->answer = run_command(context_, std::string_view(input).substr(0, end), connection->peer);
        send_answer(connection);
    }
}

void ControlServer::send_answer(Handle connection) {
    Answer& answer = connection->answer.value();
    const ssize_t sent = send(connection->socket.get(), answer.line.data(), answer.line.size(), MSG_NOSIGNAL);
    const bool failed = sent < 0 && errno != EAGAIN;
    answer.line.erase(0, std::max<ssize_t>(sent, 0));
    if (failed || (answer.line.empty() && !answer.hold)) {
        connections_.erase(connection);
        return;
    }
    connection->watch.value().wait_for_writable(!answer.line.empty());
    if (answer.line.empty()) {
        connection->deadline.reset();
    }
}

}  // namespace vmcg
