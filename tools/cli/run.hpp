#pragma once

#include <optional>
#include <string>
#include <vector>

namespace vmcg {

struct RunRequest {
    std::string socket;  // empty for the running mediator's, or else a private one
    std::optional<std::string> name;
    std::vector<std::string> settings;
    std::vector<std::string> program;
};

// `vmcg run`. Returns the program's status as a shell gives it, and throws if it cannot get a domain.
int run_program(RunRequest request);

}  // namespace vmcg
