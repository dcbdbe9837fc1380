#include "guest-frontend/opencl/link.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <mutex>

#include "guest-frontend/local/connection.hpp"

extern "C" {
#include "guest-frontend/core/compute.h"
}

namespace vmcg::opencl {
namespace {

constexpr const char* node_path = "/dev/" VMCG_COMPUTE_NODE;

class NodeLink final : public Link {
public:
    explicit NodeLink(Fd node) : node_(std::move(node)) {}

    // Only a fatal signal ends a call, so none is left half done.
    int call(vmcg_compute_call& call) override {
        return ioctl(node_.get(), VMCG_COMPUTE_IOCTL_CALL, &call) == 0 ? 0 : -errno;
    }
    int wait(uint32_t ticket) override {
        return TEMP_FAILURE_RETRY(ioctl(node_.get(), VMCG_COMPUTE_IOCTL_WAIT, ticket)) == 0 ? 0 : -errno;
    }
    void abandon() override { node_.reset(); }

private:
    Fd node_;
};

class LocalLink final : public Link {
public:
    explicit LocalLink(std::unique_ptr<local::Connection> connection)
        : connection_(std::move(connection)), end_(*connection_, VMCG_QUEUE_COMPUTE, queue_) {}

    int call(vmcg_compute_call& call) override {
        if (const int error = call.op == VMCG_COMPUTE_OPEN ? claim_window() : 0; error != 0) {
            return error;
        }
        const std::lock_guard lock(end_);
        // Sleeping and waking take longer than a tiny command or a piece of a copy. But while the worker
        // has long kernels, it needs the cores.
        const bool quick = call.op != VMCG_COMPUTE_EXCHANGE || answered_in_a_row_ > 1;
        end_.set_spin(std::chrono::microseconds(quick ? 100 : 0));
        const int error = vmcg_compute_serve(&queue_, connection_->first_id(), &call);
        if ((call.flags & VMCG_COMPUTE_LINGER) != 0) {
            answered_in_a_row_ = call.receive_bytes != 0 ? answered_in_a_row_ + 1 : 0;
        }
        return error;
    }
    int wait(uint32_t ticket) override { return end_.wait(queue_.ring->retired, ticket); }
    void abandon() override { connection_.reset(); }

private:
    int claim_window() {
        vmcg_queue render{};
        local::QueueEnd end(*connection_, VMCG_QUEUE_RENDER, render);
        const std::lock_guard lock(end);
        return vmcg_queue_cede(&render, queue_.base);
    }

    std::unique_ptr<local::Connection> connection_;
    vmcg_queue queue_{};
    local::QueueEnd end_;
    uint64_t answered_in_a_row_ = 0;  // under the queue's lock
};

bool is_local() {
    return std::getenv("VMCG_DOMAIN") != nullptr;
}

Result<std::shared_ptr<Link>> connect() {
    if (!is_local()) {
        Fd node(::open(node_path, O_RDWR | O_CLOEXEC));
        if (!node) {
            return fail("{}. Load the module vmcg, and join the group render",
                        fail_errno(fmt::format("cannot open {}", node_path)).message);
        }
        return std::shared_ptr<Link>(std::make_shared<NodeLink>(std::move(node)));
    }
    auto connection = local::Connection::join();
    if (!connection) {
        return connection.error();
    }
    if (!(*connection)->serves(VMCG_QUEUE_COMPUTE)) {
        return fail("this vmcgd has no compute engine. Use vmcg and vmcgd of one release");
    }
    return std::shared_ptr<Link>(std::make_shared<LocalLink>(std::move(*connection)));
}

}  // namespace

bool Link::offered() {
    return is_local() || access(node_path, F_OK) == 0;
}

Result<std::shared_ptr<Link>> Link::open() {
    auto link = connect();
    vmcg_compute_call open{.op = VMCG_COMPUTE_OPEN};
    switch (link ? -(*link)->call(open) : 0) {
        case 0:
            return link;
        case EINVAL:
            return fail("the host has no OpenCL driver. Install its GPU's there, or pocl-opencl-icd");
        case ENOMEM:
            return fail("the host is out of memory, or the domain is at its limit of {} OpenCL processes",
                        VMCG_COMPUTE_CLIENTS_MAX);
        default:
            return fail("the device does not answer. vmcgd's log says why");
    }
}

}  // namespace vmcg::opencl
