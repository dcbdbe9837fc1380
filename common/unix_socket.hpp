// The mediator's socket, as both of its ends use it.
#pragma once

#include <span>
#include <string>

#include "common/fd.hpp"

namespace vmcg {

inline constexpr const char* system_socket = "/run/vmcg/vmcgd.sock";

// Where a mediator of this user listens by default: the system's socket for root.
std::string own_socket();

// On failure errno is connect()'s.
Result<Fd> connect_unix(const std::string& path);
// Non-blocking. Replaces a socket that nobody listens on, and nothing else.
Result<Fd> listen_unix(const std::string& path);

// One message with at most four descriptors. Each returns whether all of `bytes` moved.
bool send_with_fds(int socket, std::span<const std::byte> bytes, std::span<const int> fds);
bool receive_with_fds(int socket, std::span<std::byte> bytes, std::span<Fd> fds);

}  // namespace vmcg
