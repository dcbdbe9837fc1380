// Takes the compute queue's requests as they come, and feeds the clients' commands to the device in turn,
// under the lease.
#include "dom0-mediator/engines/compute/compute_engine.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "common/protocol/compute.h"
#include "common/spinner.hpp"
#include "dom0-mediator/engines/compute/client.hpp"

namespace vmcg::compute {
namespace {

using namespace std::chrono_literals;
using sched::Lease;

// Bounds what a guest gains by following cheap launches with dear ones.
constexpr size_t most_in_flight = 32;
// Work that is predicted to take less than the first is waited for, for at most the second, with the
// request held. That saves the guest a second round trip, and both of us a sleep.
constexpr Nanos nearly_done = 100us;
constexpr Nanos longest_linger = 300us;
// After that, the guest's next request usually comes sooner than we could sleep and wake.
constexpr Nanos expectation = 50us;

class ComputeEngine {
public:
    explicit ComputeEngine(Port& port) : port_(port) {
        if (auto host = Host::open()) {
            host_ = std::move(*host);
        } else {
            fmt::print(stderr, "{}\n", host.error().message);
        }
    }

    // Does what can be done now, or sleeps until there may be more.
    void step() {
        while (const auto ids = port_.departed_ids()) {
            while (clients_.lower_bound(ids->first) != clients_.upper_bound(ids->second)) {
                end_client(clients_.lower_bound(ids->first)->first);
            }
        }
        advance();
        const auto request = port_.queue().copy_untrusted_request();
        const bool served = request && serve(*request);
        if (std::exchange(wake_waiting_, false) || waiting_.empty()) {
            retire();
        }
        if (served) {
            // A guest that never lets us sleep must not keep the lease by that.
            port_.worker().lease.settle(VMCG_QUEUE_COMPUTE, in_flight_ != 0, monotonic_now());
        } else if (request || in_flight_ != 0 || !spinner_.yield_before(expected_until_)) {
            sleep(!request);
        }
    }

private:
    void sleep(bool for_request) {
        if (!host_ || host_->news.arm(news_seen_)) {
            port_.sleep({.in_flight = in_flight_ != 0,
                         .for_request = for_request,
                         .device_fd = host_ ? host_->news.fd() : -1});
        }
        if (host_) {
            host_->news.disarm();
        }
    }

    void retire() {
        waiting_.clear();
        if (std::exchange(retired_, port_.queue().executed()) != port_.queue().executed()) {
            port_.retire(retired_);
        }
    }

    void advance() {
        if (!host_) {
            return;
        }
        if (const uint32_t news = host_->news.count(); std::exchange(news_seen_, news) != news) {
            collect();
        }
        start_commands();
        port_.counters().memory_bytes.store(host_->memory_bytes, std::memory_order_relaxed);
    }

    void collect() {
        size_t finished = 0;
        for (const auto& [id, client] : clients_) {
            finished += client->collect();
            wake_waiting_ = wake_waiting_ || (client->has_replies() && waiting_.contains(id));
        }
        std::erase_if(ended_, [&](std::unique_ptr<Client>& client) {
            finished += client->collect();
            if (client->in_flight() != 0) {
                return false;
            }
            const std::shared_ptr<Errands> errands = client->errands();
            errands->add([old = client.release(), &news = host_->news] {
                delete old;
                news.announce();  // so that its memory leaves the counters
            });
            return true;
        });
        in_flight_ -= finished;
        port_.counters().blocks.fetch_add(finished, std::memory_order_relaxed);
    }

    // A device cannot be stopped in mid-kernel, so what is in flight is kept to about a slice.
    bool has_room(const Client& client, Lease lease, Nanos tslice) const {
        if (in_flight_ >= most_in_flight) {
            return false;
        }
        // With nobody else about, a second command keeps the device full while the end of the first
        // travels, and one process's long kernel need not hold up another's.
        if (lease == Lease::Standing ? client.in_flight() < 2 : in_flight_ == 0) {
            return true;
        }
        Nanos predicted{0};
        for (const auto& [id, other] : clients_) {
            predicted += other->predicted();
        }
        return predicted < (lease == Lease::Standing ? 2 * tslice : tslice);
    }

    // A lease that was asked for must be taken up, even if its command has gone with its client.
    Lease acquire_lease() {
        const Lease lease = port_.acquire_lease();
        awaits_lease_ = lease == Lease::None;
        return lease;
    }

    void start_commands() {
        if (awaits_lease_ && acquire_lease() == Lease::None) {
            return;
        }
        // Round after round, from the client after the last that was served, until a whole one is idle.
        for (size_t idle = 0; idle++ < clients_.size();) {
            auto next = clients_.upper_bound(cursor_);
            next = next != clients_.end() ? next : clients_.begin();
            cursor_ = next->first;
            Client& client = *next->second;
            if (!client.can_start()) {
                continue;
            }
            const Lease lease = acquire_lease();
            const Nanos tslice = port_.worker().lease.tslice();
            if (lease != Lease::None && has_room(client, lease, tslice)) {
                client.start_next(tslice);
                ++in_flight_;
                idle = 0;
            }
        }
        for (const auto& [id, client] : clients_) {
            client->flush();
        }
    }

    void end_client(uint32_t id) {
        auto node = clients_.extract(id);
        node.mapped()->end();
        ended_.push_back(std::move(node.mapped()));
        wake_waiting_ = true;
        host_->news.announce();
    }

