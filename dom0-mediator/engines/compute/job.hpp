// One command, from when it is checked until the device has finished it.
#pragma once

#include "common/rate_limit.hpp"
#include "dom0-mediator/engines/compute/objects.hpp"

namespace vmcg::compute {

// The bytes of an open transfer: a run of a buffer that is mapped, or else a packed copy.
struct Transfer {
    OpenTransfer what;
    std::shared_ptr<Memory> memory;
    uint64_t bytes = 0;
    char* data = nullptr;
    Bytes copy;
    bool ready = false;
};

// It must not move once it has started, since the driver has the addresses of its bytes.
class Job {
public:
    // Checks the command, and takes hold of the objects that it names. One that is refused fails in its
    // turn. `transfer` is the one that it opens or closes.
    Job(Host& host, const Objects& objects, Command command, std::shared_ptr<Transfer> transfer);
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;

    // What it carries or will return.
    size_t data_bytes() const { return data_bytes_; }
    // Nothing for a kernel that has never run.
    std::optional<Nanos> predicted() const;
    bool prints() const { return program_ && program_->prints; }
    bool closes_transfer() const { return std::holds_alternative<CloseTransfer>(command_); }

    // Host::news announces its end.
    void start(cl_command_queue queue);
    // Once, when it has ended.
    std::optional<Done> finish();

private:
    Memory& hold(const Objects& objects, const Place& place, const Size3& region);
    void hold_bytes(const Objects& objects, Place& place, Size3& region);
    void admit(const Objects& objects, const Launch& launch);
    void admit(const Objects& objects, Read& read);
    void admit(const Objects& objects, Write& write);
    void admit(const Objects& objects, Copy& copy);
    void admit(const Objects& objects, const Fill& fill);
    void admit(const Objects& objects, OpenTransfer& open);
    void admit(const Objects& objects, const CloseTransfer& close);
    void admit(const Objects& /*objects*/, const Marker& /*marker*/) {}

    cl_int enqueue(cl_command_queue queue, const Launch& launch, cl_event* event);
    cl_int enqueue(cl_command_queue queue, const Read& read, cl_event* event);
    cl_int enqueue(cl_command_queue queue, Write& write, cl_event* event);
    cl_int enqueue(cl_command_queue queue, const Copy& copy, cl_event* event);
    cl_int enqueue(cl_command_queue queue, const Fill& fill, cl_event* event);
    cl_int enqueue(cl_command_queue queue, const OpenTransfer& open, cl_event* event);
    cl_int enqueue(cl_command_queue queue, const CloseTransfer& close, cl_event* event);
    static cl_int enqueue(cl_command_queue queue, const Marker& marker, cl_event* event);

    Host& host_;
    Command command_;
    std::shared_ptr<Transfer> transfer_;
    std::shared_ptr<Program> program_;
    Kernel* kernel_ = nullptr;
    std::vector<std::shared_ptr<Memory>> memories_;  // in the order in which the command names them
    std::vector<std::shared_ptr<Sampler>> samplers_;
    uint64_t work_ = 0;  // work-items, or bytes moved
    size_t data_bytes_ = 0;
    Done done_{};
    Owned<cl_event, clReleaseEvent> event_;
};

}  // namespace vmcg::compute
