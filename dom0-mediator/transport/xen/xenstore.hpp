// A connection to xenstore, on libxenstore.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/result.hpp"

struct xs_handle;

namespace vmcg {

// Digits only: no sign, no space, no other base.
std::optional<uint32_t> parse_decimal(std::string_view text);

class Xenstore {
public:
    // Calls back once when it is made, and then whenever the node or one below it changes.
    class Watch {
    public:
        // The callback may destroy this.
        static Result<std::unique_ptr<Watch>> on(Xenstore& store, std::string path,
                                                 std::function<void()> callback);
        Watch(const Watch&) = delete;
        Watch& operator=(const Watch&) = delete;
        ~Watch();

    private:
        Watch(Xenstore& store, std::string path, std::string token);

        Xenstore& store_;
        std::string path_;
        std::string token_;
    };

    static Result<Xenstore> open();

    // Readable while there are events for dispatch().
    int fd() const;
    // Calls back for a bounded number of events.
    void dispatch();

    // A value is at most 4 KiB, the size of a xenstore message.
    std::optional<std::string> read(const std::string& path) const;
    std::optional<std::vector<std::string>> list(const std::string& path) const;
    bool is_introduced(uint32_t domid) const;

    Result<> write(const std::string& path, std::string_view value);
    // Nodes made in it afterwards inherit its permissions.
    Result<> make_directory(const std::string& path, uint32_t owner, uint32_t reader);
    void remove(const std::string& path);

    // The calls that `body` makes take effect together or not at all. It runs again after a conflict.
    Result<> transact(const std::function<Result<>()>& body);

private:
    explicit Xenstore(xs_handle* handle);

    std::unique_ptr<xs_handle, void (*)(xs_handle*)> handle_;
    uint32_t transaction_ = 0;
    uint64_t next_token_ = 0;
    std::map<std::string, std::function<void()>> callbacks_;
};

}  // namespace vmcg
