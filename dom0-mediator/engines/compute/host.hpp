// The host's OpenCL device, and what all clients share because the process has only one of it.
#pragma once

#include <atomic>
#include <memory>

#include "common/compute/rules.hpp"
#include "common/fd.hpp"

namespace vmcg::compute {

template <typename Handle, cl_int (*release)(Handle)>
struct Releaser {
    void operator()(Handle handle) const { release(handle); }
};
template <typename Handle, cl_int (*release)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Handle, release>>;

// Calls a clCreate function, and throws its error.
auto create(auto function, auto... arguments) {
    cl_int code = CL_SUCCESS;
    auto handle = function(arguments..., &code);
    check(code);
    return handle;
}

// These call a clGet...Info function. They give nothing, or zero, if it fails.
Bytes query_bytes(auto function, auto... arguments) {
    size_t size = 0;
    Bytes bytes(function(arguments..., 0, nullptr, &size) == CL_SUCCESS ? size : 0, '\0');
    if (!bytes.empty() && function(arguments..., size, bytes.data(), nullptr) != CL_SUCCESS) {
        bytes.clear();
    }
    return bytes;
}
Bytes query_text(auto function, auto... arguments) {
    Bytes text = query_bytes(function, arguments...);
    text.resize(std::strlen(text.c_str()));
    return text;
}
template <typename T>
T query(auto function, auto... arguments) {
    T value{};
    function(arguments..., sizeof(value), &value, nullptr);
    return value;
}

// Tells the engine's thread that a driver's thread, or an errand's, has finished something.
class News {
public:
    uint32_t count() const { return count_; }
    int fd() const { return event_.get(); }

    void announce() {
        ++count_;
        if (wanted_.exchange(false)) {
            ring_eventfd(event_.get());
        }
    }
    // Has the next announcement ring fd(). Returns false if there has been one since count() was `seen`.
    bool arm(uint32_t seen) {
        wanted_ = true;
        return count_ == seen;
    }
    void disarm() {
        // A ring may still be on its way, so this goes on reading until it has seen them all.
        owed_ += wanted_.exchange(false) ? 0 : 1;
        if (uint64_t rings = 0; owed_ != 0 && read(event_.get(), &rings, sizeof(rings)) > 0) {
            owed_ -= rings;
        }
    }

private:
    Fd event_ = must(make_eventfd());
    std::atomic<uint32_t> count_ = 0;
    std::atomic<bool> wanted_ = false;
    uint64_t owed_ = 0;
};

// Drivers send a kernel's printf to standard output. This takes that over, and lends it to one launch at a
// time so that the text reaches the right process.
class Printer {
public:
    Printer();
    bool lent() const { return lent_; }
    void lend() { lent_ = true; }
    // Returns what was printed.
    Bytes take_back();

private:
    bool lent_ = false;
};

// Empties the drivers' cache if the folder is nearly full. No program may be in use.
void make_room_in_cache();

struct Host {
    // The device behind $VMCG_RENDER_NODE if a driver offers it, else the host's cores.
    static Result<std::unique_ptr<Host>> open();
    explicit Host(cl_device_id chosen);

    cl_device_id device;
    DeviceDescription description;
    Limits limits{description};
    News news;
    Printer printer;
    std::atomic<uint64_t> memory_bytes = 0;
};

}  // namespace vmcg::compute
