#include "dom0-mediator/transport/xen/grants.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

extern "C" {
#include <xengnttab.h>
// After libxengnttab's header, which defines the types that it uses.
#include <xen/gntdev.h>
}

#include "common/protocol/xenbus.h"

namespace vmcg {
namespace {

using GrantDevice = std::unique_ptr<xengnttab_handle, decltype(&xengnttab_close)>;

Result<GrantDevice> open_device() {
    GrantDevice device(xengnttab_open(nullptr, 0), xengnttab_close);
    if (!device) {
        return fail("{}. Run `modprobe xen-gntdev`", fail_errno("cannot open /dev/xen/gntdev").message);
    }
    return device;
}

// The first few references belong to the console and to xenstore. This also catches a short directory.
Result<> check_not_reserved(uint32_t ref) {
    if (ref < GNTTAB_NR_RESERVED_ENTRIES) {
        return fail("grant reference {} is one that Xen reserves", ref);
    }
    return {};
}

Result<> copy_untrusted_page(xengnttab_handle* device, uint32_t domid, uint32_t ref, vmcg_directory& page) {
    if (auto usable = check_not_reserved(ref); !usable) {
        return usable;
    }
    xengnttab_grant_copy_segment_t segment{};
    segment.source.foreign = {.ref = ref, .offset = 0, .domid = static_cast<uint16_t>(domid)};
    segment.dest.virt = &page;
    segment.len = sizeof(page);
    segment.flags = GNTCOPY_source_gref;
    if (xengnttab_grant_copy(device, 1, &segment) != 0) {
        return fail_errno("cannot copy a granted page");
    }
    if (segment.status != GNTST_okay) {
        return fail("grant reference {} is not granted to the backend (Xen's status {})", ref,
                    segment.status);
    }
    return {};
}

// The count is ours, so a directory whose pages form a loop ends like any other.
Result<std::vector<ioctl_gntdev_grant_ref>> read_directory(xengnttab_handle* device, uint32_t domid,
                                                           uint32_t first_ref, size_t count) {
    std::vector<ioctl_gntdev_grant_ref> grants;
    vmcg_directory page{.next = first_ref};
    while (grants.size() < count) {
        if (const auto copied = copy_untrusted_page(device, domid, page.next, page); !copied) {
            return fail("cannot read the frontend's grant directory: {}", copied.error().message);
        }
        const size_t wanted = std::min<size_t>(count - grants.size(), VMCG_DIRECTORY_REFS);
        for (const uint32_t ref : std::span(page.refs).first(wanted)) {
            if (const auto usable = check_not_reserved(ref); !usable) {
                return fail("bad entry {} of {} in the frontend's grant directory: {}", grants.size(), count,
                            usable.error().message);
            }
            grants.push_back({.domid = domid, .ref = ref});
        }
    }
    return grants;
}

// libxengnttab would also mmap, and a mapping of grants cannot be passed to another process.
Result<uint64_t> prepare_mapping(int fd, std::span<const ioctl_gntdev_grant_ref> grants) {
    constexpr size_t header_bytes = offsetof(ioctl_gntdev_map_grant_ref, refs);
    ioctl_gntdev_map_grant_ref header{.count = static_cast<uint32_t>(grants.size())};
    std::vector<std::byte> request(header_bytes + grants.size_bytes());
    std::memcpy(request.data(), &header, header_bytes);
    std::memcpy(request.data() + header_bytes, grants.data(), grants.size_bytes());
    if (::ioctl(fd, IOCTL_GNTDEV_MAP_GRANT_REF, request.data()) != 0) {
        return fail_errno("the backend's kernel has no room to map the channel");
    }
    std::memcpy(&header, request.data(), header_bytes);
    return uint64_t{header.index};
}

}  // namespace

Result<> check_grant_device() {
    if (const auto device = open_device(); !device) {
        return device.error();
    }
    return {};
}

Result<GrantedMemory> open_granted_memory(uint32_t domid, uint32_t directory_ref, size_t bytes) {
    const auto device = open_device();
    if (!device) {
        return device.error();
    }
    const auto grants = read_directory(device->get(), domid, directory_ref, bytes / VMCG_PAGE_BYTES);
    if (!grants) {
        return grants.error();
    }
    Fd fd(::fcntl(xengnttab_fd(device->get()), F_DUPFD_CLOEXEC, 0));
    if (!fd) {
        return fail_errno("cannot keep /dev/xen/gntdev open");
    }
    const auto offset = prepare_mapping(fd.get(), *grants);
    if (!offset) {
        return offset.error();
    }
    return GrantedMemory{std::move(fd), *offset};
}

}  // namespace vmcg
