#include "dom0-mediator/engines/render/renderer.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>

extern "C" {
#include <virglrenderer.h>
}

#include "common/protocol/formats.h"

namespace vmcg {
namespace {

// The resource that transfers copy through. Every context can name it, but it has bytes only while
// one of our own commands runs, and then only that transfer's. This keeps one guest process from
// another's data, and the rest of the window from virglrenderer, which rescales a depth readback
// all the way to the end of the staging buffer.
constexpr uint32_t staging_resource = VMCG_RENDER_ID_MAX + 1;

// Bits of virgl's second capability set that promise commands which we refuse.
struct CapabilityWord {
    size_t offset;
    uint32_t refused;
};
constexpr uint32_t cap_guest_may_init_log = 1U << 14;
constexpr uint32_t cap_buffer_storage = 1U << 31;
constexpr uint32_t cap_v2_untyped_resource = 1U << 1;
constexpr uint32_t cap_v2_meminfo = 1U << 3;
constexpr std::array capability_words{CapabilityWord{392, cap_guest_may_init_log | cap_buffer_storage},
                                      CapabilityWord{688, cap_v2_untyped_resource | cap_v2_meminfo}};

std::string gl_renderer() {
    constexpr size_t offset = 696;  // of the name in the second capability set
    constexpr size_t bytes = 64;
    const auto caps = Renderer::caps(2, 0);
    const auto* name = caps.size() >= offset + bytes ? reinterpret_cast<const char*>(&caps[offset]) : "";
    return {name, strnlen(name, bytes)};
}

bool valid_id(uint32_t id) {
    return id != 0 && id <= VMCG_RENDER_ID_MAX;
}

uint32_t status_of(int error) {
    return error == 0                  ? VMCG_STATUS_OK
           : std::abs(error) == ENOMEM ? VMCG_STATUS_NO_MEMORY
                                       : VMCG_STATUS_INVALID;
}

}  // namespace

uint64_t resource_bytes(const vmcg_resource_info& info) {
    if (info.target == VMCG_VIRGL_TARGET_BUFFER) {
        return info.width;
    }
    // In floating point, because the sizes have not been checked yet.
    const vmcg_format format = vmcg_format_of(info.format);
    const auto at_least_one = [](uint32_t count) { return static_cast<double>(std::max(count, 1U)); };
    const double pixels = at_least_one(info.width) * at_least_one(info.height) * at_least_one(info.depth) *
                          at_least_one(info.array_size) * at_least_one(info.samples);
    const double mipmaps = info.last_level != 0 ? 4.0 / 3 : 1;
    return static_cast<uint64_t>(
        std::min(pixels * format.bytes / format.width / format.height * mipmaps, 1e13));
}

Renderer::Renderer(Fd render_node) : render_node_(std::move(render_node)) {
    static virgl_renderer_callbacks callbacks{
        .version = 2,
        .write_fence = [](void* self, uint32_t fence) { static_cast<Renderer*>(self)->signalled_ = fence; },
        .get_drm_fd = [](void* self) { return static_cast<Renderer*>(self)->render_node_.release(); },
    };
    virgl_set_debug_callback([](const char* format, va_list arguments) {
        // It announces its versions for every context.
        if (const std::string_view text = format;
            !text.starts_with("gl_version") && !text.starts_with("GLSL feature")) {
            std::vfprintf(stderr, format, arguments);
        }
    });
    // The surfaceless platform would choose a device by itself.
    const bool software = !render_node_;
    const int flags =
        VIRGL_RENDERER_USE_EGL | VIRGL_RENDERER_THREAD_SYNC | (software ? VIRGL_RENDERER_USE_SURFACELESS : 0);
    if (virgl_renderer_init(this, flags, &callbacks) != 0 || fence_fd() < 0) {
        throw std::runtime_error(software ? "cannot start llvmpipe: install libgl1-mesa-dri and libegl-mesa0"
                                          : "cannot start OpenGL on the render node: check its Mesa driver");
    }
    // GBM falls back to the CPU in silence, and then no meter or report would be true.
    if (const std::string name = gl_renderer();
        !software && (strcasestr(name.c_str(), "llvmpipe") != nullptr ||
                      strcasestr(name.c_str(), "softpipe") != nullptr)) {
        throw std::runtime_error("Mesa has no driver for the render node, and offers " + name +
                                 ". Install its driver, or choose another device with vmcgd's --device");
    }
    virgl_renderer_resource_create_args staging{.handle = staging_resource,
                                                .target = VMCG_VIRGL_TARGET_BUFFER,
                                                .format = VMCG_VIRGL_FORMAT_R8,
                                                .bind = VMCG_VIRGL_BIND_STAGING,
                                                .width = VMCG_TRANSFER_MAX_BYTES,
                                                .height = 1,
                                                .depth = 1,
                                                .array_size = 1};
    if (virgl_renderer_resource_create(&staging, nullptr, 0) != 0 ||
        virgl_renderer_resource_attach_iov(staging_resource, &staging_, 1) != 0) {
        throw std::runtime_error("virglrenderer has no staging resources: version 0.10 or later is needed");
    }
}

std::vector<uint8_t> Renderer::caps(uint32_t set, uint32_t version) {
    uint32_t newest = 0;
    uint32_t bytes = 0;
    if (set == 1 || set == 2) {  // The others belong to renderers that we do not start.
        virgl_renderer_get_cap_set(set, &newest, &bytes);
    }
    if (bytes == 0 || version > newest) {
        return {};
    }
    std::vector<uint8_t> caps(bytes);
    virgl_renderer_force_ctx_0();
    virgl_renderer_fill_caps(set, version != 0 ? version : newest, caps.data());
    for (const auto [offset, refused] : capability_words) {
        if (uint32_t word = 0; offset + sizeof(word) <= bytes) {
            std::memcpy(&word, &caps[offset], sizeof(word));
            word &= ~refused;
            std::memcpy(&caps[offset], &word, sizeof(word));
        }
    }
    return caps;
}

uint32_t Renderer::create_context(uint32_t context) {
    if (!valid_id(context) || has_context(context)) {
        return VMCG_STATUS_INVALID;
    }
    if (contexts_.size() == VMCG_RENDER_CONTEXTS_MAX) {
        return VMCG_STATUS_NO_MEMORY;
    }
    constexpr std::string_view name = "guest";
    const int error = virgl_renderer_context_create(context, name.size(), name.data());
    // It leaves the new GL context current, and still believes that the old one is.
    virgl_renderer_force_ctx_0();
    if (error != 0) {
        return status_of(error);
    }
    contexts_.insert(context);
    virgl_renderer_ctx_attach_resource(static_cast<int>(context), static_cast<int>(staging_resource));
    return VMCG_STATUS_OK;
}

uint32_t Renderer::destroy_context(uint32_t context) {
    if (contexts_.erase(context) == 0) {
        return VMCG_STATUS_INVALID;
    }
    if (readback_context_ == context) {
        readback_ = std::vector<uint8_t>();
    }
    virgl_renderer_context_destroy(context);
    virgl_renderer_force_ctx_0();
    return VMCG_STATUS_OK;
}

uint32_t Renderer::create_resource(uint32_t context, const vmcg_resource_info& info) {
    if (!valid_id(info.id) || resource_bytes_.contains(info.id) || (context != 0 && !has_context(context))) {
        return VMCG_STATUS_INVALID;
    }
    if (resource_bytes_.size() == VMCG_RENDER_RESOURCES_MAX) {
        return VMCG_STATUS_NO_MEMORY;
    }
    virgl_renderer_resource_create_args args{info.id,         info.target,  info.format, info.bind,
                                             info.width,      info.height,  info.depth,  info.array_size,
                                             info.last_level, info.samples, info.flags};
    if (const int error = virgl_renderer_resource_create(&args, nullptr, 0); error != 0) {
        return status_of(error);
    }
    memory_bytes_ += resource_bytes_[info.id] = resource_bytes(info);
    return context != 0 ? attach(context, info.id, true) : VMCG_STATUS_OK;
}

uint32_t Renderer::destroy_resource(uint32_t resource) {
    const auto node = resource_bytes_.extract(resource);
    if (!node) {
        return VMCG_STATUS_INVALID;
    }
    memory_bytes_ -= node.mapped();
    virgl_renderer_resource_unref(resource);
    return VMCG_STATUS_OK;
}

uint32_t Renderer::attach(uint32_t context, uint32_t resource, bool attached) {
    if (!has_context(context) || !resource_bytes_.contains(resource)) {
        return VMCG_STATUS_INVALID;
    }
    (attached ? virgl_renderer_ctx_attach_resource : virgl_renderer_ctx_detach_resource)(
        static_cast<int>(context), static_cast<int>(resource));
    return VMCG_STATUS_OK;
}

std::vector<uint32_t> Renderer::destroy_range(uint32_t first, uint32_t last) {
    std::vector<uint32_t> contexts(contexts_.lower_bound(first), contexts_.upper_bound(last));
    for (const uint32_t context : contexts) {
        destroy_context(context);
    }
    for (auto next = resource_bytes_.lower_bound(first);
         next != resource_bytes_.end() && next->first <= last;) {
        destroy_resource((next++)->first);
    }
    return contexts;
}

void Renderer::select(uint32_t context, uint32_t sub_context) {
    std::array command{1U << 16 | VMCG_VIRGL_SET_SUB_CTX, sub_context};
    submit(context, command);
}

uint32_t Renderer::submit(uint32_t context, std::span<uint32_t> commands) {
    if (!has_context(context)) {
        return VMCG_STATUS_INVALID;
    }
    return status_of(virgl_renderer_submit_cmd(commands.data(), static_cast<int>(context),
                                               static_cast<int>(commands.size())));
}

uint32_t Renderer::copy(uint32_t context, const vmcg_transfer& transfer, std::span<uint8_t> bytes) {
    if (!resource_bytes_.contains(transfer.resource)) {
        return VMCG_STATUS_INVALID;
    }
    constexpr uint32_t header = 14U << 16 | VMCG_VIRGL_COPY_TRANSFER3D;
    constexpr uint32_t usage = 0;
    constexpr uint32_t depth = 1;
    constexpr uint32_t offset = 0;
    std::array command{header,           transfer.resource,
                       transfer.level,   usage,
                       transfer.stride,  transfer.size,
                       transfer.x,       transfer.y,
                       transfer.layer,   transfer.width,
                       transfer.height,  depth,
                       staging_resource, offset,
                       transfer.flags};
    staging_ = {bytes.data(), bytes.size()};
    const uint32_t status = submit(context, command);
    staging_ = {};
    return status;
}

uint32_t Renderer::transfer(uint32_t context, const vmcg_transfer& transfer, std::span<uint8_t> window) {
    if (transfer.bytes == transfer.size) {
        return copy(context, transfer, window);
    }
    uint32_t status = VMCG_STATUS_OK;
    if (transfer.skip == 0) {
        readback_.assign(transfer.size, 0);
        readback_context_ = context;
        status = copy(context, transfer, readback_);
    } else if (readback_.size() != transfer.size || readback_context_ != context) {
        return VMCG_STATUS_INVALID;
    }
    if (status == VMCG_STATUS_OK) {
        std::copy_n(readback_.begin() + transfer.skip, transfer.bytes, window.begin());
    }
    if (status != VMCG_STATUS_OK || transfer.skip + transfer.bytes == transfer.size) {
        readback_ = std::vector<uint8_t>();
    }
    return status;
}

bool Renderer::fence(uint32_t context, uint32_t fence) {
    return virgl_renderer_create_fence(static_cast<int>(fence), context) == 0;
}

int Renderer::fence_fd() const {
    return virgl_renderer_get_poll_fd();
}

uint32_t Renderer::newest_signalled_fence() {
    virgl_renderer_poll();
    return signalled_;
}

}  // namespace vmcg
