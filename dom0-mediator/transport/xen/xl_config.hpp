// The name and the vmcg line of a guest's xl.cfg, read by xl's own parser.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "common/settings.hpp"

namespace vmcg {

struct XlConfig {
    std::string name;
    // Nothing without a vmcg line. The list holds settings, so an empty one gives the defaults.
    std::optional<Settings> settings;
};

// A file of at most 1 MiB. Errors name it.
Result<XlConfig> read_xl_config(const std::filesystem::path& file);

// The vmcg settings of the guest called `name`, from the files directly in `folders`. Where several give
// that name, NAME.cfg wins, and then the first by folder and file name. Hidden files, back-ups and other
// guests' files are passed over, whatever is wrong with them.
Result<std::optional<Settings>> find_xl_settings(std::span<const std::filesystem::path> folders,
                                                 const std::string& name);

}  // namespace vmcg
