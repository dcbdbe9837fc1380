// The operator's policy, kept by domain name in STATE_DIR/settings.json.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "common/fd.hpp"
#include "common/settings.hpp"
#include "scheduler/scheduler.hpp"

namespace vmcg {

struct Policy {
    struct Entry {
        Settings settings;
        // What the guest's xl.cfg said when they were stored. They last until that changes.
        Settings from_file;
    };
    // Applies whenever both domains are on one device.
    struct Transfer {
        int percent = 0;
        std::optional<int64_t> until_ms;  // since the Unix epoch
    };

    std::map<std::string, Entry> domains;
    std::map<std::pair<std::string, std::string>, Transfer> transfers;  // by giver and taker
    sched::Duration tslice = sched::Params{}.tslice;
    sched::Duration ratelimit = sched::Params{}.ratelimit;
};

class Store {
public:
    // Locks the folder. A damaged file is logged and kept under another name.
    static Result<Store> open(const std::filesystem::path& folder);

    const Policy& policy() const { return policy_; }
    // Replaces the file and policy() together, or neither.
    Result<> save(Policy policy);

private:
    std::filesystem::path file_;
    Fd folder_;
    Policy policy_;
};

}  // namespace vmcg
