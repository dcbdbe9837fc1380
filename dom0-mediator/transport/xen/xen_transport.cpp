// Which Xen domains have the device: follows them as they come and go, and gives each a Backend.
#include "dom0-mediator/transport/xen/xen_transport.hpp"

#include <spdlog/spdlog.h>

#include <array>
#include <fstream>
#include <map>

#include "dom0-mediator/daemon/mediator.hpp"
#include "dom0-mediator/transport/xen/backend.hpp"
#include "dom0-mediator/transport/xen/event_channel.hpp"
#include "dom0-mediator/transport/xen/grants.hpp"
#include "dom0-mediator/transport/xen/hypervisor.hpp"
#include "dom0-mediator/transport/xen/xl_config.hpp"

namespace vmcg {
namespace {

// Room also comes from local domains that leave, and from reservations that are lowered.
constexpr Nanos retry_interval = std::chrono::seconds(2);

Result<std::optional<Settings>> configured_settings(const std::string& name) {
    const std::array<std::filesystem::path, 2> folders{"/etc/xen", "/etc/xen/auto"};
    return find_xl_settings(folders, name);
}

class XenTransport final : public Transport {
public:
    XenTransport(Mediator& mediator, Hypervisor hypervisor, Xenstore store, uint32_t own_domid)
        : mediator_(mediator),
          hypervisor_(std::move(hypervisor)),
          store_(std::move(store)),
          own_domid_(own_domid),
          events_(store_.fd(), [this] { store_.dispatch(); }),
          retry_([this] { admit_waiting(); }) {}

    Result<> start();
    Result<std::string> attach(const std::string& domain, const Settings& settings) override;

private:
    // A running domain whose configuration has been read.
    struct Guest {
        Domain* attached = nullptr;
        // It should have the device but was refused, and is tried again until there is room.
        std::optional<DomainSpec> waiting;
        std::string refusal;
    };

    DeviceNodes nodes(uint32_t domid) { return {store_, own_domid_, domid}; }
    std::optional<std::string> name_of(uint32_t domid) const;
    Result<DomainSpec> find_running(const std::string& domain) const;
    Result<> rescan();
    void examine(uint32_t domid);
    void admit_waiting();
    Result<> admit(const DomainSpec& spec);
    void release(uint32_t domid);

