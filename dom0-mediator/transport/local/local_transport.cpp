#include "dom0-mediator/transport/local/local_transport.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <cstring>

#include "common/protocol/ring.h"
#include "common/unix_socket.hpp"
#include "dom0-mediator/daemon/mediator.hpp"
#include "dom0-mediator/transport/doorbell.hpp"

namespace vmcg {
namespace {

void refuse(const Fd& connection, std::string_view reason) {
    vmcg_joined answer{};
    reason.copy(answer.error, sizeof(answer.error) - 1);
    send_with_fds(connection.get(), std::as_bytes(std::span(&answer, 1)), {});
}

// The memory and the doorbell that all processes of a domain share.
struct SharedChannel {
    Fd memory;
    Fd doorbell;
    Mapping control;

    static Result<std::unique_ptr<SharedChannel>> make(uint32_t window_bytes) {
        auto memory =
            sealed_memory("vmcg-channel", VMCG_CONTROL_BYTES + window_bytes + VMCG_LOCAL_SHARED_BYTES);
        auto doorbell = make_eventfd();
        if (!memory || !doorbell) {
            return (memory ? doorbell : memory).error();
        }
        auto control = Mapping::of(memory->get(), VMCG_CONTROL_BYTES);
        if (!control) {
            return control.error();
        }
        vmcg_channel_init(control->as<vmcg_channel>());
        return std::unique_ptr<SharedChannel>(
            new SharedChannel{std::move(*memory), std::move(*doorbell), std::move(*control)});
    }

    uint32_t& fatal() const { return control.as<vmcg_channel>()->fatal; }

    // Wakes the processes that wait for a worker which is gone.
    ~SharedChannel() {
        uint32_t none = VMCG_FATAL_NONE;
        __atomic_compare_exchange_n(&fatal(), &none, VMCG_FATAL_LOST, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST);
        notify_local(*control.as<vmcg_channel>());
    }
};

class LocalLink final : public Link {
public:
    LocalLink(Mediator& mediator, Domain& domain) : mediator_(mediator), domain_(domain) {}

    void keep() { kept_ = true; }

    std::shared_ptr<void> hold() {
        ++runs_;
        return {nullptr, [this, alive = std::weak_ptr(alive_)](void*) {
                    if (!alive.expired()) {
                        --runs_;
                        remove_if_unused();
                    }
                }};
    }

    void join(Fd connection, uint32_t features) {
        if (clients_.size() + waiting_.size() >= VMCG_LOCAL_CLIENTS_MAX) {
            return refuse(connection, fmt::format("\"{}\" is at its limit of {} processes", domain_.name(),
                                                  VMCG_LOCAL_CLIENTS_MAX));
        }
        if (channel_ && (domain_.closing() || __atomic_load_n(&channel_->fatal(), __ATOMIC_ACQUIRE) != 0)) {
            waiting_.emplace_back(std::move(connection), features);
            domain_.disconnect();
            return;
        }
        if (const auto opened = channel_ ? Result() : open_channel(); !opened) {
            return refuse(connection, opened.error().message);
        }
        const uint32_t id = take_id();
        const vmcg_joined answer{VMCG_VERSION, features & VMCG_FEATURES, domain_.window_bytes(), id};
        send_with_fds(connection.get(), std::as_bytes(std::span(&answer, 1)),
                      std::array{channel_->memory.get(), channel_->doorbell.get()});
        Client& client = clients_[id];
        client.connection = std::move(connection);
        // A client sends nothing more, so whatever makes its connection readable ends it.
        client.watch.emplace(client.connection.get(), [this, id] { leave(id); });
    }

    void channel_ended() override {
        clients_.clear();
        channel_.reset();
        for (auto& [connection, features] : std::exchange(waiting_, {})) {
            join(std::move(connection), features);
        }
        remove_if_unused();
    }

    void detach() override { mediator_.remove(domain_); }

private:
    struct Client {
        Fd connection;
        std::optional<Watch> watch;
    };

    Result<> open_channel() {
        auto channel = SharedChannel::make(domain_.window_bytes());
        if (!channel) {
            return channel.error();
        }
        Channel copy{.memory = Fd(fcntl((*channel)->memory.get(), F_DUPFD_CLOEXEC, 0)),
                     .doorbell = Fd(fcntl((*channel)->doorbell.get(), F_DUPFD_CLOEXEC, 0))};
        if (!copy.memory || !copy.doorbell) {
            return fail_errno("cannot open a channel");
        }
        channel_ = std::move(*channel);
        domain_.connect(std::move(copy));
        return {};
    }

