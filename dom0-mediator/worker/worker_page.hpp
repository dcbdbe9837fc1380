// What the mediator and a worker have between them: one page, a bell and a few descriptors.
//
// The mediator grants a lease by writing a new generation with a mode, and may change the mode, or
// revoke it, under the same generation. The worker gives a lease up, once nothing is in flight, by
// reporting its generation. Each rings the bell after writing. The mediator believes
// nothing here that would earn the worker credit: the counters only feed reports.
#pragma once

#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "common/protocol/local.h"
#include "scheduler/scheduler.hpp"

namespace vmcg {

// The descriptors that a worker starts with, besides standard error. It has no others.
enum WorkerFd : int {
    page_fd = 3,
    bell_fd,
    channel_memory_fd,
    channel_doorbell_fd,
    render_node_fd,   // unless the device is software
    cgroup_procs_fd,  // if there is a cgroup to join
    worker_fd_end,
};

// The bell is a socket pair. An eventfd would be one open file, which a worker could make blocking.
inline void ring_bell(int fd) {
    send(fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);  // If it is full, it has been rung.
}

// Returns false once the other end is closed.
inline bool answer_bell(int fd) {
    std::array<char, 256> rings;
    return recv(fd, rings.data(), rings.size(), MSG_DONTWAIT) != 0;
}

// Numbered as their queues are.
inline constexpr std::array<std::string_view, 3> engine_names{"render", "compute", "video"};

struct LeaseWord {
    uint32_t generation = 0;
    uint32_t mode = 0;  // a sched::Lease
};

struct ReportWord {
    uint32_t yielded = 0;  // the last generation given up
    uint32_t wants = 0;
};

struct EngineCounters {
    std::atomic<uint64_t> blocks;
    std::atomic<uint64_t> busy_ns;  // with work in flight
    std::atomic<uint64_t> memory_bytes;
};

struct WorkerPage {
    // Written by the mediator before the worker starts.
    uint64_t memory_offset;
    uint32_t window_bytes;
    uint32_t port;  // of the event channel; 0, which Xen never gives out, for the local transport
    bool has_render_node;
    bool has_cgroup;
    bool only_probes;  // It has no channel, and its last words are compute_device_kind().

    // Written by the mediator.
    alignas(64) std::atomic<LeaseWord> lease;
    std::atomic<int64_t> tslice_ns;
    // How often each client of a local domain has left, and the sum.
    std::atomic<uint32_t> departures_total;
    std::array<std::atomic<uint8_t>, VMCG_LOCAL_CLIENTS_MAX + 1> departures;

    // Written by the worker.
    alignas(64) std::atomic<ReportWord> report;
    alignas(64) std::array<EngineCounters, engine_names.size()> engines;
    // Why it is about to exit. Unlike its log, which a guest can flood, this is never dropped.
    std::array<char, 512> last_words;
};

static_assert(std::atomic<LeaseWord>::is_always_lock_free && std::atomic<ReportWord>::is_always_lock_free);

}  // namespace vmcg
