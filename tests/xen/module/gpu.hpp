// Uses vmcg.ko's render node as Mesa would, without Mesa. What returns int gives 0 or an errno.
#pragma once

#include <sys/types.h>
#include <virtgpu_drm.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "common/fd.hpp"

namespace vmcg {

using Words = std::vector<uint32_t>;

constexpr uint32_t virgl_bind_vertex_buffer = 1U << 4;
constexpr uint32_t small_bytes = 4096;
// A limit on waiting, which only a failure reaches.
constexpr int patience_ms = 120'000;

struct Buffer {
    uint32_t handle = 0;
    uint32_t id = 0;
    uint32_t bytes = 0;
};

// One open descriptor. The steps that a test only builds on throw if they fail.
class Gpu {
public:
    Gpu();

    int fd() const { return fd_.get(); }
    int call(unsigned long request, void* args) const;

    Buffer create(uint32_t bytes = small_bytes, uint32_t bind = virgl_bind_vertex_buffer) const;
    // A buffer whose contents on the host are pattern(seed, bytes).
    Buffer create_filled(uint32_t seed, uint32_t bytes = small_bytes) const;
    void close(const Buffer& buffer) const;
    Mapping map(const Buffer& buffer) const;
    Fd export_fd(const Buffer& buffer) const;
    int import_fd(int dma_buf, Buffer& buffer) const;

    int upload(const Buffer& buffer) const;
    int download(const Buffer& buffer) const;
    // The buffer's contents on the host.
    Words read(const Buffer& buffer) const;

    int submit(const Words& commands, const Words& handles = {}, Fd* fence_out = nullptr,
               int fence_in = -1) const;
    int wait(const Buffer& buffer, uint32_t flags = 0) const;

private:
    Fd fd_;
};

Words pattern(uint32_t seed, uint32_t bytes = small_bytes);

// virgl commands.
Words copy_command(const Buffer& to, const Buffer& from, uint32_t repeats = 1);
Words readback_command(const Buffer& from, const Buffer& staging);
Words upload_command(const Buffer& buffer);

bool becomes_readable(int fd, int timeout_ms = patience_ms);
// 1 if signalled, 0 if pending, or a negative errno.
int fence_status(const Fd& fence);

// A forked process that runs `body`, and exits with 0 unless that throws or fails an expectation.
class Child {
public:
    explicit Child(const std::function<void()>& body);
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child();

    // Waits until it sleeps where only SIGKILL wakes it.
    bool becomes_blocked() const;
    void kill() const;
    // Its wait status, or -1 if it does not end.
    int join();

private:
    pid_t pid_;
};

bool eventually(const std::function<bool()>& condition);

}  // namespace vmcg
