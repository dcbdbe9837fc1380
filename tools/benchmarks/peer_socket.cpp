// Preloaded into clients of virgl_test_server. Mesa 22.3 always connects to /tmp/.virgl_test, so two
// benchmarks on one machine would take each other's server. This gives it $VTEST_SOCKET_NAME, the
// variable that later releases of Mesa read themselves.
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace {

bool is_default_socket(const sockaddr* address, socklen_t size) {
    constexpr char default_path[] = "/tmp/.virgl_test";
    return address != nullptr && size == sizeof(sockaddr_un) && address->sa_family == AF_UNIX &&
           std::strcmp(reinterpret_cast<const sockaddr_un*>(address)->sun_path, default_path) == 0;
}

}  // namespace

extern "C" int connect(int fd, const sockaddr* address, socklen_t size) {
    sockaddr_un chosen{.sun_family = AF_UNIX};
    const char* path = std::getenv("VTEST_SOCKET_NAME");
    if (path != nullptr && is_default_socket(address, size)) {
        if (std::strlen(path) >= sizeof chosen.sun_path) {
            errno = ENAMETOOLONG;
            return -1;
        }
        std::memcpy(chosen.sun_path, path, std::strlen(path) + 1);
        address = reinterpret_cast<const sockaddr*>(&chosen);
    }
    return static_cast<int>(syscall(SYS_connect, fd, address, size));
}
