// Several processes on one channel: what they can reach, what they can share, and when one dies.
#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <list>
#include <thread>

#include "tests/xen/module/gpu.hpp"

namespace vmcg {
namespace {

class Processes : public testing::Test {
protected:
    Gpu gpu_;
    Buffer secret_ = gpu_.create_filled(1);
};

// The host refuses a command by breaking its context, so the result is read through another one.
Words read_elsewhere(const Gpu& gpu, const Buffer& buffer) {
    const Gpu reader;
    Buffer imported;
    EXPECT_EQ(reader.import_fd(gpu.export_fd(buffer).get(), imported), 0);
    return reader.read(imported);
}

TEST_F(Processes, CannotTransferAnothersResource) {
    Child child([this] {
        const Gpu gpu;
        EXPECT_EQ(gpu.download(secret_), ENOENT);
        const Buffer own = gpu.create_filled(2);
        EXPECT_EQ(gpu.submit(readback_command(secret_, own)), ENOENT);
        EXPECT_EQ(gpu.submit(readback_command(own, secret_)), ENOENT);
        EXPECT_EQ(gpu.submit(upload_command(secret_)), ENOENT);
        EXPECT_EQ(gpu.submit(readback_command(own, own)), 0);
    });
    EXPECT_EQ(child.join(), 0);
    EXPECT_EQ(gpu_.read(secret_), pattern(1));
}

TEST_F(Processes, CannotNameAnothersResourceInACommand) {
    Child child([this] {
        const Gpu reader;
        const Buffer loot = reader.create_filled(2);
        reader.submit(copy_command(loot, secret_));
        EXPECT_EQ(read_elsewhere(reader, loot), pattern(2));
        const Gpu writer;
        writer.submit(copy_command(secret_, writer.create_filled(3)));
    });
    EXPECT_EQ(child.join(), 0);
    EXPECT_EQ(gpu_.read(secret_), pattern(1));
}

TEST_F(Processes, CannotMapAnothersResource) {
    drm_virtgpu_map args{.handle = secret_.handle};
    ASSERT_EQ(gpu_.call(DRM_IOCTL_VIRTGPU_MAP, &args), 0);
    Child child([&] { EXPECT_FALSE(Mapping::of(Gpu().fd(), small_bytes, static_cast<off_t>(args.offset))); });
    EXPECT_EQ(child.join(), 0);
}

TEST_F(Processes, ShareAResourceByPrime) {
    const Fd dma_buf = gpu_.export_fd(secret_);
    Child child([&] {
        const Gpu gpu;
        Buffer shared;
        ASSERT_EQ(gpu.import_fd(dma_buf.get(), shared), 0);
        const Buffer own = gpu.create();
        ASSERT_EQ(gpu.submit(copy_command(own, shared)), 0);
        EXPECT_EQ(gpu.read(own), pattern(1));
        ASSERT_EQ(gpu.submit(copy_command(shared, gpu.create_filled(2)), {shared.handle}), 0);
    });
    EXPECT_EQ(child.join(), 0);
    EXPECT_EQ(gpu_.read(secret_), pattern(2));
    const auto backing = Mapping::of(dma_buf.get(), small_bytes);
    ASSERT_TRUE(backing);
    EXPECT_EQ(*backing->as<uint32_t>(), pattern(2)[0]);
}

TEST_F(Processes, ADmaBufOutlivesItsExporter) {
    const Fd dma_buf = gpu_.export_fd(secret_);
    gpu_ = Gpu();
    Buffer shared;
    // Each close leaves a detach, which must not overtake the attach of the next import.
    for (int i = 0; i < 20; ++i) {
        ASSERT_EQ(gpu_.import_fd(dma_buf.get(), shared), 0);
        ASSERT_EQ(gpu_.read(shared), pattern(1));
        gpu_.close(shared);
    }
}

TEST_F(Processes, ClosingAnImportEndsItsUse) {
    const Gpu gpu;
    Buffer shared;
    ASSERT_EQ(gpu.import_fd(gpu_.export_fd(secret_).get(), shared), 0);
    const Buffer own = gpu.create_filled(2);
    gpu.close(shared);
    gpu.submit(copy_command(own, shared));
    EXPECT_EQ(read_elsewhere(gpu, own), pattern(2));
}

TEST_F(Processes, KeepTheirOwnDataWhileRunningAtOnce) {
    std::list<Child> children;
    for (uint32_t seed = 1; seed <= 4; ++seed) {
        children.emplace_back([seed] {
            const Gpu gpu;
            for (uint32_t round = 0; round < 8; ++round) {
                const uint32_t bytes = (small_bytes << round) * seed;
                const Buffer buffer = gpu.create_filled(seed * 8 + round, bytes);
                EXPECT_TRUE(gpu.read(buffer) == pattern(seed * 8 + round, bytes)) << bytes << " bytes";
                gpu.close(buffer);
            }
        });
    }
    for (Child& child : children) {
        EXPECT_EQ(child.join(), 0);
    }
}

TEST_F(Processes, OneThatIsKilledLeavesNothingBlocked) {
    constexpr uint32_t bytes = 1U << 20;
    // They share the descriptor and a mapping, fill the ring, and then wait for it and for its lock.
    const Buffer from = gpu_.create_filled(2, bytes);
    const Buffer to = gpu_.create(bytes);
    const Mapping backing = gpu_.map(to);
    const auto flood = [&] {
        for (Fd fence; gpu_.submit(copy_command(to, from), {to.handle}, &fence) == 0;) {
        }
    };
    Child first(flood);
    Child second(flood);
    for (Child* child : {&first, &second}) {
        ASSERT_TRUE(child->becomes_blocked());
    }
    for (Child* child : {&first, &second}) {
        child->kill();
        EXPECT_EQ(child->join(), SIGKILL);
    }
    EXPECT_EQ(gpu_.wait(to), 0);
    EXPECT_TRUE(gpu_.read(to) == pattern(2, bytes));
    EXPECT_EQ(read_elsewhere(gpu_, secret_), pattern(1));
}

TEST_F(Processes, MayCloseAHandleThatIsStillBeingMade) {
    {
        const Gpu gpu;
        const Buffer first = gpu.create();
        gpu.close(first);
        // The kernel gives out the lowest free handle, so the next is known in advance.
        const std::jthread closer([&](const std::stop_token& stop) {
            while (!stop.stop_requested()) {
                drm_gem_close args{.handle = first.handle};
                gpu.call(DRM_IOCTL_GEM_CLOSE, &args);
            }
        });
        for (int round = 0; round < 100; ++round) {
            const int error = gpu.submit(upload_command(gpu.create()));
            EXPECT_TRUE(error == 0 || error == ENOENT) << error;
        }
    }
    EXPECT_EQ(gpu_.read(secret_), pattern(1));
}

uint64_t shared_memory_kib() {
    std::ifstream meminfo("/proc/meminfo");
    std::string key;
    while (meminfo >> key && key != "Shmem:") {
    }
    uint64_t kib = 0;
    EXPECT_TRUE(meminfo >> kib);
    return kib;
}

TEST_F(Processes, ABackingHasPagesOnlyFromItsFirstUseToItsClose) {
    constexpr uint32_t kib = 32U << 10;
    const uint64_t half_way = shared_memory_kib() + kib / 2;
    const Buffer buffer = gpu_.create(kib << 10);
    EXPECT_LT(shared_memory_kib(), half_way);
    ASSERT_EQ(gpu_.download(buffer), 0);
    EXPECT_GT(shared_memory_kib(), half_way);
    gpu_.close(buffer);
    EXPECT_LT(shared_memory_kib(), half_way);
}

}  // namespace
}  // namespace vmcg
