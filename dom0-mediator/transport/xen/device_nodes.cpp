#include "dom0-mediator/transport/xen/device_nodes.hpp"

#include "common/protocol/xenbus.h"
#include "common/settings.hpp"

namespace vmcg {
namespace {

using std::to_string;

constexpr size_t quoted_bytes = 24;

std::string backends_path(uint32_t backend_id) {
    return domain_path(backend_id) + "/backend/" VMCG_XENBUS_TYPE;
}

std::string parent(const std::string& path) {
    return path.substr(0, path.rfind('/'));
}

Error bad_value(std::string_view key, std::string_view value, std::string_view expected) {
    return fail("the frontend's {} is \"{}{}\", which is not {}", key,
                printable(value.substr(0, quoted_bytes)), value.size() > quoted_bytes ? "..." : "", expected);
}

}  // namespace

std::string domain_path(uint32_t domid) {
    return fmt::format("/local/domain/{}", domid);
}

std::vector<uint32_t> DeviceNodes::guests_of(const Xenstore& store, uint32_t backend_id) {
    std::vector<uint32_t> guests;
    const auto names = store.list(backends_path(backend_id)).value_or(std::vector<std::string>{});
    for (const std::string& name : names) {
        if (const auto domid = parse_decimal(name)) {
            guests.push_back(*domid);
        }
    }
    return guests;
}

DeviceNodes::DeviceNodes(Xenstore& store, uint32_t backend_id, uint32_t domid)
    : store_(store),
      backend_id_(backend_id),
      domid_(domid),
      backend_(fmt::format("{}/{}/0", backends_path(backend_id), domid)),
      frontend_(domain_path(domid) + "/device/" VMCG_XENBUS_TYPE "/0") {}

bool DeviceNodes::online() const {
    // A guest cannot make the second node, and a new domain with an old domid does not have it.
    return store_.read(backend_ + "/online") == "1" && store_.read(frontend_);
}

Result<> DeviceNodes::create(uint32_t window_bytes) {
    // Done first, so that the guest has no node with which to make the transaction conflict.
    remove_frontend();
    return store_.transact([&]() -> Result<> {
        // Writing below a domain that the toolstack has just removed would bring its directory back.
        if (!store_.read(domain_path(domid_) + "/name")) {
            return fail("domain {} is being destroyed", domid_);
        }
        store_.remove(backend_);
        if (auto made = store_.make_directory(backend_, backend_id_, domid_); !made) {
            return made;
        }
        if (auto made = store_.make_directory(frontend_, domid_, backend_id_); !made) {
            return made;
        }
        if (auto written = write(frontend_, {{"backend", backend_},
                                             {"backend-id", to_string(backend_id_)},
                                             {"state", to_string(XenbusStateInitialising)}});
            !written) {
            return written;
        }
        return write_offer(window_bytes, XenbusStateInitWait);
    });
}

Result<> DeviceNodes::adopt(uint32_t window_bytes) {
    return store_.transact([&] { return write_offer(window_bytes, XenbusStateClosed); });
}

// Linux takes its device away only on an event for the device's own directory.
void DeviceNodes::remove_frontend() {
    store_.remove(frontend_);
    store_.remove(parent(frontend_));
}

Result<> DeviceNodes::remove() {
    remove_frontend();
    store_.remove(parent(backend_));
    return store_.transact([&]() -> Result<> {
        const std::string backends = backends_path(backend_id_);
        for (const std::string& path : {backends, parent(backends)}) {
            if (const auto children = store_.list(path); children && children->empty()) {
                store_.remove(path);
            }
        }
        return {};
    });
}

Result<> DeviceNodes::set_state(XenbusState state) {
    return write(backend_, {{"state", to_string(state)}});
}

Result<> DeviceNodes::set_offline() {
    return write(backend_, {{"online", "0"}});
}

Result<> DeviceNodes::set_error(std::string_view reason) {
    if (reason.empty()) {
        store_.remove(backend_ + "/" VMCG_KEY_ERROR);
        return {};
    }
    return write(backend_, {{VMCG_KEY_ERROR, std::string(reason)}});
}

Result<uint32_t> DeviceNodes::untrusted_number(std::string_view key) const {
    const auto text = store_.read(fmt::format("{}/{}", frontend_, key));
    if (!text) {
        return fail("the frontend has not written its {}", key);
    }
    if (const auto number = parse_decimal(*text)) {
        return *number;
    }
    return bad_value(key, *text, "a decimal number of 32 bits");
}

Result<XenbusState> DeviceNodes::untrusted_state() const {
    const auto text = store_.read(frontend_ + "/state");
    if (!text) {
        return XenbusStateClosed;
    }
    const uint32_t state = parse_decimal(*text).value_or(XenbusStateUnknown);
    if (state < XenbusStateInitialising || state == XenbusStateInitWait || state > XenbusStateClosed) {
        return bad_value("state", *text, "a state of a vmcg frontend");
    }
    return static_cast<XenbusState>(state);
}

Result<std::unique_ptr<Xenstore::Watch>> DeviceNodes::watch_frontend(std::function<void()> callback) {
    return Xenstore::Watch::on(store_, frontend_ + "/state", std::move(callback));
}

Result<> DeviceNodes::write(const std::string& directory, Keys keys) {
    for (const auto& [key, value] : keys) {
        if (auto written = store_.write(fmt::format("{}/{}", directory, key), value); !written) {
            return written;
        }
    }
    return {};
}

Result<> DeviceNodes::write_offer(uint32_t window_bytes, XenbusState state) {
    return write(backend_, {{"frontend", frontend_},
                            {"frontend-id", to_string(domid_)},
                            {"online", "1"},
                            {VMCG_KEY_VERSION_MIN, to_string(VMCG_VERSION_MIN)},
                            {VMCG_KEY_VERSION_MAX, to_string(VMCG_VERSION)},
                            {VMCG_KEY_FEATURES, to_string(VMCG_FEATURES)},
                            {VMCG_KEY_WINDOW_BYTES, to_string(window_bytes)},
                            {"state", to_string(state)}});
}

}  // namespace vmcg
