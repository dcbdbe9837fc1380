// A domain's settings, as `vmcg attach`, `vmcg run` and the vmcg line of an xl.cfg give them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.hpp"

namespace vmcg {

// Only the keys that were given.
struct Settings {
    std::optional<uint32_t> weight;
    std::optional<uint32_t> cap;
    std::optional<uint32_t> reserve;
    std::optional<uint32_t> memory;  // MiB
    std::optional<uint32_t> screens;
    std::optional<uint32_t> owner;  // a uid
    std::optional<std::string> device;
    std::optional<std::string> backend;

    bool operator==(const Settings&) const = default;
};

// Each item is KEY=VALUE, or several of those with commas between. A later value wins.
Result<Settings> parse_settings(std::span<const std::string> items);

// The items that parse_settings() reads back as `settings`.
std::vector<std::string> format_settings(const Settings& settings);

// `base` with the keys that `top` has replaced.
Settings overlay(Settings base, const Settings& top);

// A sentence for each key that is accepted and kept, but that this version does not act on.
std::vector<std::string> ineffective_settings(const Settings& settings);

// Refuses a name that is empty, too long, not UTF-8, a number or has control characters.
Result<> check_domain_name(std::string_view name);

// `text` with control characters and bytes that are not UTF-8 escaped, for logs and terminals.
std::string printable(std::string_view text);

}  // namespace vmcg
