#include "common/settings.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "common/protocol/local.h"

namespace vmcg {
namespace {

constexpr size_t max_text_bytes = 255;

struct NumberKey {
    std::string_view name;
    std::optional<uint32_t> Settings::*field;
    uint32_t least;
    uint32_t most;
    std::string_view unit;
};

constexpr std::array number_keys{
    NumberKey{"weight", &Settings::weight, 1, 65535, ""},
    NumberKey{"cap", &Settings::cap, 0, 100, " (percent of the device, 0 for none)"},
    NumberKey{"reserve", &Settings::reserve, 0, 100, " (percent of the device)"},
    NumberKey{"memory", &Settings::memory, 0, 16U << 20, " (MiB, or with M, G or T)"},
    NumberKey{"screens", &Settings::screens, 0, 4, ""},
    NumberKey{"owner", &Settings::owner, 0, 0xfffffffe, " (a uid)"},
};

struct TextKey {
    std::string_view name;
    std::optional<std::string> Settings::*field;
};

constexpr std::array text_keys{TextKey{"device", &Settings::device}, TextKey{"backend", &Settings::backend}};

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view space = " \t\r\n";
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(space)));
    return text.substr(0, text.find_last_not_of(space) + 1);
}

std::string lowered(std::string_view text) {
    std::string lower(text);
    for (char& c : lower) {
        c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    }
    return lower;
}

// What a suffix multiplies a key's number by, or 0 if the key does not take it.
uint64_t scale_of(std::string_view key, const std::string& suffix) {
    if (suffix.empty() || (suffix == "%" && (key == "cap" || key == "reserve"))) {
        return 1;
    }
    const size_t power = std::string_view("mgt").find(suffix[0]);
    const std::string rest = suffix.substr(1);
    if (key == "memory" && power != std::string_view::npos && (rest.empty() || rest == "b" || rest == "ib")) {
        return uint64_t{1} << (10 * power);
    }
    return 0;
}

Result<uint32_t> parse_number(const NumberKey& key, std::string_view text) {
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    const uint64_t scale = scale_of(key.name, lowered(trimmed({end, text.end()})));
    const uint64_t value = number * scale;
    if (error != std::errc{} || scale == 0 || value < key.least || value > key.most) {
        return fail("bad {} \"{}\": give a whole number from {} to {}{}", key.name, printable(text),
                    key.least, key.most, key.unit);
    }
    return static_cast<uint32_t>(value);
}

Result<> parse_pair(std::string_view pair, Settings& settings) {
    const size_t equals = pair.find('=');
    if (equals == std::string_view::npos) {
        return fail("\"{}\" is not a setting: write KEY=VALUE, such as weight=512", printable(pair));
    }
    const std::string name = lowered(trimmed(pair.substr(0, equals)));
    const std::string_view value = trimmed(pair.substr(equals + 1));
    if (const auto* key = std::ranges::find(number_keys, name, &NumberKey::name); key != number_keys.end()) {
        const auto number = parse_number(*key, value);
        if (!number) {
            return number.error();
        }
        settings.*key->field = *number;
        return {};
    }
    if (const auto* key = std::ranges::find(text_keys, name, &TextKey::name); key != text_keys.end()) {
        if (value.empty() || value.size() > max_text_bytes || printable(value) != value) {
            return fail("bad {} \"{}\": give a name of 1 to {} bytes", name, printable(value),
                        max_text_bytes);
        }
        settings.*key->field = value;
        return {};
    }
    return fail(
        "unknown key \"{}\": the keys are weight, cap, reserve, memory, device, screens, backend and owner",
        printable(name));
}

// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t character_bytes(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) {
        return lead >= 0x20 && lead != 0x7f ? 1 : 0;
    }
    const size_t bytes = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || text.size() < bytes) {
        return 0;
    }
    uint32_t code = lead & (0x7fU >> bytes);
    for (const char c : text.substr(1, bytes - 1)) {
        if ((c & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (c & 0x3fU);
    }
    constexpr std::array<uint32_t, 3> least{0xa0, 0x800, 0x10000};
    const bool surrogate = code >= 0xd800 && code < 0xe000;
    return code >= least[bytes - 2] && code <= 0x10ffff && !surrogate ? bytes : 0;
}

}  // namespace

Result<Settings> parse_settings(std::span<const std::string> items) {
    Settings settings;
    for (std::string_view item : items) {
        while (!item.empty()) {
            const size_t comma = std::min(item.find(','), item.size());
            if (const std::string_view pair = trimmed(item.substr(0, comma)); !pair.empty()) {
                if (const auto parsed = parse_pair(pair, settings); !parsed) {
                    return parsed.error();
                }
            }
            item.remove_prefix(std::min(comma + 1, item.size()));
        }
    }
    return settings;
}

std::vector<std::string> format_settings(const Settings& settings) {
    std::vector<std::string> items;
    const auto add = [&](const auto& keys) {
        for (const auto& key : keys) {
            if (const auto& value = settings.*key.field) {
                items.push_back(fmt::format("{}={}", key.name, *value));
            }
        }
    };
    add(number_keys);
    add(text_keys);
    return items;
}

Settings overlay(Settings base, const Settings& top) {
    const auto replace = [&](const auto& keys) {
        for (const auto& key : keys) {
            if (top.*key.field) {
                base.*key.field = top.*key.field;
            }
        }
    };
    replace(number_keys);
    replace(text_keys);
    return base;
}

std::vector<std::string> ineffective_settings(const Settings& settings) {
    std::vector<std::string> notes;
    if (settings.memory.value_or(0) != 0) {
        notes.emplace_back("memory= has no effect yet: device memory is counted but not limited");
    }
    if (settings.screens.value_or(0) != 0) {
        notes.emplace_back("screens= has no effect yet: guests render off screen only");
    }
    if (settings.backend) {
        notes.emplace_back("backend= has no effect yet: the domain is served by this vmcgd");
    }
    return notes;
}

Result<> check_domain_name(std::string_view name) {
    if (name.empty() || name.size() > VMCG_NAME_MAX_BYTES || printable(name) != name) {
        return fail("bad domain name \"{}\": give 1 to {} bytes of printable UTF-8",
                    printable(name.substr(0, 300)), VMCG_NAME_MAX_BYTES);
    }
    if (name.find_first_not_of("0123456789") == std::string_view::npos) {
        return fail("bad domain name \"{}\": a number would be taken for a domid. Add a letter", name);
    }
    return {};
}

std::string printable(std::string_view text) {
    std::string safe;
    while (!text.empty()) {
        const size_t bytes = character_bytes(text);
        if (bytes == 0) {
            safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
        } else {
            safe += text.substr(0, bytes);
        }
        text.remove_prefix(std::max<size_t>(bytes, 1));
    }
    return safe;
}

}  // namespace vmcg