    Mediator& mediator_;
    Hypervisor hypervisor_;
    Xenstore store_;
    uint32_t own_domid_;
    Watch events_;
    Timer retry_;
    std::vector<std::unique_ptr<Xenstore::Watch>> lifecycle_;
    std::map<uint32_t, Guest> guests_;
};

Result<> XenTransport::start() {
    // Neither event says which domain it is about.
    for (const char* event : {"@introduceDomain", "@releaseDomain"}) {
        auto watch = Xenstore::Watch::on(store_, event, [this] {
            if (const auto scanned = rescan(); !scanned) {
                spdlog::error("{}", scanned.error().message);
            }
        });
        if (!watch) {
            return watch.error();
        }
        lifecycle_.push_back(std::move(*watch));
    }
    const auto live = hypervisor_.live_domains();
    if (!live) {
        return live.error();
    }
    for (const uint32_t domid : DeviceNodes::guests_of(store_, own_domid_)) {
        if (!live->contains(domid) || !nodes(domid).online()) {
            release(domid);
        }
    }
    return rescan();
}

// Nothing for our own domain, and for one that is still being built or already being destroyed.
std::optional<std::string> XenTransport::name_of(uint32_t domid) const {
    if (domid == own_domid_ || !store_.is_introduced(domid)) {
        return std::nullopt;
    }
    auto name = store_.read(domain_path(domid) + "/name");
    for (const std::string_view migrating : {"--incoming", "--migratedaway"}) {
        if (name && name->ends_with(migrating)) {
            name->resize(name->size() - migrating.size());
        }
    }
    return name;
}

Result<DomainSpec> XenTransport::find_running(const std::string& domain) const {
    const auto live = hypervisor_.live_domains();
    if (!live) {
        return live.error();
    }
    const auto number = parse_decimal(domain);
    if (number == own_domid_ || store_.read(domain_path(own_domid_) + "/name") == domain) {
        return fail("cannot attach \"{}\": vmcgd itself runs in that domain. Name a guest",
                    printable(domain));
    }
    for (const uint32_t domid : *live) {
        if (const auto name = name_of(domid); name && (number ? domid == *number : *name == domain)) {
            return DomainSpec{.name = *name, .domid = domid};
        }
    }
    return fail("there is no running Xen domain \"{}\". `xl list` shows the names and domids",
                printable(domain));
}

Result<std::string> XenTransport::attach(const std::string& domain, const Settings& settings) {
    auto spec = find_running(domain);
    if (!spec) {
        return spec.error();
    }
    if (const auto known = guests_.find(spec->domid); known != guests_.end() && known->second.attached) {
        return fail("\"{}\" is already attached. Change it with `vmcg sched-credit`, or detach it first",
                    printable(spec->name));
    }
    if (const auto configured = configured_settings(spec->name)) {
        spec->from_file = configured->value_or(Settings{});
    } else {
        spdlog::warn("{}: attaching without its vmcg line: {}", printable(spec->name),
                     configured.error().message);
    }
    spec->from_command = settings;
    if (const auto admitted = admit(*spec); !admitted) {
        return admitted.error();
    }
    return spec->name;
}

Result<> XenTransport::rescan() {
    const auto live = hypervisor_.live_domains();
    if (!live) {
        return live.error();
    }
    // Departures come first: a guest that reboots needs its own name and window back.
    for (auto guest = guests_.begin(); guest != guests_.end();) {
        if (live->contains(guest->first)) {
            ++guest;
            continue;
        }
        release(guest->first);
        guest = guests_.erase(guest);
    }
    for (const uint32_t domid : *live) {
        if (!guests_.contains(domid)) {
            examine(domid);
        }
    }
    admit_waiting();
    return {};
}

// Once in a domain's life, so that a detached guest stays detached.
void XenTransport::examine(uint32_t domid) {
    const auto name = name_of(domid);
    if (!name) {
        return;
    }
    Guest& guest = guests_[domid];
    const auto configured = configured_settings(*name);
    if (!configured) {
        spdlog::error("{}: its vmcg line is ignored: {}", printable(*name), configured.error().message);
    }
    const std::optional<Settings> settings = configured ? *configured : std::nullopt;
    if (settings || nodes(domid).online()) {
        guest.waiting = DomainSpec{.name = *name, .domid = domid, .from_file = settings.value_or(Settings{})};
    }
}

void XenTransport::admit_waiting() {
    for (auto& [domid, guest] : guests_) {
        if (!guest.waiting) {
            continue;
        }
        retry_.set_after(retry_interval);
        const DomainSpec spec = *guest.waiting;
        if (const auto admitted = admit(spec); !admitted && admitted.error().message != guest.refusal) {
            guest.refusal = admitted.error().message;
            spdlog::error("{}: not attached: {}", printable(spec.name), guest.refusal);
        }
    }
}

Result<> XenTransport::admit(const DomainSpec& spec) {
    const auto added = mediator_.add(spec);
    if (!added) {
        return added.error();
    }
    Domain& domain = **added;
    DeviceNodes device = nodes(spec.domid);
    const bool adopted = device.online();
    if (auto written = adopted ? device.adopt(domain.window_bytes()) : device.create(domain.window_bytes());
        !written) {
        mediator_.remove(domain);
        return written;
    }
    const auto detached = [this, domid = spec.domid] {
        release(domid);
        admit_waiting();
    };
    domain.set_link(std::make_unique<Backend>(domain, std::move(device),
                                              adopted ? XenbusStateClosed : XenbusStateInitWait, detached));
    guests_[spec.domid] = Guest{.attached = &domain};
    return {};
}

// The toolstack removes only the kinds of device that it knows, so our nodes are ours to remove.
void XenTransport::release(uint32_t domid) {
    if (const auto guest = guests_.find(domid); guest != guests_.end() && guest->second.attached) {
        mediator_.remove(*std::exchange(guest->second.attached, nullptr));
    }
    if (const auto removed = nodes(domid).remove(); !removed) {
        spdlog::warn("domain {}: {}", domid, removed.error().message);
    }
}

}  // namespace

bool on_xen_host() {
    // XENFEAT_dom0. Unlike /proc/xen/capabilities, this is there before xenfs is mounted.
    constexpr uint64_t control_domain = 1U << 11;
    uint64_t features = 0;
    std::ifstream("/sys/hypervisor/properties/features") >> std::hex >> features;
    return (features & control_domain) != 0;
}

Result<std::unique_ptr<Transport>> xen_transport(Mediator& mediator) {
    if (!on_xen_host()) {
        return fail("this is not Xen's control domain. Boot the host under Xen, or use --transport local");
    }
    for (const Result<>& device : {check_grant_device(), check_event_device()}) {
        if (!device) {
            return device.error();
        }
    }
    auto hypervisor = Hypervisor::open();
    if (!hypervisor) {
        return hypervisor.error();
    }
    auto store = Xenstore::open();
    if (!store) {
        return store.error();
    }
    // A relative path is below the caller's own domain.
    const auto own_domid = parse_decimal(store->read("domid").value_or(""));
    if (!own_domid) {
        return fail("xenstore does not have this domain's domid. Start vmcgd after xen-init-dom0 has run");
    }
    auto transport =
        std::make_unique<XenTransport>(mediator, std::move(*hypervisor), std::move(*store), *own_domid);
    if (const auto started = transport->start(); !started) {
        return started.error();
    }
    return std::unique_ptr<Transport>(std::move(transport));
}

}  // namespace vmcg
