#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "common/fd.hpp"

namespace vmcg {

// A worker's own folder, in which OpenCL drivers keep the kernels that they compile. Those are native code,
// so no two workers share one.
class ScratchFolder {
public:
    ScratchFolder() {
        // Root's own TMPDIR may be closed to the uid that its worker takes.
        std::error_code error;
        const std::filesystem::path own = std::filesystem::temp_directory_path(error);
        path_ = (geteuid() == 0 || error ? "/tmp" : own) / "vmcg-worker-XXXXXX";
        if (mkdtemp(path_.data()) == nullptr) {
            path_.clear();
        }
        // To the host it looks empty and old, and systemd's cleaner spares only a locked folder.
        lock_ = Fd(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        flock(lock_.get(), LOCK_EX | LOCK_NB);
    }
    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;
    ~ScratchFolder() {
        if (std::error_code ignored; !path_.empty()) {
            std::filesystem::remove_all(path_, ignored);
        }
    }

    // Empty if it could not be made.
    const std::string& path() const { return path_; }

private:
    std::string path_;
    Fd lock_;
};

}  // namespace vmcg
