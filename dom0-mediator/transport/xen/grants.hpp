// A frontend's grants, on libxengnttab.
#pragma once

#include <cstdint>

#include "common/fd.hpp"

namespace vmcg {

struct GrantedMemory {
    Fd fd;
    uint64_t offset = 0;
};

// Fails if this kernel cannot map grants.
Result<> check_grant_device();

// Reads the directory that starts at `directory_ref`, and returns a descriptor of its own on which one
// mmap of exactly `bytes`, at the offset, maps the pages that the directory lists.
//
// Nothing is mapped until then. A PV kernel unmaps the grants when that mapping goes, but a PVH kernel
// only when the descriptor's last copy has gone as well, so no copy may outlive the worker.
Result<GrantedMemory> open_granted_memory(uint32_t domid, uint32_t directory_ref, size_t bytes);

}  // namespace vmcg
