#include "dom0-mediator/transport/xen/xenstore.hpp"

#include <array>
#include <charconv>
#include <cstdlib>

extern "C" {
#include <xenstore.h>
}

namespace vmcg {
namespace {

constexpr int events_per_dispatch = 32;
constexpr int transaction_attempts = 32;

struct Free {
    void operator()(void* memory) const { std::free(memory); }
};
// libxenstore returns a vector and its strings in one allocation.
using Strings = std::unique_ptr<char*[], Free>;

}  // namespace

std::optional<uint32_t> parse_decimal(std::string_view text) {
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

Result<std::unique_ptr<Xenstore::Watch>> Xenstore::Watch::on(Xenstore& store, std::string path,
                                                             std::function<void()> callback) {
    // Tokens are never used twice, so an event that was queued for an earlier watch finds no callback.
    std::string token = std::to_string(store.next_token_++);
    if (!xs_watch(store.handle_.get(), path.c_str(), token.c_str())) {
        return fail_errno("cannot watch " + path + " in xenstore");
    }
    store.callbacks_.emplace(token, std::move(callback));
    return std::unique_ptr<Watch>(new Watch(store, std::move(path), std::move(token)));
}

Xenstore::Watch::Watch(Xenstore& store, std::string path, std::string token)
    : store_(store), path_(std::move(path)), token_(std::move(token)) {}

Xenstore::Watch::~Watch() {
    xs_unwatch(store_.handle_.get(), path_.c_str(), token_.c_str());
    store_.callbacks_.erase(token_);
}

Xenstore::Xenstore(xs_handle* handle) : handle_(handle, xs_close) {}

Result<Xenstore> Xenstore::open() {
    xs_handle* handle = xs_open(XS_UNWATCH_FILTER);
    if (handle == nullptr) {
        return fail("{}. Run vmcgd as root on a Xen host, after xenstored has started",
                    fail_errno("cannot connect to xenstore").message);
    }
    Xenstore store(handle);
    if (store.fd() < 0) {
        return fail_errno("cannot wait for xenstore's events");
    }
    return store;
}

int Xenstore::fd() const {
    return xs_fileno(handle_.get());
}

void Xenstore::dispatch() {
    for (int i = 0; i < events_per_dispatch; ++i) {
        const Strings event(xs_check_watch(handle_.get()));
        if (!event) {
            return;
        }
        if (const auto found = callbacks_.find(event[XS_WATCH_TOKEN]); found != callbacks_.end()) {
            const std::function<void()> survives_its_watch = found->second;
            survives_its_watch();
        }
    }
}

std::optional<std::string> Xenstore::read(const std::string& path) const {
    unsigned bytes = 0;
    const std::unique_ptr<void, Free> value(xs_read(handle_.get(), transaction_, path.c_str(), &bytes));
    if (!value) {
        return std::nullopt;
    }
    return std::string(static_cast<const char*>(value.get()), bytes);
}

std::optional<std::vector<std::string>> Xenstore::list(const std::string& path) const {
    unsigned count = 0;
    const Strings names(xs_directory(handle_.get(), transaction_, path.c_str(), &count));
    if (!names) {
        return std::nullopt;
    }
    return std::vector<std::string>(names.get(), names.get() + count);
}

bool Xenstore::is_introduced(uint32_t domid) const {
    return xs_is_domain_introduced(handle_.get(), domid);
}

Result<> Xenstore::write(const std::string& path, std::string_view value) {
    if (!xs_write(handle_.get(), transaction_, path.c_str(), value.data(), value.size())) {
        return fail_errno("cannot write " + path + " in xenstore");
    }
    return {};
}

Result<> Xenstore::make_directory(const std::string& path, uint32_t owner, uint32_t reader) {
    // The first entry names the owner, and gives the rights of every domain that is not listed.
    std::array<xs_permissions, 2> rights{{{owner, XS_PERM_NONE}, {reader, XS_PERM_READ}}};
    if (!xs_mkdir(handle_.get(), transaction_, path.c_str()) ||
        !xs_set_permissions(handle_.get(), transaction_, path.c_str(), rights.data(), rights.size())) {
        return fail_errno("cannot create " + path + " in xenstore");
    }
    return {};
}

void Xenstore::remove(const std::string& path) {
    xs_rm(handle_.get(), transaction_, path.c_str());
}

Result<> Xenstore::transact(const std::function<Result<>()>& body) {
    for (int attempt = 0; attempt < transaction_attempts; ++attempt) {
        transaction_ = xs_transaction_start(handle_.get());
        if (transaction_ == XBT_NULL) {
            return fail_errno("cannot start a xenstore transaction");
        }
        Result<> result = body();
        const bool ended = xs_transaction_end(handle_.get(), std::exchange(transaction_, XBT_NULL), !result);
        if (ended || !result) {
            return result;
        }
        if (errno != EAGAIN) {
            return fail_errno("cannot commit a xenstore transaction");
        }
    }
    return fail("a xenstore transaction conflicted with other writers {} times. Try again",
                transaction_attempts);
}

}  // namespace vmcg
