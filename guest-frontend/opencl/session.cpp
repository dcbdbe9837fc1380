#include "guest-frontend/opencl/session.hpp"

#include <algorithm>
#include <csignal>
#include <thread>

namespace vmcg::opencl {
namespace {

constexpr size_t batch_commands = 64;
constexpr size_t batch_bytes = 64U << 10;
constexpr size_t room_bytes = 128U << 10;
// Other processes of the guest get the queue between two of these.
constexpr uint64_t bytes_per_call = 8U << 20;
// Nobody waits for the answer to a call with this number.
constexpr uint32_t unheeded = 0;

Session* newest = nullptr;

uint64_t address(const void* pointer) {
    return reinterpret_cast<uintptr_t>(pointer);
}

size_t carried_bytes(const Command& command) {
    size_t bytes = 0;
    if (const auto* launch = std::get_if<Launch>(&command)) {
        for (const Argument& argument : launch->arguments) {
            bytes += argument.value.size();
        }
    } else if (const auto* write = std::get_if<Write>(&command)) {
        bytes = write->data.size();
    }
    return bytes;
}

// The program's signals are not for our thread.
void start_thread(std::function<void()> work) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const std::shared_ptr<void> restore(nullptr,
                                        [&](void*) { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
    std::thread(std::move(work)).detach();
}

}  // namespace

Session* Session::latest() {
    return newest;
}

Session* Session::working() {
    try {
        if (Session* session = newest; session != nullptr) {
            session->call(Ping{});
            return session;
        }
    } catch (const Refused&) {  // It is lost, and the channel may have been replaced since.
    }
    Session* opened = open();
    if (opened != nullptr && newest != nullptr && !newest->lost()) {
        opened->link_.reset();  // Another thread was quicker.
        return newest;
    }
    newest = opened != nullptr ? opened : newest;
    return opened;
}

Session* Session::open() {
    auto link = Link::open();
    if (!link) {
        static auto* const last_complaint = new std::string;
        if (std::exchange(*last_complaint, link.error().message) != link.error().message) {
            std::fprintf(stderr, "vmcg: %s has no OpenCL device: %s\n", program_invocation_short_name,
                         last_complaint->c_str());
        }
        return nullptr;
    }
    std::unique_ptr<Session> session(new Session(std::move(*link)));
    try {
        session->device_ = decode<DeviceDescription>(session->call(Describe{}).body);
    } catch (const Refused&) {
        return nullptr;
    }
    session->limits_.emplace(session->device_);
    return session.release();
}

// Only the forking thread exists here, and the others have left their marks in the condition variables.
void Session::abandon_after_fork() {
    if (newest != nullptr) {
        std::construct_at(&newest->changed_);
        std::construct_at(&newest->helper_wanted_);
        newest->forked_ = true;
        newest->moving_ = false;
        if (!newest->lost()) {
            newest->link_->abandon();
            newest->lose();
        }
    }
    parting_chores().clear();
}

Id Session::new_id() {
    if (free_ids_.empty()) {
        return ++last_id_;
    }
    const Id id = free_ids_.back();
    free_ids_.pop_back();
    return id;
}

Answer Session::call(decltype(Call::what) what) {
    require(!lost(), lost_status);
    last_call_ = std::max(last_call_ + 1, unheeded + 1);
    outbox_.put(Message(Call{last_call_, std::move(what)}));
    const auto slot = calls_.try_emplace(last_call_).first;
    wait([&] { return slot->second.has_value(); });
    return std::move(calls_.extract(slot).mapped()).value_or(Answer{});
}

void Session::release(Id id) {
    if (!lost() && id != 0) {
        outbox_.put(Message(Release{id}));
        free_ids_.push_back(id);
        parting_chores().emplace_back([this] { flush(); });
    }
}

void Session::submit(Task task) {
    if (lost()) {
        task.finished({.status = lost_status});
    } else if (!ready_.empty() || !stage(task)) {
        ready_.push_back(std::move(task));
    }
}

// Moves the task to the outbox, unless it has to stay behind.
bool Session::stage(Task& task) {
    const uint64_t host_bytes = task.host.data != nullptr ? task.host.bytes() : 0;
    const bool large = host_bytes > max_inline_bytes;
    const size_t inline_bytes = large ? 0 : host_bytes + carried_bytes(task.command);
    if (transfer_open_ || flights_.size() >= max_commands ||
        inline_bytes_ + inline_bytes > max_command_bytes) {
        return false;
    }
    auto* write = std::get_if<Write>(&task.command);
    const auto* read = std::get_if<Read>(&task.command);
    if (large) {
        outbox_.put(Message(write != nullptr ? OpenTransfer{write->to, write->region, 1}
                                             : OpenTransfer{read->from, read->region, 0}));
        transfer_open_ = true;
    } else {
        if (write != nullptr && host_bytes != 0) {
            // Its bytes may be those that an earlier command has yet to bring.
            const auto brings = [&](const Flight& flight) {
                return std::holds_alternative<Read>(flight.task.command) &&
                       task.host.may_overlap(flight.task.host);
            };
            if (reads_ != 0 && std::ranges::any_of(flights_, brings)) {
                return false;
            }
            write->data = task.host.pack();
        }
        outbox_.put(Message(std::move(task.command)));  // which keeps its kind
    }
    reads_ += read != nullptr ? 1 : 0;
    inline_bytes_ += inline_bytes;
    ++unflushed_;
    flights_.push_back({std::move(task), inline_bytes, large});
    return true;
}

void Session::stage_ready() {
    while (!ready_.empty() && stage(ready_.front())) {
        ready_.pop_front();
    }
}

void Session::flush() {
    if (!outbox_.empty()) {
        exchange(0);
    }
    rouse_helper();
}

void Session::flush_if_due() {
    if (unflushed_ >= batch_commands || outbox_.size() >= batch_bytes || needs_following()) {
        flush();
    }
}

void Session::poll() {
    if (!receiving_ && !lost()) {
        receive(false);
    }
    flush();
}

void Session::wait(const std::function<bool()>& done) {
    while (!done()) {
        require(!lost() || moving_, lost_status);
        if (!receiving_) {
            receive(true);
        } else if (!outbox_.empty()) {
            exchange(0);
        } else {
            sleep_on(changed_);
        }
    }
    flush();  // what the replies have let through
}

void Session::wake() {
    changed_.notify_all();
    if (receiving_ && !lost()) {
        outbox_.put(Message(Call{unheeded, Ping{}}));
    }
    flush();
}

// Sends the whole outbox. With VMCG_COMPUTE_REPLY it adds to the inbox, and returns the ticket.
uint32_t Session::exchange(uint16_t flags) {
    while (sending_ && !lost()) {
        sleep_on(changed_);
    }
    sending_ = true;
    vmcg_compute_call call{};
    for (bool last = false; !last && !lost();) {
        const Bytes messages(outbox_.bytes().substr(0, VMCG_COMPUTE_REQUEST_MAX_BYTES));
        outbox_.drop(messages.size());
        unflushed_ = 0;
        last = outbox_.empty();
        call = {.op = VMCG_COMPUTE_EXCHANGE,
                .send = address(messages.data()),
                .send_bytes = static_cast<uint32_t>(messages.size())};
        if (last && flags != 0) {
            room_.resize(room_bytes);
            call.flags = flags;
            call.receive = address(room_.data());
            call.receive_bytes = room_.size();
        }
        if (use_link([&](Link& link) { return link.call(call); })) {
            inbox_.append({room_.data(), call.receive_bytes});
        }
    }
    sending_ = false;
    changed_.notify_all();
    return call.ticket;
}

void Session::receive(bool may_sleep) {
    receiving_ = true;
    try {
        const size_t before = inbox_.size();
        const uint32_t ticket = exchange(VMCG_COMPUTE_REPLY | (may_sleep ? VMCG_COMPUTE_LINGER : 0));
        if (may_sleep && inbox_.size() == before) {
            use_link([&](Link& link) { return link.wait(ticket); });
        }
        while (auto reply = lost() ? std::nullopt : inbox_.take<Reply>()) {
            std::visit([this](auto& what) { accept(what); }, *reply);
        }
        stage_ready();
    } catch (const std::exception&) {  // Neither side would know where the other is.
        sending_ = false;
        lose();
    }
    receiving_ = false;
    changed_.notify_all();
}

void Session::accept(Answer& answer) {
    if (const auto slot = calls_.find(answer.number); slot != calls_.end()) {
        slot->second = std::move(answer);
    }
}

void Session::accept(Done& done) {
    if (flights_.empty()) {
        throw Malformed("a command has ended that was never sent");
    }
    Flight& flight = flights_.front();
    const bool reads = std::holds_alternative<Read>(flight.task.command);
    if (flight.large && !flight.opened) {
        flight.opened = done;
        if (done.status == CL_SUCCESS) {
            // It is ours for now, so that a loss cannot end it while its memory is in use.
            Flight moving = std::move(flight);
            flights_.pop_front();
            moving_ = true;
            move_bytes(moving.task.host, !reads);
            moving_ = false;
            if (lost()) {
                return moving.task.finished({.status = lost_status});
            }
            flights_.push_front(std::move(moving));
        }
        outbox_.put(Message(CloseTransfer{}));
        transfer_open_ = false;
        return;
    }
    if (flight.opened) {
        done.status = flight.opened->status != CL_SUCCESS ? flight.opened->status : done.status;
        std::copy_n(flight.opened->times_ns.begin(), done.times_ns.size() - 1, done.times_ns.begin());
    } else if (reads && done.status == CL_SUCCESS) {
        if (done.data.size() != flight.task.host.bytes()) {
            throw Malformed("a read has brought the wrong number of bytes");
        }
        flight.task.host.unpack(done.data);
    } else if (!done.data.empty()) {
        std::fwrite(done.data.data(), 1, done.data.size(), stdout);
        std::fflush(stdout);
    }
    reads_ -= reads ? 1 : 0;
    inline_bytes_ -= flight.inline_bytes;
    const auto finished = std::move(flight.task.finished);
    flights_.pop_front();
    finished(done);
}

void Session::move_bytes(const HostBox& host, bool writes) {
    use_link([&](Link& link) {
        Bytes packed = host.is_packed() ? Bytes() : writes ? host.pack() : Bytes(host.bytes(), '\0');
        const char* data = packed.empty() ? host.data : packed.data();
        for (uint64_t position = 0; position < host.bytes(); position += bytes_per_call) {
            vmcg_compute_call call{.position = position};
            call.op = writes ? VMCG_COMPUTE_PUT : VMCG_COMPUTE_GET;
            (writes ? call.send : call.receive) = address(data + position);
            (writes ? call.send_bytes : call.receive_bytes) =
                std::min(host.bytes() - position, bytes_per_call);
            if (const int error = link.call(call); error != 0) {
                return error;
            }
        }
        if (!writes && !packed.empty()) {
            host.unpack(packed);
        }
        return 0;
    });
}

// Returns whether the session still works afterwards.
bool Session::use_link(const std::function<int(Link&)>& use) {
    int error = -ENODEV;
    if (const std::shared_ptr<Link> link = link_) {
        const Unlocked unlocked;
        try {
            error = use(*link);
        } catch (const std::bad_alloc&) {
            error = -ENOMEM;
        }
    }
    if (error != 0) {
        lose();
    }
    return !lost();
}

void Session::lose() {
    if (lost()) {
        return;
    }
    link_.reset();
    if (!forked_) {
        std::fprintf(stderr, "vmcg: %s has lost its device and its OpenCL contexts. vmcgd's log says why\n",
                     program_invocation_short_name);
    }
    outbox_ = {};
    transfer_open_ = false;
    for (const Flight& flight : std::exchange(flights_, {})) {
        flight.task.finished({.status = lost_status});
    }
    for (const Task& task : std::exchange(ready_, {})) {
        task.finished({.status = lost_status});
    }
    if (on_loss_) {
        on_loss_();
    }
    changed_.notify_all();
    helper_wanted_.notify_all();
}

void Session::sleep_on(std::condition_variable& condition) {
    std::unique_lock lock(the_lock, std::adopt_lock);
    condition.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions): every caller loops
    lock.release();
}

void Session::run_on_helper(Chore chore) {
    if (!forked_) {
        helper_chores_.push_back(std::move(chore));
        rouse_helper();
    }
}

bool Session::needs_following() const {
    return !ready_.empty() || transfer_open_ || (watchers_ != 0 && !flights_.empty());
}

void Session::rouse_helper() {
    if (forked_ || (helper_chores_.empty() && (receiving_ || !needs_following()))) {
        return;
    }
    if (!has_helper_) {
        start_thread([this] { help(); });
        has_helper_ = true;
    }
    helper_wanted_.notify_one();
}

void Session::help() {
    const std::lock_guard lock(the_lock);
    while (!lost() || !helper_chores_.empty() || !parting_chores().empty()) {
        if (!helper_chores_.empty() || !parting_chores().empty()) {
            do_chores(helper_chores_);
            do_chores(parting_chores());
        } else if (needs_following() && !receiving_) {
            receive(true);
        } else if (!outbox_.empty() && !receiving_) {
            exchange(0);
        } else {
            sleep_on(helper_wanted_);
        }
    }
    has_helper_ = false;
}

}  // namespace vmcg::opencl
