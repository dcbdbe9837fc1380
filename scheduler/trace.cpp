#include "scheduler/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <iterator>

namespace vmcg::sched {
namespace {

struct Syntax {
    std::string_view word;
    std::size_t fields;  // for each decision, in the case of "decide"
};

// In the order of Call.
constexpr std::array<Syntax, 10> kSyntax{{{"params", 4},
                                          {"add", 7},
                                          {"remove", 1},
                                          {"share", 4},
                                          {"transfer", 3},
                                          {"want", 1},
                                          {"yielded", 2},
                                          {"used", 2},
                                          {"settle", 0},
                                          {"decide", 3}}};

constexpr std::int64_t kLargestField = std::int64_t{1} << 62;

bool is_plain(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
}

std::optional<std::int64_t> parse_number(std::string_view text, int base = 10) {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
    if (error != std::errc{} || end != text.data() + text.size() || value < 0 || value > kLargestField) {
        return std::nullopt;
    }
    return value;
}

std::optional<std::string> parse_name(std::string_view text) {
    if (text.size() < 2 || !text.starts_with('"') || !text.ends_with('"')) {
        return std::nullopt;
    }
    text = text.substr(1, text.size() - 2);
    std::string name;
    while (!text.empty()) {
        if (is_plain(text[0])) {
            name += text[0];
            text.remove_prefix(1);
            continue;
        }
        const auto byte =
            text[0] == '%' && text.size() >= 3 ? parse_number(text.substr(1, 2), 16) : std::nullopt;
        if (!byte) {
            return std::nullopt;
        }
        name += static_cast<char>(*byte);
        text.remove_prefix(3);
    }
    return name;
}

std::string_view take_word(std::string_view& line) {
    const std::string_view word = line.substr(0, line.find(' '));
    line.remove_prefix(std::min(line.size(), word.size() + 1));
    return word;
}

}  // namespace

TraceRecord decide_record(Time now, std::span<const Decision> decisions) {
    TraceRecord record{Call::Decide, now};
    for (const Decision& decision : decisions) {
        record.fields.insert(record.fields.end(),
                             {decision.id, static_cast<std::int64_t>(decision.lease), decision.urgent});
    }
    return record;
}

std::string format_record(const TraceRecord& record) {
    std::string line =
        fmt::format("{} {}", kSyntax.at(static_cast<std::size_t>(record.call)).word, record.now.count());
    for (const std::int64_t field : record.fields) {
        fmt::format_to(std::back_inserter(line), " {}", field);
    }
    if (record.call == Call::Add) {
        line += " \"";
        for (const char c : record.name) {
            line += is_plain(c) ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
        }
        line += '"';
    }
    return line;
}

std::optional<TraceRecord> parse_record(std::string_view line) {
    const auto* syntax = std::ranges::find(kSyntax, take_word(line), &Syntax::word);
    const auto now = parse_number(take_word(line));
    if (syntax == kSyntax.end() || !now) {
        return std::nullopt;
    }
    TraceRecord record{static_cast<Call>(syntax - kSyntax.begin()), Time(*now)};
    const auto complete = [&] {
        return record.call != Call::Decide && record.fields.size() == syntax->fields;
    };
    while (!line.empty() && !complete()) {
        const auto field = parse_number(take_word(line));
        if (!field) {
            return std::nullopt;
        }
        record.fields.push_back(*field);
    }
    if (record.call == Call::Decide) {
        return record.fields.size() % syntax->fields == 0 ? std::optional(record) : std::nullopt;
    }
    if (record.call == Call::Add) {
        auto name = parse_name(line);
        if (!name) {
            return std::nullopt;
        }
        record.name = std::move(*name);
        line = {};
    }
    return complete() && line.empty() ? std::optional(record) : std::nullopt;
}

}  // namespace vmcg::sched
