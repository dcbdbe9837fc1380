// Encodes and decodes any message from the list of its fields.
//
//   integer, enum    its bytes, little-endian
//   array, struct    its elements or fields in order, with no padding
//   string, vector   a 32-bit count, then the elements
//   variant          the 32-bit number of its alternative, then that
//
// In a stream, each message follows its length as 32 bits.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

// Names a struct's fields in the order in which they travel.
#define VMCG_FIELDS(...)                \
    void fields(auto&& visitor) {       \
        visitor(__VA_ARGS__);           \
    }                                   \
    void fields(auto&& visitor) const { \
        visitor(__VA_ARGS__);           \
    }

namespace vmcg::compute {

using Bytes = std::string;

inline constexpr size_t max_message_bytes = 64U << 20;
inline constexpr size_t max_vector_elements = 4096;

// What no correct peer sends.
struct Malformed : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class Writer {
public:
    explicit Writer(Bytes& out) : out_(out) {}
    void operator()(const auto&... values) { (put(values), ...); }

private:
    template <typename T>
    void put(const T& value) {
        if constexpr (std::is_class_v<T> && !requires { value.data(); }) {
            value.fields(*this);
        } else {
            out_.append(reinterpret_cast<const char*>(&value), sizeof(value));
        }
    }
    void put(const Bytes& bytes) {
        put(static_cast<uint32_t>(bytes.size()));
        out_ += bytes;
    }
    template <typename T>
    void put(const std::vector<T>& values) {
        put(static_cast<uint32_t>(values.size()));
        for (const T& value : values) {
            put(value);
        }
    }
    template <typename... T>
    void put(const std::variant<T...>& choice) {
        put(static_cast<uint32_t>(choice.index()));
        std::visit(*this, choice);
    }

    Bytes& out_;
};

class Reader {
public:
    explicit Reader(std::string_view bytes) : rest_(bytes) {}
    void operator()(auto&... values) { (get(values), ...); }
    bool finished() const { return rest_.empty(); }

private:
    std::string_view take(size_t bytes) {
        if (bytes > rest_.size()) {
            throw Malformed("a message is shorter than its fields");
        }
        const std::string_view taken = rest_.substr(0, bytes);
        rest_.remove_prefix(bytes);
        return taken;
    }
    uint32_t count(size_t most) {
        uint32_t value = 0;
        get(value);
        if (value > most) {
            throw Malformed("a count or a kind in a message is out of range");
        }
        return value;
    }

    template <typename T>
    void get(T& value) {
        if constexpr (std::is_class_v<T> && !requires { value.data(); }) {
            value.fields(*this);
        } else {
            static_assert(!std::is_same_v<T, bool>, "not every byte is a bool");
            std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
        }
    }
    void get(Bytes& bytes) { bytes = take(count(max_message_bytes)); }
    template <typename T>
    void get(std::vector<T>& values) {
        values.resize(count(std::min(max_vector_elements, rest_.size())));
        for (T& value : values) {
            get(value);
        }
    }
    template <typename... T>
    void get(std::variant<T...>& choice) {
        const uint32_t kind = count(sizeof...(T) - 1);
        uint32_t number = 0;
        ((number++ == kind ? get(choice.template emplace<T>()) : void()), ...);
    }

    std::string_view rest_;
};

Bytes encode(const auto& value) {
    Bytes out;
    Writer{out}(value);
    return out;
}

template <typename T>
T decode(std::string_view bytes) {
    T value{};
    Reader reader(bytes);
    reader(value);
    if (!reader.finished()) {
        throw Malformed("a message is longer than its fields");
    }
    return value;
}

// One direction of a client's messages, which are added at one end and taken from the other.
class Stream {
public:
    std::string_view bytes() const { return std::string_view(bytes_).substr(taken_); }
    size_t size() const { return bytes_.size() - taken_; }
    bool empty() const { return size() == 0; }

    void append(std::string_view more) { bytes_ += more; }
    void drop(size_t count) {
        constexpr size_t kept_capacity = 4U << 20;
        taken_ += count;
        if (taken_ >= size()) {
            bytes_.erase(0, taken_);
            taken_ = 0;
        }
        if (bytes_.empty() && bytes_.capacity() > kept_capacity) {
            bytes_.shrink_to_fit();
        }
    }

    void put(const auto& message) {
        const size_t start = bytes_.size();
        uint32_t length = 0;
        Writer{bytes_}(length, message);
        length = bytes_.size() - start - sizeof(length);
        std::memcpy(&bytes_[start], &length, sizeof(length));
    }

    // The next message, if all of it is here.
    template <typename T>
    std::optional<T> take() {
        uint32_t length = 0;
        if (size() < sizeof(length)) {
            return std::nullopt;
        }
        Reader{bytes()}(length);
        if (length > max_message_bytes) {
            throw Malformed("a message is larger than 64 MiB");
        }
        if (size() - sizeof(length) < length) {
            return std::nullopt;
        }
        T message = decode<T>(bytes().substr(sizeof(length), length));
        drop(sizeof(length) + length);
        return message;
    }

private:
    Bytes bytes_;
    size_t taken_ = 0;
};

}  // namespace vmcg::compute
