#include "dom0-mediator/engines/compute/client.hpp"

namespace vmcg::compute {
namespace {

// A client that leaves this much uncollected has its commands wait, and at the second figure is ended.
constexpr size_t pause_reply_bytes = 2 * max_command_bytes;
constexpr size_t max_reply_bytes = 4 * max_message_bytes;

}  // namespace

Client::Client(Host& host)
    : host_(host),
      context_(create(clCreateContext, nullptr, 1, &host.device, nullptr, nullptr)),
      queue_(create(clCreateCommandQueue, context_.get(), host.device, CL_QUEUE_PROFILING_ENABLE)) {}

Client::~Client() {
    // A driver keeps a buffer for as long as it is mapped.
    if (transfer_) {
        backlog_.push_back(std::make_unique<Job>(host_, objects_, CloseTransfer{}, std::move(transfer_)));
    }
    for (const auto& job : backlog_) {
        job->start(queue_.get());
    }
    clFinish(queue_.get());
}

void Client::end() {
    ended_ = true;
    std::erase_if(backlog_, [](const auto& job) { return !job->closes_transfer(); });
}

void Client::receive(std::span<const uint8_t> untrusted) {
    messages_.append({reinterpret_cast<const char*>(untrusted.data()), untrusted.size()});
    while (auto message = messages_.take<Message>()) {
        std::visit([this](auto& what) { act_on(what); }, *message);
        if (replies_.size() > max_reply_bytes) {
            throw Malformed("it has left 256 MiB of replies uncollected");
        }
    }
}

size_t Client::reply_into(std::span<uint8_t> room) {
    const size_t bytes = replies_.bytes().copy(reinterpret_cast<char*>(room.data()), room.size());
    replies_.drop(bytes);
    return bytes;
}

std::span<char> Client::transfer_bytes(uint64_t position, uint64_t bytes) const {
    if (!transfer_ || !transfer_->ready || position > transfer_->bytes ||
        bytes > transfer_->bytes - position) {
        throw Malformed("it copies bytes that are not in an open transfer");
    }
    return {transfer_->data + position, bytes};
}

void Client::act_on(Call& call) {
    Answer reply{call.number, CL_SUCCESS};
    try {
        auto body = std::visit([&](auto& what) { return answer(call.number, what); }, call.what);
        if (!body) {
            return;
        }
        reply.body = std::move(*body);
    } catch (const Refused& refused) {
        reply.status = refused.code;
    }
    replies_.put(Reply(std::move(reply)));
}

void Client::act_on(Command& command) {
    const bool opens = std::holds_alternative<OpenTransfer>(command);
    const bool closes = std::holds_alternative<CloseTransfer>(command);
    if (closes != (transfer_ != nullptr)) {
        throw Malformed("a transfer is not followed at once by its close");
    }
    std::shared_ptr<Transfer> transfer = opens ? std::make_shared<Transfer>() : std::move(transfer_);
    transfer_ = opens ? transfer : nullptr;
    backlog_.push_back(std::make_unique<Job>(host_, objects_, std::move(command), std::move(transfer)));
    data_bytes_ += backlog_.back()->data_bytes();
    if (backlog_.size() + flights_.size() > max_commands || data_bytes_ > max_command_bytes) {
        throw Malformed("it has more than 1024 commands, or 8 MiB in them, unfinished");
    }
}

std::optional<Bytes> Client::answer(uint32_t /*number*/, const Describe& /*describe*/) const {
    return encode(host_.description);
}

std::optional<Bytes> Client::answer(uint32_t /*number*/, const Ping& /*ping*/) {
    return Bytes();
}

std::optional<Bytes> Client::answer(uint32_t /*number*/, const CreateMemory& memory) {
    auto parent = memory.parent != 0 ? objects_.find<Memory>(memory.parent, CL_INVALID_MEM_OBJECT) : nullptr;
    objects_.add(memory.id, std::make_shared<Memory>(host_, context_.get(), memory, std::move(parent)));
    return Bytes();
}

std::optional<Bytes> Client::answer(uint32_t /*number*/, const CreateSampler& sampler) {
    check_sampler(sampler);
    auto made = std::make_shared<Sampler>();
    made->recipe = sampler;
    made->handle.reset(
        create(clCreateSampler, context_.get(), sampler.normalized, sampler.addressing, sampler.filter));
    objects_.add(sampler.id, std::move(made));
    return Bytes();
}

std::optional<Bytes> Client::answer(uint32_t number, Build& build) {
    objects_.check_room_for(build.id);
    const std::shared_ptr<Program> program(
        new Program, [errands = errands_](Program* old) { errands->add([old] { delete old; }); });
    for (const Id input : build.inputs) {
        program->inputs.push_back(objects_.find<Program>(input, CL_INVALID_PROGRAM));
    }
    program->recipe = std::move(build);
    start_slow_call(number, [this, program](SlowCall& call) {
        call.answer.status = program->build(host_, context_.get());
        call.answer.body = encode(program->built);
        call.made = program;
    });
    return std::nullopt;
}

std::optional<Bytes> Client::answer(uint32_t number, const FetchBinary& fetch) {
    start_slow_call(number, [program = objects_.find<Program>(fetch.program, CL_INVALID_PROGRAM)](
                                SlowCall& call) { call.answer.body = program->binary(); });
    return std::nullopt;
}

// The client is destroyed by a later errand, so it outlives this one.
void Client::start_slow_call(uint32_t number, std::function<void(SlowCall&)> work) {
    require(slow_calls_.size() < max_slow_calls, CL_OUT_OF_RESOURCES);
    SlowCall& call = slow_calls_.emplace_back();
    call.answer.number = number;
    errands_->add([this, &call, work = std::move(work)] {
        try {
            require(!ended_, CL_OUT_OF_RESOURCES);
            work(call);
            require(call.answer.body.size() < max_message_bytes - sizeof(Answer), CL_OUT_OF_RESOURCES);
        } catch (const Refused& refused) {
            call.answer = {call.answer.number, refused.code};
        } catch (const std::bad_alloc&) {
            call.answer = {call.answer.number, CL_OUT_OF_HOST_MEMORY};
        }
        call.finished = true;
        host_.news.announce();
    });
}

void Client::finish_slow_call(SlowCall& call) {
    try {
        if (call.made && call.answer.status == CL_SUCCESS) {
            objects_.add(call.made->recipe.id, call.made);
        }
    } catch (const Refused& refused) {
        call.answer.status = refused.code;
    }
    replies_.put(Reply(std::move(call.answer)));
}

bool Client::can_start() const {
    return !ended_ && !backlog_.empty() && replies_.size() < pause_reply_bytes &&
           !(backlog_.front()->prints() && host_.printer.lent());
}

void Client::start_next(Nanos unknown) {
    Job& job = *backlog_.front();
    if (job.prints()) {
        host_.printer.lend();
    }
    flights_.push_back({std::move(backlog_.front()), job.predicted().value_or(unknown)});
    backlog_.pop_front();
    predicted_ += flights_.back().predicted;
    job.start(queue_.get());
    unflushed_ = true;
}

void Client::flush() {
    if (std::exchange(unflushed_, false)) {
        clFlush(queue_.get());
    }
}

size_t Client::collect() {
    for (; !slow_calls_.empty() && slow_calls_.front().finished; slow_calls_.pop_front()) {
        finish_slow_call(slow_calls_.front());
    }
    size_t commands = 0;
    for (; !flights_.empty(); flights_.pop_front(), ++commands) {
        Job& job = *flights_.front().job;
        std::optional<Done> done = job.finish();
        if (!done) {
            break;
        }
        if (job.prints()) {
            done->data = host_.printer.take_back();
        }
        data_bytes_ -= job.data_bytes();
        predicted_ -= flights_.front().predicted;
        replies_.put(Reply(std::move(*done)));
    }
    return commands;
}

}  // namespace vmcg::compute
