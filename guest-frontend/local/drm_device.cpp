#include "guest-frontend/local/drm_device.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <virtgpu_drm.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "guest-frontend/local/polling.hpp"

namespace vmcg::local {
namespace {

// libdrm's structs are prefixes of the kernel's, so requests are told apart by number, not by size.
constexpr unsigned number_of(unsigned long request) {
    return _IOC_NR(request);
}

template <typename T>
T& as(void* argument) {
    return *static_cast<T*>(argument);
}

off_t whole_pages(uint32_t bytes) {
    return (off_t{bytes} / VMCG_PAGE_BYTES + 1) * VMCG_PAGE_BYTES;
}

// A description's lock lasts exactly as long as any descriptor or mapping of it, in any process. So
// locks tell when a file is closed, with no need to follow close(), dup() and fork().
Fd watched_description(int fd, off_t byte, bool close_on_exec) {
    Fd description = reopen(fd, O_RDWR | (close_on_exec ? O_CLOEXEC : 0));
    struct flock lock {
        .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1
    };
    return description && fcntl(description.get(), F_OFD_SETLK, &lock) == 0 ? std::move(description) : Fd();
}

bool is_closed(int fd, off_t byte) {
    struct flock lock {
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1
    };
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

thread_local Polling polling;

// Minor version 0 tells Mesa that there are no fence descriptors, which only a kernel can make.
int get_version(drm_version& version) {
    const auto give = [](std::string_view text, char* buffer, __kernel_size_t& length) {
        if (buffer != nullptr) {
            text.copy(buffer, length);
        }
        length = text.size();
    };
    version.version_major = version.version_minor = version.version_patchlevel = 0;
    give("virtio_gpu", version.name, version.name_len);
    give("0", version.date, version.date_len);
    give("VMCG", version.desc, version.desc_len);
    return 0;
}

int get_capability(drm_get_cap& query) {
    query.value = query.capability == DRM_CAP_PRIME ? DRM_PRIME_CAP_IMPORT | DRM_PRIME_CAP_EXPORT : 0;
    return 0;
}

}  // namespace

Result<std::unique_ptr<DrmDevice>> DrmDevice::join() {
    auto arena = Arena::create();
    if (!arena) {
        return arena.error();
    }
    auto connection = Connection::join();
    if (!connection) {
        return connection.error();
    }
    return std::make_unique<DrmDevice>(std::move(*connection), std::move(*arena));
}

DrmDevice::DrmDevice(std::unique_ptr<Connection> connection, Arena arena)
    : connection_(std::move(connection)),
      arena_(std::move(arena)),
      scratch_(VMCG_RENDER_BLOCK_MAX_BYTES / sizeof(uint32_t)),
      render_{.scratch = scratch_.data()},
      end_(*connection_, VMCG_QUEUE_RENDER, render_.queue) {}

Result<Fd> DrmDevice::open(off_t tag, bool close_on_exec) {
    const std::lock_guard lock(mutex_);
    {
        const std::lock_guard queue_lock(end_);
        collect_closed();
    }
    Fd fd = watched_description(arena_.fd(), tag, close_on_exec);
    if (!fd || lseek(fd.get(), tag, SEEK_SET) != tag) {
        return fail_errno("cannot open the device through /proc");
    }
    File& file = files_[tag];
    file.device = this;
    file.find = [](vmcg_client* client, __u32 id) -> vmcg_resource* {
        const auto& handles = static_cast<File*>(client)->handles;
        const auto found = handles.find(id);
        return found != handles.end() ? found->second : nullptr;
    };
    file.map = [](vmcg_client* client, vmcg_resource* base) {
        auto& resource = *static_cast<Resource*>(base);
        if (resource.backing.as<void>() == nullptr) {
            const int arena = static_cast<File*>(client)->device->arena_.fd();
            if (auto mapping = Mapping::of(arena, whole_pages(resource.size), resource.offset)) {
                resource.backing = std::move(*mapping);
            }
        }
        return resource.backing.as<void>();
    };
    return fd;
}

int DrmDevice::ioctl(off_t tag, unsigned long request, void* argument) {
    if (argument == nullptr) {
        return -EFAULT;
    }
    switch (number_of(request)) {
        case number_of(DRM_IOCTL_VERSION):
            return get_version(as<drm_version>(argument));
        case number_of(DRM_IOCTL_GET_CAP):
            return get_capability(as<drm_get_cap>(argument));
        case number_of(DRM_IOCTL_VIRTGPU_GETPARAM): {
            const auto& query = as<drm_virtgpu_getparam>(argument);
            return vmcg_render_param(query.param, reinterpret_cast<int*>(query.value));
        }
        case number_of(DRM_IOCTL_VIRTGPU_WAIT):
            return wait(tag, argument);
        default:
            polling.interrupt();
            const std::lock_guard lock(mutex_);
            const std::lock_guard queue_lock(end_);
            const auto file = files_.find(tag);
            return file != files_.end() ? serve(file->second, number_of(request), argument) : -ENODEV;
    }
}

bool DrmDevice::was_unused(off_t tag) {
    // A thread that held the lock at the fork has left it locked, and the tables in any state.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return lock && files_.contains(tag) && files_.at(tag).handles.empty();
}

int DrmDevice::wait(off_t tag, void* argument) {
    const auto& request = as<drm_virtgpu_3d_wait>(argument);
    vmcg_queue& queue = render_.queue;
    std::unique_lock lock(mutex_);
    const auto file = files_.find(tag);
    vmcg_resource* resource =
        file != files_.end() ? file->second.find(&file->second, request.handle) : nullptr;
    if (resource == nullptr) {
        return vmcg_queue_lost(&queue) ? -ENODEV : -ENOENT;
    }
    if (vmcg_queue_lost(&queue)) {
        vmcg_resource_lost(&file->second, resource);
        return -ENODEV;
    }
    const uint32_t fence = resource->fence;
    if (!vmcg_queue_pending(&queue, &queue.ring->retired, fence)) {
        return 0;
    }
    if ((request.flags & VIRTGPU_WAIT_NOWAIT) == 0) {
        lock.unlock();
        return end_.wait(queue.ring->retired, fence, std::nullopt);
    }
    // A mediator that is killed tells nobody, and a program that only polls would never find out.
    if (liveness_checks_.allow(monotonic_now()) && !alive()) {
        vmcg_queue_set_lost(&queue);
    }
    const auto deadline = polling.deadline(*resource);
    lock.unlock();
    const int error = deadline ? end_.wait(queue.ring->retired, fence, deadline) : -EBUSY;
    polling.answered();
    return error;
}

int DrmDevice::serve(File& file, unsigned number, void* argument) {
    switch (number) {
        case number_of(DRM_IOCTL_VIRTGPU_GET_CAPS):
            return get_caps(argument);
        case number_of(DRM_IOCTL_VIRTGPU_RESOURCE_CREATE):
            return create(file, argument);
        case number_of(DRM_IOCTL_VIRTGPU_EXECBUFFER):
            return execute(file, argument);
        case number_of(DRM_IOCTL_PRIME_FD_TO_HANDLE):
            return import_resource(file, argument);
        case number_of(DRM_IOCTL_VIRTGPU_MAP):
        case number_of(DRM_IOCTL_VIRTGPU_RESOURCE_INFO):
        case number_of(DRM_IOCTL_VIRTGPU_TRANSFER_FROM_HOST):
        case number_of(DRM_IOCTL_VIRTGPU_TRANSFER_TO_HOST):
        case number_of(DRM_IOCTL_PRIME_HANDLE_TO_FD):
        case number_of(DRM_IOCTL_GEM_CLOSE):
            return with_handle(file, number, argument);
        default:
            return -EINVAL;
    }
}

// Contexts and resources take their ids from one rotation.
uint32_t DrmDevice::free_id() {
    for (uint32_t tries = 0; tries < Connection::id_count; ++tries) {
        const uint32_t id = connection_->first_id() + ++last_id_ % Connection::id_count;
        if (!resources_.contains(id) &&
            std::ranges::none_of(files_, [id](const auto& file) { return file.second.context == id; })) {
            return id;
        }
    }
    return 0;
}

// Not at open(), because programs open the device just to ask what it is.
int DrmDevice::ensure_context(File& file) {
    if (file.context != 0) {
        return 0;
    }
    const uint32_t id = free_id();
    const int error = id != 0 ? vmcg_context_create(&render_, id) : -ENOMEM;
    file.context = error == 0 ? id : 0;
    return error;
}

int DrmDevice::get_caps(void* argument) {
    const auto& request = as<drm_virtgpu_get_caps>(argument);
    __u32 bytes = request.size;
    return vmcg_render_caps(&render_, request.cap_set_id, request.cap_set_ver,
                            reinterpret_cast<void*>(request.addr), &bytes);
}

int DrmDevice::create(File& file, void* argument) {
    auto& request = as<drm_virtgpu_resource_create>(argument);
    if (const int error = ensure_context(file); error != 0) {
        return error;
    }
    const uint32_t id = free_id();
    const auto offset = id != 0 && request.size <= VMCG_BACKING_MAX_BYTES
                            ? arena_.take(whole_pages(request.size))
                            : std::nullopt;
    if (!offset) {
        return -ENOMEM;
    }
    Resource& resource = resources_[id];
    resource.info = {id,
                     request.target,
                     request.format,
                     request.bind,
                     request.width,
                     request.height,
                     request.depth,
                     request.array_size,
                     request.last_level,
                     request.nr_samples,
                     request.flags};
    resource.size = request.size;
    if (const int error = vmcg_resource_create(&render_, file.context, &resource); error != 0) {
        resources_.erase(id);
        arena_.give_back(*offset);
        return error;
    }
    resource.offset = *offset;
    resource.holders = 1;
    file.handles[id] = &resource;
    request.bo_handle = request.res_handle = id;
    return 0;
}

int DrmDevice::execute(File& file, void* argument) {
    const auto& request = as<drm_virtgpu_execbuffer>(argument);
    if (request.flags != 0 || request.size % sizeof(uint32_t) != 0 ||
        request.size > VMCG_EXECBUFFER_MAX_BYTES || request.num_bo_handles > VMCG_EXECBUFFER_MAX_HANDLES) {
        return -EINVAL;
    }
    int error = ensure_context(file);
    if (error == 0) {
        error = vmcg_render_submit(&render_, &file, reinterpret_cast<const __u32*>(request.command),
                                   request.size / sizeof(uint32_t));
    }
    for (const uint32_t handle :
         std::span(reinterpret_cast<const uint32_t*>(request.bo_handles), request.num_bo_handles)) {
        if (vmcg_resource* resource = file.find(&file, handle)) {
            vmcg_resource_use(&render_, resource);
        }
    }
    return error;
}

int DrmDevice::with_handle(File& file, unsigned number, void* argument) {
    const bool map = number == number_of(DRM_IOCTL_VIRTGPU_MAP);
    // Every other one of these structs starts with the handle.
    const auto found = file.handles.find(map ? as<drm_virtgpu_map>(argument).handle : as<uint32_t>(argument));
    if (found == file.handles.end()) {
        return -ENOENT;
    }
    Resource& resource = *found->second;
    switch (number) {
        case number_of(DRM_IOCTL_VIRTGPU_MAP):
            as<drm_virtgpu_map>(argument).offset = resource.offset;
            return 0;
        case number_of(DRM_IOCTL_VIRTGPU_RESOURCE_INFO):
            as<drm_virtgpu_resource_info>(argument) = {resource.info.id, resource.info.id, resource.size};
            return 0;
        case number_of(DRM_IOCTL_PRIME_HANDLE_TO_FD):
            return export_resource(resource, argument);
        case number_of(DRM_IOCTL_GEM_CLOSE):
            file.handles.erase(found);
            release(resource, file.context);
            return 0;
        default:
            const auto& request = as<drm_virtgpu_3d_transfer_to_host>(argument);
            const auto& [x, y, z, width, height, depth] = request.box;
            const vmcg_box box{request.level, 0, 0, x, y, z, width, height, depth, request.offset};
            const bool readback = number == number_of(DRM_IOCTL_VIRTGPU_TRANSFER_FROM_HOST);
            const int error = vmcg_render_transfer(&render_, &file, &resource, &box, readback);
            if (readback && error == -ENODEV) {
                vmcg_resource_lost(&file, &resource);
            }
            return error;
    }
}

// The descriptor only names the resource, and only within this process.
int DrmDevice::export_resource(Resource& resource, void* argument) {
    auto& request = as<drm_prime_handle>(argument);
    collect_closed();
    auto memory = sealed_memory("vmcg-prime", resource.size);
    Fd fd = memory ? watched_description(memory->get(), 0, (request.flags & DRM_CLOEXEC) != 0) : Fd();
    struct stat status {};
    if (!fd || fstat(fd.get(), &status) != 0) {
        return -EMFILE;
    }
    ++resource.holders;
    exports_[status.st_ino] = {std::move(*memory), &resource};
    request.fd = fd.release();
    return 0;
}

int DrmDevice::import_resource(File& file, void* argument) {
    auto& request = as<drm_prime_handle>(argument);
    struct stat status {};
    const auto exported = fstat(request.fd, &status) == 0 ? exports_.find(status.st_ino) : exports_.end();
    if (exported == exports_.end()) {
        return -EINVAL;
    }
    if (const int error = ensure_context(file); error != 0) {
        return error;
    }
    Resource& resource = *exported->second.resource;
    request.handle = resource.info.id;
    if (!file.handles.emplace(request.handle, &resource).second) {
        return 0;
    }
    ++resource.holders;
    return vmcg_resource_attach(&render_, file.context, &resource);
}

// `context` is 0 if the holder is not a file's handle.
void DrmDevice::release(Resource& resource, uint32_t context) {
    if (--resource.holders == 0) {
        vmcg_resource_destroy(&render_, &resource);
        arena_.give_back(resource.offset);
        resources_.erase(uint32_t{resource.info.id});
    } else if (context != 0) {
        vmcg_resource_detach(&render_, context, &resource);
    }
}

void DrmDevice::collect_closed() {
    std::erase_if(exports_, [this](const auto& item) {
        const bool closed = is_closed(item.second.memory.get(), 0);
        if (closed) {
            release(*item.second.resource, 0);
        }
        return closed;
    });
    std::erase_if(files_, [this](const auto& item) {
        const File& file = item.second;
        const bool closed = is_closed(arena_.fd(), item.first);
        if (closed && file.context != 0) {
            vmcg_context_destroy(&render_, file.context);
            for (const auto& [handle, resource] : file.handles) {
                release(*resource, 0);
            }
        }
        return closed;
    });
}

}  // namespace vmcg::local
