// virglrenderer, of which a process has one, with the checks that it leaves to its caller.
//
// Functions that return a number return a VMCG_STATUS_*.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "common/fd.hpp"
#include "common/protocol/render.h"

namespace vmcg {

class Renderer {
public:
    // Renders on the node through GBM, or without one on llvmpipe. Throws if neither starts.
    explicit Renderer(Fd render_node);
    Renderer(const Renderer&) = delete;
    Renderer& operator=(const Renderer&) = delete;

    // Empty if there is no such set.
    static std::vector<uint8_t> caps(uint32_t set, uint32_t version);

    uint32_t create_context(uint32_t context);
    uint32_t destroy_context(uint32_t context);
    uint32_t create_resource(uint32_t context, const vmcg_resource_info& info);
    uint32_t destroy_resource(uint32_t resource);
    uint32_t attach(uint32_t context, uint32_t resource, bool attached);
    // Destroys every object with an id in the range, and returns the contexts among them.
    std::vector<uint32_t> destroy_range(uint32_t first, uint32_t last);

    bool has_context(uint32_t context) const { return contexts_.contains(context); }
    // Makes that GL context current. Reading another's query, as any poll may, leaves that one selected.
    void select(uint32_t context, uint32_t sub_context);
    uint32_t submit(uint32_t context, std::span<uint32_t> commands);
    uint32_t transfer(uint32_t context, const vmcg_transfer& transfer, std::span<uint8_t> window);

    // Fences the selected GL context, or returns false. Fences signal in the order in which they were made.
    bool fence(uint32_t context, uint32_t fence);
    // Readable when a fence has signalled.
    int fence_fd() const;
    uint32_t newest_signalled_fence();

    uint64_t memory_bytes() const { return memory_bytes_; }

private:
    uint32_t copy(uint32_t context, const vmcg_transfer& transfer, std::span<uint8_t> bytes);

    Fd render_node_;
    uint32_t signalled_ = 0;
    std::set<uint32_t> contexts_;
    std::map<uint32_t, uint64_t> resource_bytes_;
    uint64_t memory_bytes_ = 0;
    iovec staging_{};
    std::vector<uint8_t> readback_;  // one that is leaving in pieces
    uint32_t readback_context_ = 0;
};

// An estimate of what a resource takes on the device.
uint64_t resource_bytes(const vmcg_resource_info& info);

}  // namespace vmcg
