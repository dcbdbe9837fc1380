#include "tests/xen/module/gpu.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/sync_file.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <system_error>
#include <thread>

#include "common/protocol/render.h"

namespace vmcg {
namespace {

constexpr uint32_t virgl_resource_copy_region = 17;

void require(int error, const char* what) {
    if (error != 0) {
        throw std::system_error(error, std::generic_category(), what);
    }
}

// Its number changes if the device is attached again while an old descriptor is open.
std::string render_node() {
    for (const auto& entry : std::filesystem::directory_iterator("/dev/dri")) {
        if (entry.path().filename().string().starts_with("renderD")) {
            return entry.path();
        }
    }
    throw std::runtime_error("there is no render node: run this in a guest that has vmcg.ko loaded");
}

template <typename Transfer>
Transfer whole(const Buffer& buffer) {
    return {.bo_handle = buffer.handle, .box = {.w = buffer.bytes, .h = 1, .d = 1}};
}

}  // namespace

Gpu::Gpu() : fd_(::open(render_node().c_str(), O_RDWR | O_CLOEXEC)) {
    require(fd_ ? 0 : errno, "open");
}

int Gpu::call(unsigned long request, void* args) const {
    return ::ioctl(fd(), request, args) == 0 ? 0 : errno;
}

Buffer Gpu::create(uint32_t bytes, uint32_t bind) const {
    drm_virtgpu_resource_create args{.target = VMCG_VIRGL_TARGET_BUFFER,
                                     .format = VMCG_VIRGL_FORMAT_R8,
                                     .bind = bind,
                                     .width = bytes,
                                     .height = 1,
                                     .depth = 1,
                                     .array_size = 1,
                                     .size = bytes};
    require(call(DRM_IOCTL_VIRTGPU_RESOURCE_CREATE, &args), "RESOURCE_CREATE");
    return {args.bo_handle, args.res_handle, bytes};
}

Buffer Gpu::create_filled(uint32_t seed, uint32_t bytes) const {
    const Buffer buffer = create(bytes);
    const Mapping backing = map(buffer);
    std::ranges::copy(pattern(seed, bytes), backing.as<uint32_t>());
    require(upload(buffer), "TRANSFER_TO_HOST");
    require(wait(buffer), "WAIT");
    // Whatever is read later must have come from the host.
    std::fill_n(backing.as<uint8_t>(), bytes, 0);
    return buffer;
}

void Gpu::close(const Buffer& buffer) const {
    drm_gem_close args{.handle = buffer.handle};
    require(call(DRM_IOCTL_GEM_CLOSE, &args), "GEM_CLOSE");
}

Mapping Gpu::map(const Buffer& buffer) const {
    drm_virtgpu_map args{.handle = buffer.handle};
    require(call(DRM_IOCTL_VIRTGPU_MAP, &args), "MAP");
    auto mapping = Mapping::of(fd(), buffer.bytes, static_cast<off_t>(args.offset));
    if (!mapping) {
        throw std::runtime_error(mapping.error().message);
    }
    return std::move(*mapping);
}

Fd Gpu::export_fd(const Buffer& buffer) const {
    drm_prime_handle args{.handle = buffer.handle, .flags = DRM_CLOEXEC | DRM_RDWR};
    require(call(DRM_IOCTL_PRIME_HANDLE_TO_FD, &args), "PRIME_HANDLE_TO_FD");
    return Fd(args.fd);
}

int Gpu::import_fd(int dma_buf, Buffer& buffer) const {
    drm_prime_handle args{.fd = dma_buf};
    if (const int error = call(DRM_IOCTL_PRIME_FD_TO_HANDLE, &args); error != 0) {
        return error;
    }
    drm_virtgpu_resource_info info{.bo_handle = args.handle};
    require(call(DRM_IOCTL_VIRTGPU_RESOURCE_INFO, &info), "RESOURCE_INFO");
    buffer = {args.handle, info.res_handle, info.size};
    return 0;
}

int Gpu::upload(const Buffer& buffer) const {
    auto args = whole<drm_virtgpu_3d_transfer_to_host>(buffer);
    return call(DRM_IOCTL_VIRTGPU_TRANSFER_TO_HOST, &args);
}

int Gpu::download(const Buffer& buffer) const {
    auto args = whole<drm_virtgpu_3d_transfer_from_host>(buffer);
    return call(DRM_IOCTL_VIRTGPU_TRANSFER_FROM_HOST, &args);
}

Words Gpu::read(const Buffer& buffer) const {
    const Mapping backing = map(buffer);
    std::fill_n(backing.as<uint8_t>(), buffer.bytes, 0xee);
    require(download(buffer), "TRANSFER_FROM_HOST");
    require(wait(buffer), "WAIT");
    return {backing.as<uint32_t>(), backing.as<uint32_t>() + buffer.bytes / sizeof(uint32_t)};
}

int Gpu::submit(const Words& commands, const Words& handles, Fd* fence_out, int fence_in) const {
    drm_virtgpu_execbuffer args{
        .flags = (fence_out != nullptr ? VIRTGPU_EXECBUF_FENCE_FD_OUT : 0U) |
                 (fence_in >= 0 ? VIRTGPU_EXECBUF_FENCE_FD_IN : 0U),
        .size = static_cast<uint32_t>(commands.size() * sizeof(uint32_t)),
        .command = reinterpret_cast<uintptr_t>(commands.data()),
        .bo_handles = reinterpret_cast<uintptr_t>(handles.data()),
        .num_bo_handles = static_cast<uint32_t>(handles.size()),
        .fence_fd = fence_in,
    };
    const int error = call(DRM_IOCTL_VIRTGPU_EXECBUFFER, &args);
    if (error == 0 && fence_out != nullptr) {
        *fence_out = Fd(args.fence_fd);
    }
    return error;
}

int Gpu::wait(const Buffer& buffer, uint32_t flags) const {
    drm_virtgpu_3d_wait args{.handle = buffer.handle, .flags = flags};
    return call(DRM_IOCTL_VIRTGPU_WAIT, &args);
}

Words pattern(uint32_t seed, uint32_t bytes) {
    Words words(bytes / sizeof(uint32_t));
    std::iota(words.begin(), words.end(), seed << 24);
    return words;
}

Words copy_command(const Buffer& to, const Buffer& from, uint32_t repeats) {
    Words words;
    for (uint32_t i = 0; i < repeats; ++i) {
        words.insert(words.end(), {13U << 16 | virgl_resource_copy_region, to.id, 0, 0, 0, 0, from.id, 0, 0,
                                   0, 0, from.bytes, 1, 1});
    }
    return words;
}

Words readback_command(const Buffer& from, const Buffer& staging) {
    return {14U << 16 | VMCG_VIRGL_COPY_TRANSFER3D,
            from.id,
            0,
            0,
            0,
            0,
            0,
            0,
            0,
            from.bytes,
            1,
            1,
            staging.id,
            0,
            VMCG_TRANSFER_READBACK};
}

Words upload_command(const Buffer& buffer) {
    constexpr uint32_t to_host = 1;
    return {
        13U << 16 | VMCG_VIRGL_TRANSFER3D, buffer.id, 0, 0, 0, 0, 0, 0, 0, buffer.bytes, 1, 1, 0, to_host};
}

bool becomes_readable(int fd, int timeout_ms) {
    pollfd readable{.fd = fd, .events = POLLIN};
    int ready = 0;
    while ((ready = ::poll(&readable, 1, timeout_ms)) < 0 && errno == EINTR) {
    }
    return ready == 1 && readable.revents == POLLIN;
}

int fence_status(const Fd& fence) {
    sync_file_info info{};
    require(::ioctl(fence.get(), SYNC_IOC_FILE_INFO, &info) == 0 ? 0 : errno, "SYNC_IOC_FILE_INFO");
    return info.status;
}

Child::Child(const std::function<void()>& body) {
    std::fflush(nullptr);
    pid_ = ::fork();
    require(pid_ < 0 ? errno : 0, "fork");
    if (pid_ == 0) {
        EXPECT_NO_THROW(body());
        std::fflush(nullptr);
        ::_exit(testing::Test::HasFailure() ? 1 : 0);
    }
}

Child::~Child() {
    if (pid_ != 0) {
        kill();
        join();
    }
}

bool Child::becomes_blocked() const {
    return eventually([this] {
        std::string status;
        std::getline(std::ifstream("/proc/" + std::to_string(pid_) + "/stat"), status);
        return status.find(") D ") != std::string::npos;
    });
}

void Child::kill() const {
    ::kill(pid_, SIGKILL);
}

int Child::join() {
    int status = -1;
    if (eventually([&] { return ::waitpid(pid_, &status, WNOHANG) == pid_; })) {
        pid_ = 0;
    }
    return status;
}

bool eventually(const std::function<bool()>& condition) {
    using namespace std::chrono;
    const auto deadline = steady_clock::now() + milliseconds(patience_ms);
    while (!condition()) {
        if (steady_clock::now() > deadline) {
            return false;
        }
        std::this_thread::sleep_for(20ms);
    }
    return true;
}

}  // namespace vmcg
