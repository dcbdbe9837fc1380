#pragma once

#include <filesystem>

namespace vmcg {

// A file of the installation or build tree that this program is in, such as "sbin/vmcgd".
inline std::filesystem::path installed(const std::filesystem::path& relative) {
    static const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
    return prefix / relative;
}

}  // namespace vmcg
