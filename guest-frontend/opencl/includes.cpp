#include "guest-frontend/opencl/includes.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "common/compute/rules.hpp"
#include "guest-frontend/opencl/macros.hpp"

namespace vmcg::opencl {
namespace {

namespace fs = std::filesystem;
using namespace compute;

// Clang's own limit.
constexpr int max_depth = 200;

// Splits at white space outside double quotes, which stay.
std::vector<std::string> words_of(std::string_view options) {
    std::vector<std::string> words(1);
    bool quoted = false;
    for (const char c : options) {
        quoted = quoted != (c == '"');
        if (quoted || std::isspace(static_cast<unsigned char>(c)) == 0) {
            words.back() += c;
        } else if (!words.back().empty()) {
            words.emplace_back();
        }
    }
    std::erase(words, "");
    return words;
}

class Gatherer {
public:
    Gatherer(std::string_view options, const std::map<std::string, std::string>& named) : named_(named) {
        const std::vector<std::string> words = words_of(options);
        for (auto word = words.begin(); word != words.end(); ++word) {
            const std::string flag = word->substr(0, 2);
            const bool apart = (*word == "-I" || *word == "-D") && word + 1 != words.end();
            std::string operand = apart ? *++word : word->substr(flag.size());
            if (flag == "-I" && !operand.empty()) {
                std::erase(operand, '"');
                folders_.emplace_back(operand);
                continue;
            }
            build_.options.append(flag).append(apart ? " " : "").append(operand).append(" ");
            if (const size_t equals = operand.find('='); flag == "-D" && equals != std::string::npos) {
                macros_.define(operand.replace(equals, 1, " "));
            }
        }
        folders_.emplace_back(".");
    }

    Build finish(std::string_view source) {
        build_.code = rewrite(source, {}, 0);
        return std::move(build_);
    }

private:
    std::string rewrite(std::string_view text, const fs::path& own_name, int depth) {
        std::string result;
        while (!text.empty()) {
            const std::string_view line = text.substr(0, text.find('\n'));
            result += rewrite_line(line, own_name, depth).value_or(std::string(line));
            result += line.size() < text.size() ? "\n" : "";
            text.remove_prefix(std::min(line.size() + 1, text.size()));
        }
        return result;
    }

    std::optional<std::string> rewrite_line(std::string_view line, const fs::path& own_name, int depth) {
        line = trimmed(line);
        if (!line.starts_with('#')) {
            return std::nullopt;
        }
        line = trimmed(line.substr(1));
        const std::string_view directive = leading_name(line);
        line = trimmed(line.substr(directive.size()));
        if (directive == "define") {
            macros_.define(line);
        }
        if (directive != "include" || depth == max_depth) {
            return std::nullopt;
        }
        const std::string operand = leading_name(line).empty() ? std::string(line) : macros_.expand(line);
        const size_t end = operand.starts_with('<')   ? operand.find('>')
                           : operand.starts_with('"') ? operand.find('"', 1)
                                                      : std::string::npos;
        const auto index =
            end != std::string::npos ? find(operand.substr(1, end - 1), own_name, depth) : std::nullopt;
        if (!index) {
            return std::nullopt;
        }
        return "#include \"" + header_name(*index) + "\"" + operand.substr(end + 1);
    }

    std::optional<size_t> find(const fs::path& wanted, const fs::path& own_name, int depth) {
        const fs::path beside = (own_name.parent_path() / wanted).lexically_normal();
        for (const fs::path& name : {beside, wanted}) {
            if (const auto header = named_.find(name); header != named_.end()) {
                return add(name, header->second, depth);
            }
        }
        std::vector<fs::path> places(own_name.is_absolute() ? 1 : 0, beside);
        for (const fs::path& folder : folders_) {
            places.push_back(folder / wanted);
        }
        for (const fs::path& place : places) {
            if (std::error_code error; fs::is_regular_file(place, error)) {
                require(fs::file_size(place) <= max_message_bytes, CL_OUT_OF_RESOURCES);
                const fs::path name = fs::canonical(place.parent_path()) / place.filename();
                std::ostringstream text;
                if (!indices_.contains(name)) {
                    text << std::ifstream(name).rdbuf();
                }
                return add(name, text.str(), depth);
            }
        }
        return std::nullopt;
    }

    size_t add(const fs::path& name, std::string_view text, int depth) {
        const auto [entry, is_new] = indices_.try_emplace(name, build_.headers.size());
        if (is_new) {
            constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
            text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
            require(build_.headers.size() < max_vector_elements, CL_OUT_OF_RESOURCES);
            build_.headers.emplace_back();
            std::ostringstream header;
            header << "#line 1 " << name << "\n" << rewrite(text, name, depth + 1);  // for the build log
            build_.headers[entry->second] = header.str();
        }
        return entry->second;
    }

    const std::map<std::string, std::string>& named_;
    std::vector<fs::path> folders_;
    Macros macros_;
    std::map<fs::path, size_t> indices_;
    Build build_{};
};

}  // namespace

Build gather_includes(std::string_view source, std::string_view options,
                      const std::map<std::string, std::string>& named) {
    return Gatherer(options, named).finish(source);
}

}  // namespace vmcg::opencl
