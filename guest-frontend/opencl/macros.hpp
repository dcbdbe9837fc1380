// Just enough of a preprocessor to tell which file `#include MACRO` names.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace vmcg::opencl {

std::string_view trimmed(std::string_view text);
// The letters, digits and underscores at the start.
std::string_view leading_name(std::string_view text);

class Macros {
public:
    // What follows #define. Conditions are not known, so a name that gets two meanings has none.
    void define(std::string_view definition);
    // Empty if it cannot be told.
    std::string expand(std::string_view text) const;

private:
    struct Macro {
        std::optional<std::vector<std::string>> parameters;
        std::string body;
        bool ambiguous = false;
        bool operator==(const Macro&) const = default;
    };

    std::string expand(std::string_view text, int& budget) const;
    std::string substitute(const Macro& macro, const std::vector<std::string>& arguments, int& budget) const;

    std::map<std::string, Macro, std::less<>> macros_;
};

}  // namespace vmcg::opencl
