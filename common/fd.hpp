// Owners of descriptors and mappings.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <utility>

#include "common/result.hpp"

namespace vmcg {

class Fd {
public:
    Fd() = default;
    explicit Fd(int fd) : fd_(fd) {}
    Fd(Fd&& other) noexcept : fd_(other.release()) {}
    Fd& operator=(Fd&& other) noexcept {
        std::swap(fd_, other.fd_);
        other.reset();
        return *this;
    }
    ~Fd() { reset(); }

    explicit operator bool() const { return fd_ >= 0; }
    int get() const { return fd_; }
    int release() { return std::exchange(fd_, -1); }
    void reset() {
        if (fd_ >= 0) {
            ::close(release());
        }
    }

private:
    int fd_ = -1;
};

// A shared, writable mapping.
class Mapping {
public:
    static Result<Mapping> of(int fd, size_t bytes, off_t offset = 0) {
        void* address = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
        if (address == MAP_FAILED) {
            return fail_errno("cannot map shared memory");
        }
        Mapping mapping;
        mapping.address_ = address;
        mapping.bytes_ = bytes;
        return mapping;
    }

    Mapping() = default;
    Mapping(Mapping&& other) noexcept { *this = std::move(other); }
    Mapping& operator=(Mapping&& other) noexcept {
        std::swap(address_, other.address_);
        std::swap(bytes_, other.bytes_);
        return *this;
    }
    ~Mapping() {
        if (address_ != nullptr) {
            ::munmap(address_, bytes_);
        }
    }

    template <typename T>
    T* as() const {
        return static_cast<T*>(address_);
    }

private:
    void* address_ = nullptr;
    size_t bytes_ = 0;
};

// Zeroed memory to share, sealed so that the other side cannot shrink it under our mapping.
Result<Fd> sealed_memory(const char* name, size_t bytes);

// A non-blocking eventfd, and the two things to do with one.
Result<Fd> make_eventfd();
void ring_eventfd(int fd);
void drain_eventfd(int fd);

}  // namespace vmcg