    // In rotation, so that the worker has long since destroyed the objects of an id's last user.
    uint32_t take_id() {
        do {
            last_id_ = last_id_ % VMCG_LOCAL_CLIENTS_MAX + 1;
        } while (clients_.contains(last_id_));
        return last_id_;
    }

    void leave(uint32_t id) {
        clients_.erase(id);
        if (WorkerProcess* worker = domain_.worker()) {
            ++worker->page().departures[id];
            ++worker->page().departures_total;
            worker->ring();
        } else if (clients_.empty()) {
            domain_.disconnect();  // There is nobody to tell, so what it left in the ring goes with the ring.
        }
        remove_if_unused();
    }

    void remove_if_unused() {
        if (!kept_ && runs_ == 0 && clients_.empty() && waiting_.empty()) {
            mediator_.remove(domain_);
        }
    }

    Mediator& mediator_;
    Domain& domain_;
    std::shared_ptr<bool> alive_ = std::make_shared<bool>();
    bool kept_ = false;
    int runs_ = 0;
    uint32_t last_id_ = 0;
    std::map<uint32_t, Client> clients_;
    std::vector<std::pair<Fd, uint32_t>> waiting_;  // for a new channel, with their features
    std::unique_ptr<SharedChannel> channel_;
};

LocalLink& link_of(const Domain& domain) {
    return static_cast<LocalLink&>(domain.link());
}

}  // namespace

Result<Domain*> LocalTransport::create(const std::string& name, Settings settings, const Peer& peer,
                                       bool unnamed) {
    settings.owner = settings.owner.value_or(peer.uid);
    auto domain = mediator_.add(
        {.name = name, .domid = next_domid_, .from_command = settings, .local = true, .unnamed = unnamed});
    if (domain) {
        ++next_domid_;
        (*domain)->set_link(std::make_unique<LocalLink>(mediator_, **domain));
    }
    return domain;
}

Result<Domain*> LocalTransport::find_own(const std::string& name, const Peer& peer) {
    auto domain = mediator_.find(name);
    if (domain && !(*domain)->spec().local) {
        return fail("\"{}\" is a Xen guest, which a local process cannot join. Choose another name", name);
    }
    if (domain && (*domain)->settings().owner != peer.uid) {
        return fail(
            "\"{}\" belongs to uid {}, and only that user may join it; you are uid {}. Choose another name",
            name, (*domain)->settings().owner.value_or(0), peer.uid);
    }
    return domain;
}

Result<Domain*> LocalTransport::attach(const std::string& name, const Settings& settings, const Peer& peer) {
    auto domain = create(name, settings, peer, false);
    if (domain) {
        link_of(**domain).keep();
    }
    return domain;
}

Result<LocalTransport::Run> LocalTransport::run(const std::optional<std::string>& name,
                                                const Settings& settings, const Peer& peer) {
    if (settings.owner.value_or(peer.uid) != peer.uid) {
        return fail(
            "a run's domain belongs to the user who runs it. For another user, `vmcg attach NAME owner={}`",
            settings.owner.value_or(0));
    }
    const bool exists = name && mediator_.find(*name);
    if (!peer.is_operator && (!exists || settings != Settings{})) {
        return fail(
            "uid {} may not create a domain or change its settings. Join the group vmcg, or have an "
            "operator run `vmcg attach NAME owner={}` and give only --name NAME",
            peer.uid, peer.uid);
    }
    const auto domain = exists ? find_own(name.value_or(""), peer)
                               : create(name.value_or(fmt::format("run-{}-{}", peer.pid, next_domid_)),
                                        settings, peer, !name);
    if (!domain) {
        return domain.error();
    }
    if (const auto changed = exists ? mediator_.change(**domain, settings, false) : Result(); !changed) {
        return changed.error();
    }
    return Run{*domain, link_of(**domain).hold()};
}

void LocalTransport::join(Fd connection, const vmcg_join& request, const Peer& peer) {
    const auto domain = find_own({request.domain, strnlen(request.domain, sizeof(request.domain))}, peer);
    if (!domain) {
        return refuse(connection, domain.error().message);
    }
    if (request.version_min > VMCG_VERSION || request.version_max < VMCG_VERSION) {
        const std::string reason = fmt::format(
            "refusing a frontend of protocol versions {} to {}: this vmcgd speaks "
            "version {}. Use vmcg and vmcgd of one release",
            request.version_min, request.version_max, VMCG_VERSION);
        (*domain)->log(spdlog::level::warn, reason);
        return refuse(connection, reason);
    }
    link_of(**domain).join(std::move(connection), request.features);
}

}  // namespace vmcg
