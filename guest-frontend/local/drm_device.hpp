// The virtgpu ioctls, served inside the calling process.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "guest-frontend/local/arena.hpp"
#include "guest-frontend/local/connection.hpp"

extern "C" {
#include "guest-frontend/core/render.h"
}

namespace vmcg::local {

// The device as one connection has it. Its descriptors are open file descriptions of the arena, so
// mmap() works on them unaided.
class DrmDevice {
public:
    static Result<std::unique_ptr<DrmDevice>> join();
    DrmDevice(std::unique_ptr<Connection> connection, Arena arena);

    bool alive() const { return connection_->alive(); }
    // A new descriptor, with `tag` as its file position, by which it and its copies are known.
    Result<Fd> open(off_t tag, bool close_on_exec);
    // Returns 0 or a negative errno.
    int ioctl(off_t tag, unsigned long request, void* argument);
    // For a forked child, which must not keep its parent's place in the domain.
    void abandon() { connection_.reset(); }
    // For a forked child: whether its parent held no resource through this descriptor.
    bool was_unused(off_t tag);

private:
    struct Resource : vmcg_resource {
        off_t offset = 0;
        Mapping backing;
        int holders = 0;
    };
    // One open file description. A handle is the resource's id.
    struct File : vmcg_client {
        DrmDevice* device = nullptr;
        std::unordered_map<uint32_t, Resource*> handles;
    };
    struct Export {
        Fd memory;
        Resource* resource;
    };

    int wait(off_t tag, void* argument);
    int serve(File& file, unsigned number, void* argument);
    int ensure_context(File& file);
    int get_caps(void* argument);
    int create(File& file, void* argument);
    int execute(File& file, void* argument);
    int with_handle(File& file, unsigned number, void* argument);
    int export_resource(Resource& resource, void* argument);
    int import_resource(File& file, void* argument);
    void release(Resource& resource, uint32_t context);
    void collect_closed();
    uint32_t free_id();

    std::unique_ptr<Connection> connection_;
    Arena arena_;
    std::vector<uint32_t> scratch_;
    vmcg_render render_;
    QueueEnd end_;

    // Taken before the queue's lock. It guards what follows, and the places in the arena.
    std::mutex mutex_;
    std::map<off_t, File> files_;
    std::unordered_map<uint32_t, Resource> resources_;
    std::map<ino_t, Export> exports_;
    RateLimit liveness_checks_{1, std::chrono::seconds(1)};
    uint32_t last_id_ = 0;
};

}  // namespace vmcg::local
