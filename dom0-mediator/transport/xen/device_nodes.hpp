// The two xenstore directories of one guest's device, as common/protocol/xenbus.h lays them out.
#pragma once

#include <xen/io/xenbus.h>

#include "dom0-mediator/transport/xen/xenstore.hpp"

namespace vmcg {

// /local/domain/DOMID
std::string domain_path(uint32_t domid);

class DeviceNodes {
public:
    // The guests that `backend_id` has a directory for, whether or not they still exist.
    static std::vector<uint32_t> guests_of(const Xenstore& store, uint32_t backend_id);

    DeviceNodes(Xenstore& store, uint32_t backend_id, uint32_t domid);

    // Whether both directories are there and the device is not being detached.
    bool online() const;
    // Writes both directories afresh, with the backend in InitWait. The guest then probes the device.
    Result<> create(uint32_t window_bytes);
    // Replaces the offer in the directories that an earlier mediator left, with the backend in Closed.
    Result<> adopt(uint32_t window_bytes);
    // Removes both directories, and the parents that this leaves empty.
    Result<> remove();

    Result<> set_state(XenbusState state);
    Result<> set_offline();
    // Sets the `error` key, or with an empty reason removes it.
    Result<> set_error(std::string_view reason);

    // One of the frontend's keys, which the guest may have set to anything.
    Result<uint32_t> untrusted_number(std::string_view key) const;
    // Closed if the key is gone, as it is when the domain is being destroyed.
    Result<XenbusState> untrusted_state() const;
    Result<std::unique_ptr<Xenstore::Watch>> watch_frontend(std::function<void()> callback);

private:
    using Keys = std::initializer_list<std::pair<std::string_view, std::string>>;

    void remove_frontend();
    Result<> write(const std::string& directory, Keys keys);
    Result<> write_offer(uint32_t window_bytes, XenbusState state);

    Xenstore& store_;
    uint32_t backend_id_;
    uint32_t domid_;
    std::string backend_;
    std::string frontend_;
};

}  // namespace vmcg
