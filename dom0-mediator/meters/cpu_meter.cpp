#include <fcntl.h>
#include <mntent.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "dom0-mediator/meters/meter.hpp"

namespace vmcg {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view cgroup_prefix = "vmcg-worker-";

std::optional<fs::path> own_cgroup() {
    std::optional<fs::path> mount;
    const std::unique_ptr<FILE, int (*)(FILE*)> mounts(setmntent("/proc/self/mounts", "re"), endmntent);
    while (const mntent* entry = mounts && !mount ? getmntent(mounts.get()) : nullptr) {
        if (entry->mnt_type == std::string_view("cgroup2")) {
            mount = entry->mnt_dir;
        }
    }
    std::ifstream groups("/proc/self/cgroup");
    for (std::string line; mount && std::getline(groups, line);) {
        if (line.starts_with("0::/")) {
            return *mount / line.substr(4);
        }
    }
    return std::nullopt;
}

Fd lock_folder(const fs::path& folder) {
    Fd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return fd && flock(fd.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(fd) : Fd();
}

// Our own cgroup, if we can make others in it. The first call clears away what killed mediators left.
const std::optional<fs::path>& parent_cgroup() {
    static const auto parent = []() -> std::optional<fs::path> {
        auto folder = own_cgroup();
        if (!folder || access(folder->c_str(), W_OK) != 0 ||
            access((*folder / "cgroup.procs").c_str(), W_OK) != 0) {
            return std::nullopt;
        }
        std::error_code ignored;
        for (const auto& entry : fs::directory_iterator(*folder, ignored)) {
            if (entry.path().filename().native().starts_with(cgroup_prefix) && lock_folder(entry.path())) {
                rmdir(entry.path().c_str());
            }
        }
        return folder;
    }();
    return parent;
}

class CgroupMeter final : public Meter {
public:
    explicit CgroupMeter(fs::path folder)
        : folder_(std::move(folder)),
          lock_(lock_folder(folder_)),
          procs_(openat(lock_.get(), "cgroup.procs", O_WRONLY | O_CLOEXEC)),
          stat_(openat(lock_.get(), "cpu.stat", O_RDONLY | O_CLOEXEC)) {}
    ~CgroupMeter() override { rmdir(folder_.c_str()); }

    int cgroup_procs() const override { return procs_.get(); }

    std::optional<Nanos> read(bool /*thorough*/) override {
        constexpr std::string_view key = "usage_usec ";
        std::array<char, 64> text{};
        if (pread(stat_.get(), text.data(), text.size() - 1, 0) <= 0 ||
            !std::string_view(text.data()).starts_with(key)) {
            return std::nullopt;
        }
        return Nanos(std::chrono::microseconds(std::atoll(&text[key.size()]))) / cpu_meter_cores();
    }

private:
    fs::path folder_;
    Fd lock_;  // tells another mediator that this one is in use
    Fd procs_;
    Fd stat_;
};

// A child's time counts once the worker has waited for it.
class ClockMeter final : public Meter {
public:
    void started(pid_t worker) override {
        stat_path_ = fmt::format("/proc/{}/stat", worker);
        has_clock_ = clock_getcpuclockid(worker, &clock_) == 0;
    }

    std::optional<Nanos> read(bool thorough) override {
        if (timespec own{}; has_clock_ && clock_gettime(clock_, &own) == 0) {
            own_ = std::chrono::seconds(own.tv_sec) + Nanos(own.tv_nsec);
        }
        if (thorough) {
            read_children();
        }
        return (own_ + children_) / cpu_meter_cores();
    }

private:
    void read_children() {
        std::string line;
        std::getline(std::ifstream(stat_path_), line, '\0');
        // Field 2 is the name, which the worker chooses. Fields 16 and 17 are cutime and cstime.
        std::istringstream fields(line.substr(line.rfind(')') + 1));
        std::string skipped;
        for (int field = 3; field < 16; ++field) {
            fields >> skipped;
        }
        if (int64_t user = 0, system = 0; fields >> user >> system) {
            children_ = (user + system) * (Nanos(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK));
        }
    }

    std::string stat_path_;
    clockid_t clock_{};
    bool has_clock_ = false;
    Nanos own_{0};
    Nanos children_{0};
};

}  // namespace

std::unique_ptr<Meter> cpu_meter() {
    if (const auto& parent = parent_cgroup()) {
        if (std::string folder = *parent / fmt::format("{}XXXXXX", cgroup_prefix);
            mkdtemp(folder.data()) != nullptr) {
            // The drivers read their own cgroup's limits, under the worker's uid.
            chmod(folder.c_str(), 0755);
            if (auto meter = std::make_unique<CgroupMeter>(folder);
                meter->cgroup_procs() >= 0 && meter->read(false)) {
                return meter;
            }
        }
    }
    return std::make_unique<ClockMeter>();
}

bool cpu_meter_has_cgroups() {
    return cpu_meter()->cgroup_procs() >= 0;
}

int cpu_meter_cores() {
    static const int cores = [] {
        cpu_set_t set;
        int64_t usable =
            sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN);
        int64_t quota = 0;
        int64_t period = 0;
        if (const auto folder = own_cgroup();
            folder && std::ifstream(*folder / "cpu.max") >> quota >> period && period > 0) {
            usable = std::min(usable, (quota + period - 1) / period);
        }
        constexpr int64_t most_rasterisers = 32;  // that llvmpipe starts
        return static_cast<int>(std::clamp<int64_t>(usable, 1, most_rasterisers));
    }();
    return cores;
}

}  // namespace vmcg
