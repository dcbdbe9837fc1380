// Errors as values, for everything that a guest or an operator can cause.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <variant>

namespace vmcg {

// A sentence for a person: the thing, the cause and, where there is one, the remedy.
struct Error {
    std::string message;
};

template <typename... Args>
Error fail(fmt::format_string<Args...> format, Args&&... args) {
    return {fmt::format(format, std::forward<Args>(args)...)};
}

// `what`, followed by the text of errno.
inline Error fail_errno(std::string_view what, int code = errno) {
    return fail("{}: {}", what, std::generic_category().message(code));
}

template <typename T = std::monostate>
class [[nodiscard]] Result {
public:
    Result() = default;
    Result(T value) : state_(std::move(value)) {}
    Result(Error error) : state_(std::move(error)) {}

    explicit operator bool() const { return state_.index() == 0; }
    T& operator*() { return std::get<0>(state_); }
    const T& operator*() const { return std::get<0>(state_); }
    T* operator->() { return &**this; }
    const T* operator->() const { return &**this; }
    const Error& error() const { return std::get<1>(state_); }

private:
    std::variant<T, Error> state_;
};

// For where every error ends the same way: a program's start, or one request of the operator's.
[[noreturn]] inline void raise(const Error& error) {
    throw std::runtime_error(error.message);
}

template <typename T>
T must(Result<T> result) {
    if (!result) {
        raise(result.error());
    }
    return std::move(*result);
}

}  // namespace vmcg
