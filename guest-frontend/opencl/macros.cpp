#include "guest-frontend/opencl/macros.hpp"

#include <algorithm>
#include <utility>

namespace vmcg::opencl {
namespace {

// These end a macro that names itself.
constexpr int max_expansions = 200;
constexpr size_t max_expansion_bytes = 4096;

struct Unknowable {};

// Takes a name, a string or one character from the front.
std::string_view take_token(std::string_view& text) {
    const size_t closing = text.starts_with('"') ? text.find('"', 1) : std::string_view::npos;
    const std::string_view token = text.substr(
        0, closing != std::string_view::npos ? closing + 1 : std::max<size_t>(leading_name(text).size(), 1));
    text.remove_prefix(token.size());
    return token;
}

// Takes "(a, b)" from the front.
std::vector<std::string> take_list(std::string_view& text) {
    std::vector<std::string> items(1);
    text.remove_prefix(1);
    for (int depth = 1; !text.empty();) {
        const std::string_view token = take_token(text);
        depth += token == "(" ? 1 : token == ")" ? -1 : 0;
        if (depth == 0) {
            break;
        }
        if (depth == 1 && token == ",") {
            items.emplace_back();
        } else {
            items.back() += token;
        }
    }
    for (std::string& item : items) {
        item = std::string(trimmed(item));
    }
    return items;
}

std::string_view without_comment(std::string_view text) {
    std::string_view rest = text;
    while (!rest.empty() && !rest.starts_with("//") && !rest.starts_with("/*")) {
        take_token(rest);
    }
    return trimmed(text.substr(0, text.size() - rest.size()));
}

}  // namespace

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view space = " \t\r";
    text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
    return text.substr(0, text.find_last_not_of(space) + 1);
}

std::string_view leading_name(std::string_view text) {
    const auto* end =
        std::ranges::find_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
    return {text.begin(), end};
}

void Macros::define(std::string_view definition) {
    const std::string name(leading_name(definition));
    definition.remove_prefix(name.size());
    Macro macro;
    if (definition.starts_with('(')) {
        macro.parameters = take_list(definition);
    }
    macro.body = without_comment(definition);
    Macro& known = macros_.try_emplace(name, macro).first->second;
    known.ambiguous = known != macro || macro.body.ends_with('\\');
}

std::string Macros::expand(std::string_view text) const try {
    int budget = max_expansions;
    const std::string_view code = without_comment(text);
    return std::string(trimmed(expand(code, budget))) + std::string(trimmed(text).substr(code.size()));
} catch (const Unknowable&) {
    return {};
}

std::string Macros::expand(std::string_view text, int& budget) const {
    if (--budget < 0 || text.size() > max_expansion_bytes) {
        throw Unknowable{};
    }
    std::string result;
    while (!text.empty()) {
        const std::string_view token = take_token(text);
        const auto found = macros_.find(token);
        if (found == macros_.end() || (found->second.parameters && !trimmed(text).starts_with('('))) {
            result += token;
            continue;
        }
        const Macro& macro = found->second;
        if (macro.ambiguous) {
            throw Unknowable{};
        }
        text = macro.parameters ? trimmed(text) : text;
        result += expand(macro.parameters ? substitute(macro, take_list(text), budget) : macro.body, budget);
    }
    return result;
}

std::string Macros::substitute(const Macro& macro, const std::vector<std::string>& arguments,
                               int& budget) const {
    const std::vector<std::string> parameters = macro.parameters.value_or(std::vector<std::string>());
    const auto argument_for = [&](std::string_view token) {
        const size_t index = std::ranges::find(parameters, token) - parameters.begin();
        return index < std::min(parameters.size(), arguments.size()) ? &arguments[index] : nullptr;
    };
    std::string result;
    bool pasted = false;
    for (std::string_view body = macro.body; !body.empty();) {
        if (trimmed(body).starts_with("##")) {
            body = trimmed(trimmed(body).substr(2));
            pasted = true;
            continue;
        }
        const bool quoted = body.starts_with('#');
        body = quoted ? trimmed(body.substr(1)) : body;
        const std::string_view token = take_token(body);
        const std::string* argument = argument_for(token);
        const bool literal = std::exchange(pasted, false) || trimmed(body).starts_with("##");
        result += argument == nullptr ? std::string(token)
                  : quoted            ? '"' + *argument + '"'
                  : literal           ? *argument
                                      : expand(*argument, budget);
    }
    return result;
}

}  // namespace vmcg::opencl