    // Returns false if the request has to wait for the lease.
    bool serve(const vmcg_request& request) {
        const uint32_t flags =
            request.op == VMCG_COMPUTE_EXCHANGE ? VMCG_COMPUTE_REPLY | VMCG_COMPUTE_LINGER : 0;
        if (request.op < VMCG_COMPUTE_OPEN || request.op > VMCG_COMPUTE_GET ||
            (request.flags & ~flags) != 0) {
            throw ChannelError(
                VMCG_FATAL_REQUEST,
                fmt::format("unknown compute operation {} with flags {:#x}", request.op, request.flags));
        }
        if (request.bytes > VMCG_COMPUTE_REQUEST_MAX_BYTES ||
            (request.op == VMCG_COMPUTE_EXCHANGE &&
             std::max(request.args[0], request.args[1]) > request.bytes)) {
            throw ChannelError(VMCG_FATAL_RANGE, "a compute request has more bytes than it may");
        }
        const auto window = port_.queue().untrusted_window(request.offset, request.bytes);
        const auto found = clients_.find(request.context);
        vmcg_completion completion{};
        try {
            if (request.op == VMCG_COMPUTE_OPEN) {
                completion.status =
                    found == clients_.end() && host_ ? open(request.context) : VMCG_STATUS_INVALID;
            } else if (found == clients_.end()) {
                completion.status = VMCG_STATUS_INVALID;
            } else if (request.op == VMCG_COMPUTE_CLOSE) {
                end_client(request.context);
            } else if (request.op == VMCG_COMPUTE_EXCHANGE) {
                completion.value = exchange(*found->second, request, window);
            } else if (!copy(*found->second, request, window)) {
                return false;
            }
        } catch (const Malformed& error) {
            fmt::print(stderr, "an OpenCL client is ended: {}\n", error.what());
            end_client(request.context);
            completion.status = VMCG_STATUS_INVALID;
        }
        port_.complete(completion);
        return true;
    }

    uint32_t open(uint32_t id) {
        if (clients_.size() + ended_.size() >= VMCG_COMPUTE_CLIENTS_MAX) {
            return VMCG_STATUS_NO_MEMORY;
        }
        if (clients_.empty() && ended_.empty()) {
            make_room_in_cache();
        }
        try {
            clients_.emplace(id, std::make_unique<Client>(*host_));
            return VMCG_STATUS_OK;
        } catch (const Refused& refused) {
            fmt::print(stderr, "the host's OpenCL cannot make a context: error {}\n", refused.code);
            return VMCG_STATUS_NO_MEMORY;
        }
    }

    uint32_t exchange(Client& client, const vmcg_request& request, std::span<uint8_t> window) {
        client.receive(window.first(request.args[0]));
        advance();
        if ((request.flags & VMCG_COMPUTE_LINGER) != 0) {
            linger(client);
        }
        wake_waiting_ = wake_waiting_ || (client.has_replies() && waiting_.contains(request.context));
        if ((request.flags & VMCG_COMPUTE_REPLY) == 0) {
            return 0;
        }
        if (client.has_replies()) {
            if ((request.flags & VMCG_COMPUTE_LINGER) != 0 && client.in_flight() == 0) {
                expected_until_ = monotonic_now() + expectation;
            }
        } else {
            waiting_.insert(request.context);
        }
        return client.reply_into(window.first(request.args[1]));
    }

    void linger(const Client& client) {
        const Nanos until = monotonic_now() + longest_linger;
        while (client.in_flight() != 0 && client.predicted() < nearly_done && monotonic_now() < until) {
            if (host_->news.count() != news_seen_) {
                advance();
            } else if (!spinner_.yield_before(until)) {
                return;
            }
        }
    }

    bool copy(const Client& client, const vmcg_request& request, std::span<uint8_t> window) {
        const auto bytes =
            client.transfer_bytes(uint64_t{request.args[1]} << 32 | request.args[0], window.size());
        if (acquire_lease() == Lease::None) {
            return false;
        }
        if (request.op == VMCG_COMPUTE_PUT) {
            std::memcpy(bytes.data(), window.data(), window.size());
        } else {
            std::memcpy(window.data(), bytes.data(), window.size());
        }
        expected_until_ = monotonic_now() + expectation;
        return true;
    }

    Port& port_;
    std::unique_ptr<Host> host_;  // none if the host has no OpenCL
    std::map<uint32_t, std::unique_ptr<Client>> clients_;
    std::vector<std::unique_ptr<Client>> ended_;  // with commands still in flight
    size_t in_flight_ = 0;
    uint32_t cursor_ = 0;
    uint32_t news_seen_ = 0;
    std::set<uint32_t> waiting_;  // in the sense of compute.h
    bool wake_waiting_ = false;
    bool awaits_lease_ = false;
    uint32_t retired_ = port_.queue().executed();
    Nanos expected_until_{0};
    Spinner spinner_;
};

}  // namespace
}  // namespace vmcg::compute

void vmcg::serve_compute(Port& port) {
    // Never destroyed, because the drivers' threads use it until the worker exits.
    static auto* const engine = new compute::ComputeEngine(port);
    set_thread_prompt(true);
    for (;;) {
        engine->step();
    }
}

std::string_view vmcg::compute_device_kind() {
    const auto host = compute::Host::open();
    if (!host) {
        return "unavailable";
    }
    return ((*host)->limits.get<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0 ? "software"
                                                                                           : "hardware";
}
