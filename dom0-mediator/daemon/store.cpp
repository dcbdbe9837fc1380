#include "dom0-mediator/daemon/store.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace vmcg {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using namespace std::chrono_literals;

constexpr int format_version = 1;
constexpr size_t max_entries = 65536;

json to_json(const Policy& policy) {
    json domains = json::object();
    for (const auto& [name, entry] : policy.domains) {
        domains[name] = {{"settings", format_settings(entry.settings)},
                         {"xl_cfg", format_settings(entry.from_file)}};
    }
    json transfers = json::array();
    for (const auto& [names, transfer] : policy.transfers) {
        transfers.push_back({{"from", names.first}, {"to", names.second}, {"percent", transfer.percent}});
        if (transfer.until_ms) {
            transfers.back()["until_ms"] = *transfer.until_ms;
        }
    }
    return {{"version", format_version},
            {"tslice_ms", policy.tslice / 1ms},
            {"ratelimit_us", policy.ratelimit / 1us},
            {"domains", domains},
            {"transfers", transfers}};
}

Settings settings_from(const json& items) {
    const auto settings = parse_settings(items.get<std::vector<std::string>>());
    if (!settings) {
        throw std::runtime_error(settings.error().message);
    }
    return *settings;
}

Policy policy_from(const json& document) {
    Policy policy;
    policy.tslice = std::chrono::milliseconds(document.at("tslice_ms").get<int>());
    policy.ratelimit = std::chrono::microseconds(document.at("ratelimit_us").get<int>());
    if (const auto refusal = sched::check({.tslice = policy.tslice, .ratelimit = policy.ratelimit})) {
        throw std::runtime_error(refusal->message);
    }
    for (const auto& [name, entry] : document.at("domains").get<json::object_t>()) {
        policy.domains[name] = {settings_from(entry.at("settings")), settings_from(entry.at("xl_cfg"))};
    }
    for (const json& item : document.at("transfers")) {
        auto& transfer = policy.transfers[{item.at("from"), item.at("to")}];
        transfer.percent = item.at("percent");
        if (transfer.percent < 1 || transfer.percent > 100) {
            throw std::runtime_error(fmt::format("a transfer of {}%", transfer.percent));
        }
        if (item.contains("until_ms")) {
            transfer.until_ms = item.at("until_ms").get<int64_t>();
        }
    }
    return policy;
}

Result<> keep_damaged(const fs::path& file, std::string_view cause) {
    for (int number = 1;; ++number) {
        const std::string kept = fmt::format("{}.damaged-{}", file.native(), number);
        if (fs::exists(kept)) {
            continue;
        }
        if (rename(file.c_str(), kept.c_str()) != 0) {
            return fail_errno(
                fmt::format("{} is damaged ({}), and cannot be moved aside", file.native(), cause));
        }
        spdlog::error("{} is damaged ({}). It is kept as {}, and no stored setting applies", file.native(),
                      cause, kept);
        return {};
    }
}

}  // namespace

Result<Store> Store::open(const fs::path& folder) {
    Store store;
    store.file_ = folder / "settings.json";
    std::error_code code;
    fs::create_directories(folder, code);
    store.folder_ = Fd(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!store.folder_) {
        return fail(
            "{}. Give another --state-dir",
            fail_errno("cannot use the folder " + folder.native(), code ? code.value() : errno).message);
    }
    if (flock(store.folder_.get(), LOCK_EX | LOCK_NB) != 0) {
        return fail("another vmcgd keeps its settings in {}. Stop it, or give another --state-dir",
                    folder.native());
    }
    std::ifstream input(store.file_);
    if (!input) {
        return errno == ENOENT ? Result(std::move(store)) : fail_errno("cannot read " + store.file_.native());
    }
    try {
        const json document = json::parse(input);
        if (const int version = document.at("version"); version > format_version) {
            return fail(
                "{} has format {}, from a newer vmcgd; this one reads format {}. Upgrade, or give "
                "another --state-dir",
                store.file_.native(), version, format_version);
        }
        store.policy_ = policy_from(document);
    } catch (const std::exception& error) {
        if (const auto kept = keep_damaged(store.file_, printable(error.what())); !kept) {
            return kept.error();
        }
    }
    return store;
}

Result<> Store::save(Policy policy) {
    if (policy.domains.size() + policy.transfers.size() > max_entries) {
        return fail("the store is at its limit of {} domains and transfers. Drop some with `vmcg forget`",
                    max_entries);
    }
    const std::string text = to_json(policy).dump(2) + "\n";
    const std::string draft = file_.native() + ".new";
    const Fd output(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0644));
    errno = output ? ENOSPC : errno;  // A short write sets none.
    if (!output || write(output.get(), text.data(), text.size()) != std::ssize(text) ||
        fsync(output.get()) != 0 || rename(draft.c_str(), file_.c_str()) != 0) {
        const Error error = fail_errno("nothing was changed: cannot write " + file_.native());
        unlink(draft.c_str());
        return error;
    }
    fsync(folder_.get());
    policy_ = std::move(policy);
    return {};
}

}  // namespace vmcg
