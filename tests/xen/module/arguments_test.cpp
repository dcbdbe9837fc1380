// A bad call gets an error, and leaves the descriptor and the channel working.
#include <fcntl.h>
#include <gtest/gtest.h>

#include <array>

#include "common/protocol/render.h"
#include "tests/xen/module/gpu.hpp"

namespace vmcg {
namespace {

constexpr uint64_t unmapped = 4096;
constexpr uint32_t no_handle = 9999;

class Arguments : public testing::Test {
protected:
    void TearDown() override { EXPECT_EQ(gpu_.read(buffer_), pattern(1)); }

    int execbuffer(drm_virtgpu_execbuffer args) const {
        return gpu_.call(DRM_IOCTL_VIRTGPU_EXECBUFFER, &args);
    }
    int get_caps(drm_virtgpu_get_caps args) const { return gpu_.call(DRM_IOCTL_VIRTGPU_GET_CAPS, &args); }
    int getparam(drm_virtgpu_getparam args) const { return gpu_.call(DRM_IOCTL_VIRTGPU_GETPARAM, &args); }
    int upload(drm_virtgpu_3d_transfer_to_host args) const {
        return gpu_.call(DRM_IOCTL_VIRTGPU_TRANSFER_TO_HOST, &args);
    }

    Gpu gpu_;
    Buffer buffer_ = gpu_.create_filled(1);
};

TEST_F(Arguments, Parameters) {
    int value = 0;
    EXPECT_EQ(getparam({VIRTGPU_PARAM_3D_FEATURES, reinterpret_cast<uintptr_t>(&value)}), 0);
    EXPECT_EQ(value, 1);
    EXPECT_EQ(getparam({1000, reinterpret_cast<uintptr_t>(&value)}), EINVAL);
    EXPECT_EQ(getparam({VIRTGPU_PARAM_3D_FEATURES, unmapped}), EFAULT);
}

TEST_F(Arguments, CapabilitySets) {
    std::array<uint32_t, 2> caps{0, 77};
    const auto address = reinterpret_cast<uintptr_t>(caps.data());
    EXPECT_EQ(get_caps({.cap_set_id = 2, .addr = address, .size = 4}), 0);
    EXPECT_EQ(caps, (std::array<uint32_t, 2>{2, 77}));
    EXPECT_EQ(get_caps({.cap_set_id = 99, .addr = address, .size = 4}), EINVAL);
    EXPECT_EQ(get_caps({.cap_set_id = 2, .addr = address, .size = 0}), EINVAL);
    EXPECT_EQ(get_caps({.cap_set_id = 2, .addr = unmapped, .size = UINT32_MAX}), EFAULT);
}

TEST_F(Arguments, UnknownHandles) {
    const Buffer missing{no_handle, buffer_.id, small_bytes};
    drm_virtgpu_map map{.handle = no_handle};
    drm_virtgpu_resource_info info{.bo_handle = no_handle};
    EXPECT_EQ(gpu_.call(DRM_IOCTL_VIRTGPU_MAP, &map), ENOENT);
    EXPECT_EQ(gpu_.call(DRM_IOCTL_VIRTGPU_RESOURCE_INFO, &info), ENOENT);
    EXPECT_EQ(gpu_.upload(missing), ENOENT);
    EXPECT_EQ(gpu_.download(missing), ENOENT);
    EXPECT_EQ(gpu_.wait(missing), ENOENT);
    EXPECT_EQ(gpu_.submit({0}, {buffer_.handle, no_handle}), ENOENT);
}

TEST_F(Arguments, Submits) {
    const uint32_t nothing = 0;
    const auto command = reinterpret_cast<uintptr_t>(&nothing);
    EXPECT_EQ(execbuffer({.size = 4, .command = command}), 0);
    EXPECT_EQ(execbuffer({.flags = 0x80, .size = 4, .command = command}), EINVAL);
    EXPECT_EQ(execbuffer({.size = 3, .command = command}), EINVAL);
    EXPECT_EQ(execbuffer({.size = 1U << 30, .command = command}), E2BIG);
    EXPECT_EQ(execbuffer({.size = 4, .command = unmapped}), EFAULT);
    EXPECT_EQ(execbuffer({.size = 4, .command = command, .bo_handles = unmapped, .num_bo_handles = 1}),
              EFAULT);
    EXPECT_EQ(execbuffer({.size = 4, .command = command, .num_bo_handles = UINT32_MAX}), E2BIG);
    EXPECT_EQ(gpu_.submit({0}, {}, nullptr, gpu_.fd()), EINVAL) << "a descriptor that is no fence";
}

// Each of these would end the channel for every program, if it reached the host.
TEST_F(Arguments, CommandStreams) {
    EXPECT_EQ(gpu_.submit({5U << 16, 0}), EINVAL) << "a command longer than the stream";
    EXPECT_EQ(gpu_.submit({0xee}), EINVAL) << "an unknown opcode";
    EXPECT_EQ(gpu_.submit({1U << 16 | VMCG_VIRGL_GET_MEMORY_INFO, buffer_.id}), EINVAL);
    EXPECT_EQ(gpu_.submit({1U << 16 | VMCG_VIRGL_TRANSFER3D, buffer_.id}), EINVAL) << "a short transfer";
    Words raw_transfer(sizeof(vmcg_transfer) / sizeof(uint32_t));
    raw_transfer[0] = VMCG_TRANSFER_HEADER;
    EXPECT_EQ(gpu_.submit(raw_transfer), EINVAL) << "the module's own command, which names the window";
}

TEST_F(Arguments, TransfersBeyondTheBacking) {
    const uint32_t handle = buffer_.handle;
    EXPECT_EQ(upload({.bo_handle = handle, .box = {.w = small_bytes + 1, .h = 1, .d = 1}}), EINVAL);
    EXPECT_EQ(upload({.bo_handle = handle, .box = {.w = 8, .h = 1, .d = 1}, .offset = UINT32_MAX - 3}),
              EINVAL);
    EXPECT_EQ(upload({.bo_handle = handle, .box = {.w = UINT32_MAX, .h = UINT32_MAX, .d = UINT32_MAX}}),
              EINVAL);
    EXPECT_EQ(gpu_.submit(upload_command({handle, buffer_.id, 2 * small_bytes})), EINVAL);
}

TEST_F(Arguments, Resources) {
    drm_virtgpu_resource_create huge{
        .width = 1, .height = 1, .depth = 1, .array_size = 1, .size = UINT32_MAX};
    EXPECT_EQ(gpu_.call(DRM_IOCTL_VIRTGPU_RESOURCE_CREATE, &huge), ENOMEM);
    EXPECT_EQ(gpu_.wait(buffer_, 0x80), EINVAL);
    EXPECT_THROW(gpu_.map({buffer_.handle, buffer_.id, 2 * small_bytes}), std::runtime_error);
    Buffer imported;
    EXPECT_EQ(gpu_.import_fd(gpu_.fd(), imported), EINVAL) << "a descriptor that is no dma-buf";
}

}  // namespace
}  // namespace vmcg
