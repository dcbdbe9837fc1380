#pragma once

#include <map>
#include <optional>

#include "common/fd.hpp"

namespace vmcg::local {

// One sparse memfd, in which every resource's backing has a place. It is as large as RLIMIT_FSIZE allows.
class Arena {
public:
    static Result<Arena> create();

    int fd() const { return memory_.get(); }
    // Returns the offset of `bytes` of zeroes, which are whole pages. If it is full, tells the user once.
    std::optional<off_t> take(off_t bytes);
    void give_back(off_t offset);

private:
    Arena(Fd memory, off_t bytes) : memory_(std::move(memory)), bytes_(bytes) {}
    std::optional<off_t> find_room(off_t from, off_t bytes) const;

    Fd memory_;
    off_t bytes_;
    std::map<off_t, off_t> taken_;  // each place's start and end
    off_t next_ = 0;
    bool complained_ = false;
};

}  // namespace vmcg::local
