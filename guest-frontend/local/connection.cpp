#include "guest-frontend/local/connection.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "common/unix_socket.hpp"

namespace vmcg::local {

using namespace std::chrono_literals;

struct Connection::Shared {
    struct Queue {
        alignas(64) pthread_mutex_t mutex;
        vmcg_producer producer;
    };

    bool ready;
    std::array<Queue, VMCG_QUEUES> queues;
};

Fd reopen(int fd, int flags) {
    return Fd(open(fmt::format("/proc/self/fd/{}", fd).c_str(), flags));
}

Result<std::unique_ptr<Connection>> Connection::join() {
    const char* path = std::getenv("VMCG_SOCKET");
    const char* domain = std::getenv("VMCG_DOMAIN");
    if (path == nullptr || domain == nullptr) {
        return fail("VMCG_SOCKET or VMCG_DOMAIN is not set. Start the program with `vmcg run`");
    }
    auto socket = connect_unix(path);
    if (!socket) {
        return socket.error();
    }
    auto connection = std::make_unique<Connection>();
    connection->socket_ = std::move(*socket);
    vmcg_join request{VMCG_JOIN_MAGIC, VMCG_VERSION_MIN, VMCG_VERSION, VMCG_FEATURES};
    std::string_view(domain).copy(request.domain, VMCG_NAME_MAX_BYTES);
    vmcg_joined& joined = connection->joined_;
    std::array<Fd, 2> fds;
    if (!send_with_fds(connection->socket_.get(), std::as_bytes(std::span(&request, 1)), {}) ||
        !receive_with_fds(connection->socket_.get(), std::as_writable_bytes(std::span(&joined, 1)), fds)) {
        return fail("vmcgd closed the connection on {}", path);
    }
    if (joined.error[0] != 0) {
        return Error{{joined.error, strnlen(joined.error, sizeof(joined.error))}};
    }
    connection->doorbell_ = std::move(fds[1]);
    if (const auto mapped = connection->map(fds[0]); !mapped) {
        return mapped.error();
    }
    return connection;
}

Result<> Connection::map(const Fd& memory) {
    static_assert(sizeof(Shared) <= VMCG_LOCAL_SHARED_BYTES);
    const size_t channel_bytes = VMCG_CONTROL_BYTES + joined_.window_bytes;
    auto mapping = Mapping::of(memory.get(), channel_bytes + VMCG_LOCAL_SHARED_BYTES);
    if (!mapping) {
        return mapping.error();
    }
    memory_ = std::move(*mapping);
    shared_ = reinterpret_cast<Shared*>(memory_.as<char>() + channel_bytes);

    // The first process sets the shared part up. The kernel drops this lock if it dies doing so.
    const Fd lock = reopen(memory.get(), O_RDONLY | O_CLOEXEC);
    if (!lock || TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0) {
        return fail_errno("cannot lock the channel through /proc");
    }
    if (!shared_->ready) {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
        for (Shared::Queue& queue : shared_->queues) {
            pthread_mutex_init(&queue.mutex, &attributes);
            vmcg_producer_init(&queue.producer);
        }
        shared_->ready = true;
    }
    flock(lock.get(), LOCK_UN);  // Closing would not do if another thread has forked meanwhile.
    return {};
}

bool Connection::alive() const {
    pollfd closed{socket_.get(), POLLIN, 0};
    return poll(&closed, 1, 0) <= 0 &&
           __atomic_load_n(&memory_.as<vmcg_channel>()->fatal, __ATOMIC_ACQUIRE) == 0;
}

QueueEnd::QueueEnd(Connection& connection, unsigned number, vmcg_queue& queue)
    : queue_(queue), connection_(&connection), mutex_(&connection.shared_->queues[number].mutex) {
    static constexpr vmcg_queue_ops ops{
        .notify =
            [](vmcg_queue* end) {
                ring_eventfd(static_cast<QueueEnd*>(end->owner)->connection_->doorbell_.get());
            },
        .wait = [](vmcg_queue* end, vmcg_index* index,
                   __u32 seq) { return static_cast<QueueEnd*>(end->owner)->spin_then_wait(*index, seq); },
    };
    const uint32_t window_bytes = connection.joined_.window_bytes;
    const uint32_t base = vmcg_window_base(number, window_bytes);
    vmcg_queue_init(&queue_, &ops, connection.memory_.as<vmcg_channel>(), number,
                    &connection.shared_->queues[number].producer, base, window_bytes - base);
    queue_.owner = this;
}

void QueueEnd::lock() {
    if (pthread_mutex_lock(mutex_) == EOWNERDEAD) {
        vmcg_queue_recover(&queue_);
        pthread_mutex_consistent(mutex_);
    }
}

int QueueEnd::spin_then_wait(vmcg_index& index, uint32_t seq) {
    if (spin_ != 0ns) {
        const Nanos until = monotonic_now() + spin_;
        while (vmcg_queue_pending(&queue_, &index, seq) && spinner_.yield_before(until)) {
        }
    }
    return wait(index, seq);
}

int QueueEnd::wait(vmcg_index& index, uint32_t seq, std::optional<Nanos> deadline) {
    // A mediator that is killed wakes nobody, so a long wait looks for it this often.
    constexpr Nanos liveness_interval = 1s;
    for (;;) {
        const uint32_t seen = __atomic_load_n(&queue_.channel->notifications, __ATOMIC_SEQ_CST);
        if (vmcg_queue_arm(&queue_, &index, seq)) {
            return vmcg_queue_lost(&queue_) ? -ENODEV : 0;
        }
        const Nanos left =
            deadline ? std::min(*deadline - monotonic_now(), liveness_interval) : liveness_interval;
        if (left <= 0ns) {
            return -EBUSY;
        }
        const timespec timeout{left / 1s, (left % 1s).count()};
        if (syscall(SYS_futex, &queue_.channel->notifications, FUTEX_WAIT, seen, &timeout) != 0 &&
            errno != EAGAIN && !connection_->alive()) {
            vmcg_queue_set_lost(&queue_);
        }
    }
}

}  // namespace vmcg::local
