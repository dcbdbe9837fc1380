#include "dom0-mediator/transport/xen/xl_config.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <memory>

extern "C" {
#include <libxlutil.h>
}

namespace vmcg {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_file_bytes = 1U << 20;

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

Error in_file(const fs::path& file, std::string_view cause) {
    return fail("{}: {}", printable(file.string()), cause);
}

std::string replace_all(std::string_view text, std::string_view part, char with) {
    std::string result;
    for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part)) {
        result.append(text.substr(0, at)).push_back(with);
        text.remove_prefix(at + part.size());
    }
    return result.append(text);
}

// With no byte order mark and with Unix line ends, as libxlutil needs it.
Result<std::string> read_text(const fs::path& file) {
    const File stream(std::fopen(file.c_str(), "re"), std::fclose);
    std::string text;
    std::array<char, 4096> piece{};
    while (stream && text.size() <= max_file_bytes) {
        const size_t bytes = std::fread(piece.data(), 1, piece.size(), stream.get());
        if (bytes == 0) {
            break;
        }
        text.append(piece.data(), bytes);
    }
    if (!stream || std::ferror(stream.get()) != 0) {
        return in_file(file, fail_errno("cannot read it").message);
    }
    if (text.size() > max_file_bytes || text.find('\0') != std::string::npos) {
        return in_file(file, "this is not an xl.cfg file, which is at most 1 MiB of UTF-8 text");
    }
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    if (text.starts_with(byte_order_mark)) {
        text.erase(0, byte_order_mark.size());
    }
    return replace_all(replace_all(text, "\r\n", '\n'), "\r", '\n') + '\n';
}

Result<std::optional<Settings>> read_vmcg_line(const XLU_Config& config) {
    constexpr int quietly = 1;
    std::vector<std::string> items;
    const char* text = nullptr;
    XLU_ConfigList* list = nullptr;
    int count = 0;
    if (xlu_cfg_get_string(&config, "vmcg", &text, quietly) == 0) {
        items.emplace_back(text);
    } else if (xlu_cfg_get_list(&config, "vmcg", &list, &count, quietly) != 0) {
        return std::optional<Settings>();
    }
    for (int i = 0; i < count; ++i) {
        const char* item = xlu_cfg_get_listitem(list, i);
        if (item == nullptr) {
            return fail("a list inside the list: write vmcg = [ 'weight=512,cap=50' ]");
        }
        items.emplace_back(item);
    }
    const auto settings = parse_settings(items);
    if (!settings) {
        return settings.error();
    }
    return std::optional(*settings);
}

// A file with a bad vmcg line still says whose it is.
struct Parsed {
    std::string name;
    Result<std::optional<Settings>> settings;
};

// The first line of libxlutil's report is ":LINE: CAUSE", since it is given no file name.
Error syntax_error(const fs::path& file, std::string_view report) {
    std::string_view cause = report.substr(0, report.find('\n'));
    cause.remove_prefix(cause.starts_with(':') ? 1 : 0);
    int line = 0;
    cause.remove_prefix(std::from_chars(cause.begin(), cause.end(), line).ptr - cause.begin());
    // It blames the line before for an error at a line's end.
    line += cause.starts_with(": config parsing error near <newline>") ? 1 : 0;
    return fail("{}:{}{}", printable(file.string()), line, printable(cause));
}

Result<Parsed> parse_exactly(const fs::path& file, const std::string& text) {
    std::array<char, 1024> report{};
    const File report_stream(::fmemopen(report.data(), report.size() - 1, "w"), std::fclose);
    const std::unique_ptr<XLU_Config, decltype(&xlu_cfg_destroy)> config(
        report_stream ? xlu_cfg_init(report_stream.get(), "") : nullptr, xlu_cfg_destroy);
    if (!config) {
        return in_file(file, "there is no memory to parse it");
    }
    if (xlu_cfg_readdata(config.get(), text.data(), static_cast<int>(text.size())) != 0) {
        std::fflush(report_stream.get());
        return syntax_error(file, report.data());
    }
    const char* name = nullptr;
    if (xlu_cfg_get_string(config.get(), "name", &name, 1) != 0) {
        return in_file(file, "it gives the guest no name. Add a line such as name = 'desk'");
    }
    const auto settings = read_vmcg_line(*config);
    if (!settings) {
        return Parsed{name, in_file(file, "vmcg: " + settings.error().message)};
    }
    return Parsed{name, settings};
}

// Text pasted from a web page has no-break spaces. In a file that parses, they are part of a string.
Result<Parsed> parse(const fs::path& file, const std::string& text) {
    auto parsed = parse_exactly(file, text);
    return parsed ? parsed : parse_exactly(file, replace_all(text, "\xc2\xa0", ' '));
}

bool is_backup(const fs::path& file) {
    constexpr std::array extensions{".bak", ".backup", ".old",     ".orig",   ".rej",    ".save",
                                    ".swp", ".tmp",    ".example", ".rpmnew", ".rpmsave"};
    const std::string name = file.filename();
    const std::string extension = file.extension();
    return name.starts_with('.') || name.starts_with('#') || name.ends_with('~') ||
           extension.starts_with(".dpkg-") || std::ranges::find(extensions, extension) != extensions.end();
}

std::vector<fs::path> candidates(std::span<const fs::path> folders, const std::string& name) {
    const auto is_namesake = [&](const fs::path& file) { return file.filename() == name + ".cfg"; };
    std::vector<fs::path> files;
    for (const fs::path& folder : folders) {
        const auto earlier = std::ssize(files);
        std::error_code error;
        for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
            if (entry->is_regular_file(error) && (is_namesake(*entry) || !is_backup(*entry))) {
                files.push_back(*entry);
            }
        }
        std::sort(files.begin() + earlier, files.end());
    }
    std::stable_partition(files.begin(), files.end(), is_namesake);
    return files;
}

// For a file that does not parse, and so cannot say.
bool seems_to_give_vmcg(const std::string& text, const std::string& name) {
    const auto has = [&](const std::string& part) { return text.find(part) != std::string::npos; };
    return has("vmcg") && (has("'" + name + "'") || has('"' + name + '"'));
}

}  // namespace

Result<XlConfig> read_xl_config(const fs::path& file) {
    const auto text = read_text(file);
    if (!text) {
        return text.error();
    }
    const auto parsed = parse(file, *text);
    if (!parsed) {
        return parsed.error();
    }
    if (!parsed->settings) {
        return parsed->settings.error();
    }
    return XlConfig{parsed->name, *parsed->settings};
}

Result<std::optional<Settings>> find_xl_settings(std::span<const fs::path> folders, const std::string& name) {
    Result<std::optional<Settings>> otherwise;
    for (const fs::path& file : candidates(folders, name)) {
        const auto text = read_text(file);
        if (!text) {
            continue;
        }
        const auto parsed = parse(file, *text);
        if (parsed && parsed->name == name) {
            return parsed->settings;
        }
        if (!parsed && otherwise && seems_to_give_vmcg(*text, name)) {
            otherwise = parsed.error();
        }
    }
    return otherwise;
}

}  // namespace vmcg
