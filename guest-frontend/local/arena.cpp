#include "guest-frontend/local/arena.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdio>

namespace vmcg::local {
namespace {

// No program gets through this, so without a limit no place is used twice.
constexpr rlim_t most_bytes = rlim_t{1} << 62;
// Mesa needs a few MiB for itself, and does not survive being refused them.
constexpr rlim_t least_bytes = 8U << 20;

}  // namespace

Result<Arena> Arena::create() {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    if (limit.rlim_cur < least_bytes) {
        return fail(
            "its buffers count as a file, and its limit on a file's size is below {} MiB. Raise `ulimit -f`",
            least_bytes >> 20);
    }
    const rlim_t bytes = std::min(limit.rlim_cur, most_bytes);
    auto memory = sealed_memory("vmcg-drm", bytes);
    if (!memory) {
        return memory.error();
    }
    return Arena(std::move(*memory), static_cast<off_t>(bytes));
}

std::optional<off_t> Arena::find_room(off_t from, off_t bytes) const {
    for (auto place = taken_.lower_bound(from); place != taken_.end() && place->first - from < bytes;
         ++place) {
        from = place->second;
    }
    return bytes <= bytes_ - from ? std::optional(from) : std::nullopt;
}

std::optional<off_t> Arena::take(off_t bytes) {
    // In rotation, so that a mapping which outlives its resource shows no other's for as long as can be.
    auto offset = find_room(next_, bytes);
    offset = offset ? offset : find_room(0, bytes);
    if (offset) {
        next_ = taken_[*offset] = *offset + bytes;
    } else if (!std::exchange(complained_, true)) {
        std::fprintf(stderr,
                     "vmcg: %s has no room for more buffers, which count as one file. Raise `ulimit -f`\n",
                     program_invocation_short_name);
    }
    return offset;
}

void Arena::give_back(off_t offset) {
    const off_t end = taken_.extract(offset).mapped();
    fallocate(fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, end - offset);
}

}  // namespace vmcg::local
