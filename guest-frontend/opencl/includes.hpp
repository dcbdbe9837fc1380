// The host's compiler cannot see the guest's files, so the files that a program includes go with it.
#pragma once

#include <map>

#include "common/compute/messages.hpp"

namespace vmcg::opencl {

// Returns the code, headers and options of a Build. Each #include of a file that is among `named`, or that
// a compiler in the guest would find, becomes one of header_name(), and the -I options go. Conditions are
// not evaluated, so more files may go than are used. Other #include lines are left to the host.
compute::Build gather_includes(std::string_view source, std::string_view options,
                               const std::map<std::string, std::string>& named);

}  // namespace vmcg::opencl
