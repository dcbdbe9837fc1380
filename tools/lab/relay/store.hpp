// How lab-exec talks to lab-agent. The lab has no network, and grants or extra devices would disturb
// what its tests count, so everything goes through the guest's own folder in xenstore:
//
//   data/lab/new/ID           Dom0 has written the job; the agent removes this when it starts it
//   data/lab/job/ID/args/N    the arguments, each ended by a NUL, in chunks
//   data/lab/job/ID/input/N   standard input, in chunks
//   data/lab/job/ID/signal    a signal for the command's process group
//   data/lab/job/ID/message   a Kind and its data; the guest writes the next when Dom0 has removed it
//
// Both ends sleep on watches. The guest's paths are relative, so they outlast a change of domid.
#pragma once

#include <unistd.h>

extern "C" {
#include <xenstore.h>
}

#include <cerrno>
#include <cstdlib>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

namespace vmcg::lab {

// A guest may write values of 2 KiB, and own 1,000 nodes.
constexpr size_t chunk_bytes = 2000;
constexpr size_t max_request_bytes = 1 << 20;

enum class Kind : char { output = 'o', error = 'e', status = 's' };

inline void require(bool done, const std::string& what) {
    if (!done) {
        throw std::system_error(errno, std::generic_category(), "cannot " + what);
    }
}

class Store {
public:
    Store() : handle_(xs_open(0)) { require(handle_ != nullptr, "open xenstore"); }
    ~Store() { xs_close(handle_); }
    Store(const Store&) = delete;
    Store& operator=(const Store&) = delete;

    std::optional<std::string> read(const std::string& path) {
        unsigned size = 0;
        auto* data = static_cast<char*>(xs_read(handle_, XBT_NULL, path.c_str(), &size));
        if (data == nullptr) {
            return std::nullopt;
        }
        std::string value(data, size);
        free(data);
        return value;
    }

    std::vector<std::string> list(const std::string& path) {
        unsigned count = 0;
        char** names = xs_directory(handle_, XBT_NULL, path.c_str(), &count);
        if (names == nullptr) {
            return {};
        }
        std::vector<std::string> result(names, names + count);
        free(names);
        return result;
    }

    void write(const std::string& path, const std::string& value) {
        require(xs_write(handle_, XBT_NULL, path.c_str(), value.data(), value.size()), "write " + path);
    }

    void remove(const std::string& path) { xs_rm(handle_, XBT_NULL, path.c_str()); }

    void write_chunks(const std::string& path, const std::string& value) {
        for (size_t index = 0; index * chunk_bytes < value.size(); ++index) {
            write(path + "/" + std::to_string(index), value.substr(index * chunk_bytes, chunk_bytes));
        }
    }

    std::string take_chunks(const std::string& path) {
        std::string value;
        for (size_t index = 0; auto chunk = read(path + "/" + std::to_string(index)); ++index) {
            value += *chunk;
        }
        remove(path);
        return value;
    }

    void watch(const std::string& path) { require(xs_watch(handle_, path.c_str(), "lab"), "watch " + path); }

    // Readable from when a watch fires until clear_events().
    int event_fd() { return xs_fileno(handle_); }

    void clear_events() {
        while (char** event = xs_check_watch(handle_)) {
            free(event);
        }
    }

private:
    xs_handle* handle_;
};

inline void write_all(int fd, const std::string& data) {
    for (size_t done = 0; done < data.size();) {
        const ssize_t count = ::write(fd, data.data() + done, data.size() - done);
        require(count > 0, "pass data on");
        done += count;
    }
}

}  // namespace vmcg::lab
