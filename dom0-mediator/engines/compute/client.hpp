// One process of the guest: its objects, its commands and the replies that it has yet to collect.
#pragma once

#include <list>
#include <span>

#include "dom0-mediator/engines/compute/errands.hpp"
#include "dom0-mediator/engines/compute/job.hpp"

namespace vmcg::compute {

// Every function but the destructor is quick. Those that take the guest's words throw Malformed.
class Client {
public:
    explicit Client(Host& host);
    // For an errand's thread, once nothing is in flight.
    ~Client();

    void receive(std::span<const uint8_t> untrusted);
    // Returns how many bytes of replies it moved there.
    size_t reply_into(std::span<uint8_t> room);
    bool has_replies() const { return !replies_.empty(); }
    std::span<char> transfer_bytes(uint64_t position, uint64_t bytes) const;

    bool can_start() const;
    // `unknown` stands in for a missing prediction.
    void start_next(Nanos unknown);
    void flush();
    // Turns what has finished into replies. Returns how many commands those were.
    size_t collect();
    // Drops the commands that have not started.
    void end();

    size_t in_flight() const { return flights_.size(); }
    size_t backlog() const { return backlog_.size(); }
    Nanos predicted() const { return predicted_; }
    const std::shared_ptr<Errands>& errands() const { return errands_; }

private:
    struct Flight {
        std::unique_ptr<Job> job;
        Nanos predicted;
    };
    struct SlowCall {
        Answer answer{};
        std::shared_ptr<Program> made;
        std::atomic<bool> finished = false;
    };

    void act_on(Call& call);
    void act_on(const Release& release) { objects_.release(release.id); }
    void act_on(Command& command);
    // Each returns the answer's body, or nothing if that comes later.
    std::optional<Bytes> answer(uint32_t number, const Describe& describe) const;
    static std::optional<Bytes> answer(uint32_t number, const Ping& ping);
    std::optional<Bytes> answer(uint32_t number, const CreateMemory& memory);
    std::optional<Bytes> answer(uint32_t number, const CreateSampler& sampler);
    std::optional<Bytes> answer(uint32_t number, Build& build);
    std::optional<Bytes> answer(uint32_t number, const FetchBinary& fetch);
    void start_slow_call(uint32_t number, std::function<void(SlowCall&)> work);
    void finish_slow_call(SlowCall& call);

    Host& host_;
    std::shared_ptr<Errands> errands_ = std::make_shared<Errands>();
    Owned<cl_context, clReleaseContext> context_;
    Owned<cl_command_queue, clReleaseCommandQueue> queue_;
    Objects objects_;
    Stream messages_;
    Stream replies_;
    std::list<SlowCall> slow_calls_;
    std::deque<std::unique_ptr<Job>> backlog_;
    std::deque<Flight> flights_;
    std::shared_ptr<Transfer> transfer_;
    size_t data_bytes_ = 0;
    Nanos predicted_{0};
    bool unflushed_ = false;
    std::atomic<bool> ended_ = false;
};

}  // namespace vmcg::compute
