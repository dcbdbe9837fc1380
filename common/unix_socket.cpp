#include "common/unix_socket.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cstdlib>
#include <cstring>

namespace vmcg {
namespace {

constexpr size_t max_fds = 4;

struct Message {
    explicit Message(void* bytes, size_t size) : data{bytes, size} {}

    iovec data;
    alignas(cmsghdr) std::array<char, CMSG_SPACE(max_fds * sizeof(int))> control{};
    msghdr header{
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

// Calls bind() or connect() on a new socket.
Result<Fd> with_address(const std::string& path, int flags, std::string_view verb, decltype(&connect) call) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.empty() || path.size() >= sizeof(address.sun_path)) {
        errno = ENAMETOOLONG;
        return fail("cannot {} \"{}\": a socket's path has 1 to {} bytes", verb, path,
                    sizeof(address.sun_path) - 1);
    }
    path.copy(address.sun_path, path.size());
    Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
    if (!fd || call(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
        const int code = errno;
        Error error = fail_errno(fmt::format("cannot {} {}", verb, path), code);
        fd.reset();
        errno = code;
        return error;
    }
    return fd;
}

}  // namespace

std::string own_socket() {
    const char* runtime = std::getenv("XDG_RUNTIME_DIR");
    if (geteuid() == 0 || runtime == nullptr || runtime[0] != '/') {
        return system_socket;
    }
    return std::string(runtime) + "/vmcg/vmcgd.sock";
}

Result<Fd> connect_unix(const std::string& path) {
    return with_address(path, 0, "connect to", connect);
}

Result<Fd> listen_unix(const std::string& path) {
    if (struct stat status{}; lstat(path.c_str(), &status) == 0) {
        if (!S_ISSOCK(status.st_mode)) {
            return fail("{} exists and is not a socket. Give another --socket", path);
        }
        if (connect_unix(path) || errno != ECONNREFUSED) {
            return fail("another vmcgd listens on {}. Stop it, or give another --socket", path);
        }
        unlink(path.c_str());
    }
    auto fd = with_address(path, SOCK_NONBLOCK, "listen on", bind);
    if (fd && listen(fd->get(), SOMAXCONN) != 0) {
        return fail_errno("cannot listen on " + path);
    }
    return fd;
}

bool send_with_fds(int socket, std::span<const std::byte> bytes, std::span<const int> fds) {
    Message message(const_cast<std::byte*>(bytes.data()), bytes.size());
    message.header.msg_controllen = fds.empty() ? 0 : CMSG_SPACE(fds.size_bytes());
    if (cmsghdr* rights = CMSG_FIRSTHDR(&message.header)) {
        *rights = {CMSG_LEN(fds.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
        std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message.header, MSG_NOSIGNAL)) == std::ssize(bytes);
}

bool receive_with_fds(int socket, std::span<std::byte> bytes, std::span<Fd> fds) {
    Message message(bytes.data(), bytes.size());
    const ssize_t received =
        TEMP_FAILURE_RETRY(recvmsg(socket, &message.header, MSG_WAITALL | MSG_CMSG_CLOEXEC));
    const cmsghdr* rights = received > 0 ? CMSG_FIRSTHDR(&message.header) : nullptr;
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
        for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= rights->cmsg_len; ++i) {
            int number = -1;
            std::memcpy(&number, CMSG_DATA(rights) + i * sizeof(int), sizeof(int));
            if (Fd fd(number); i < fds.size()) {
                fds[i] = std::move(fd);
            }
        }
    }
    return received == std::ssize(bytes);
}

}  // namespace vmcg
