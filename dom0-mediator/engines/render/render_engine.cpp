// Takes the render queue's requests in order, and feeds command blocks to the renderer under the lease.
#include "dom0-mediator/engines/render/render_engine.hpp"

#include <bit>
#include <cstdio>

#include "common/prompt_thread.hpp"
#include "dom0-mediator/engines/render/command_block.hpp"
#include "dom0-mediator/engines/render/pacer.hpp"
#include "dom0-mediator/engines/render/renderer.hpp"

namespace vmcg {
namespace {

using sched::Lease;

// Decoding draws takes the host's time too, so the lease is looked at after this many at the latest.
constexpr uint32_t draws_between_lease_checks = 256;
// Clearing a resource from this size on is work for the device.
constexpr uint64_t leased_resource_bytes = 1U << 20;

class RenderEngine {
public:
    explicit RenderEngine(Port& port) : port_(port), renderer_(std::move(port.worker().render_node)) {}

    // Does the next piece of work, or sleeps until there may be one.
    void step() {
        retire_finished();
        destroy_departed();
        if (!request_) {
            take_request();
        }
        if (request_ && (request_->op == VMCG_RENDER_SUBMIT ? advance_block() : run_request())) {
            return;
        }
        if (open_batch_ && (open_batch_->has_draws() || request_)) {
            close_batch();
        }
        port_.sleep(
            {.in_flight = pacer_.in_flight(), .for_request = !request_, .device_fd = renderer_.fence_fd()});
    }

private:
    void retire_finished() {
        if (pacer_.in_flight()) {
            if (const auto sequence = pacer_.finish(renderer_.newest_signalled_fence(), monotonic_now())) {
                port_.retire(*sequence);
            }
        }
    }

    void destroy_departed() {
        while (const auto ids = port_.departed_ids()) {
            close_batch();
            for (const uint32_t context : renderer_.destroy_range(ids->first, ids->second)) {
                forget(context);
            }
            port_.counters().memory_bytes = renderer_.memory_bytes();
        }
    }

    void forget(uint32_t context) {
        pacer_.forget(context);
        states_.erase(context);
    }

    void take_request() {
        request_ = port_.queue().copy_untrusted_request();
        if (!request_) {
            return;
        }
        const bool submit = request_->op == VMCG_RENDER_SUBMIT;
        if ((request_->flags & ~(submit ? VMCG_RENDER_MORE : 0)) != 0) {
            throw ChannelError(VMCG_FATAL_REQUEST,
                               fmt::format("unknown request flags {:#x}", request_->flags));
        }
        if (submit) {
            block_.load(port_.queue().untrusted_window(request_->offset, request_->bytes));
        }
        if (open_batch_ && (!submit || open_batch_->context != request_->context)) {
            close_batch();
        }
    }

    // Completes the request. It retires with the work before it, or with the batch that is still open.
    void complete(vmcg_completion completion) {
        request_.reset();
        port_.complete(completion);
        if (open_batch_ && open_batch_->has_draws()) {
            return;
        }
        if (!open_batch_ || more_follows_) {
            if (pacer_.in_flight()) {
                pacer_.retire_with_newest(port_.queue().executed());
            } else {
                port_.retire(port_.queue().executed());
            }
        }
    }

    void close_batch() {
        if (!open_batch_) {
            return;
        }
        const uint32_t context = open_batch_->context;
        const uint32_t fence =
            pacer_.add(*std::exchange(open_batch_, std::nullopt), port_.queue().executed());
        renderer_.select(context, states_[context].sub_context());
        if (!renderer_.fence(context, fence)) {
            throw ChannelError(VMCG_FATAL_LOST, "the device cannot make a fence");
        }
    }

    // Runs some of the block. Returns false if it has to wait.
    bool advance_block() {
        const uint32_t context = request_->context;
        more_follows_ = (request_->flags & VMCG_RENDER_MORE) != 0;
        const Nanos tslice = port_.worker().lease.tslice();
        Lease lease = Lease::None;
        if (block_.has_work() && renderer_.has_context(context)) {
            lease = port_.acquire_lease();
            if (lease == Lease::None || (!open_batch_ && !pacer_.has_room(lease, tslice))) {
                return false;
            }
            if (!open_batch_) {
                open_batch_ = Batch{.context = context, .started = monotonic_now()};
            }
        }
        uint32_t draws = 0;
        bool batch_full = false;
        const auto admit = [&](uint64_t kind) {
            if (draws++ == draws_between_lease_checks) {
                return false;
            }
            batch_full = !pacer_.admit(open_batch_.value(), kind, lease, tslice);
            return !batch_full;
        };
        const uint32_t status = run_commands(context, std::ref(admit));
        if (status != VMCG_STATUS_OK) {
            block_.skip_rest();
        }
        if (block_.finished()) {
            port_.counters().blocks.fetch_add(1, std::memory_order_relaxed);
            complete({status, 0});
            if (!more_follows_) {
                close_batch();
            }
        } else if (batch_full) {
            close_batch();
        }
        return true;
    }

    uint32_t run_commands(uint32_t context, const std::function<bool(uint64_t)>& admit) {
        if (!renderer_.has_context(context)) {
            return VMCG_STATUS_INVALID;
        }
        StreamState& state = states_[context];
        renderer_.select(context, state.sub_context());
        const auto run = block_.next_run(state, admit);
        const uint32_t status =
            run.commands.empty() ? VMCG_STATUS_OK : renderer_.submit(context, run.commands);
        if (status != VMCG_STATUS_OK || !run.transfer) {
            return status;
        }
        return renderer_.transfer(context, *run.transfer,
                                  port_.queue().untrusted_window(run.transfer->offset, run.transfer->bytes));
    }

    // Runs any other request. Returns false if it has to wait.
    bool run_request() {
        const vmcg_request request = *request_;
        vmcg_completion completion{};
        switch (request.op) {
            case VMCG_RENDER_GET_CAPS:
                completion = get_caps(request);
                break;
            case VMCG_RENDER_CONTEXT_CREATE:
                completion.status = renderer_.create_context(request.context);
                break;
            case VMCG_RENDER_CONTEXT_DESTROY:
                completion.status = renderer_.destroy_context(request.context);
                forget(request.context);
                break;
            case VMCG_RENDER_RESOURCE_CREATE: {
                const auto info = std::bit_cast<vmcg_resource_info>(request.args);
                if (resource_bytes(info) >= leased_resource_bytes && port_.acquire_lease() == Lease::None) {
                    return false;
                }
                completion.status = renderer_.create_resource(request.context, info);
                break;
            }
            case VMCG_RENDER_RESOURCE_DESTROY:
                completion.status = renderer_.destroy_resource(request.args[0]);
                break;
            case VMCG_RENDER_RESOURCE_ATTACH:
            case VMCG_RENDER_RESOURCE_DETACH:
                completion.status = renderer_.attach(request.context, request.args[0],
                                                     request.op == VMCG_RENDER_RESOURCE_ATTACH);
                break;
            default:
                throw ChannelError(VMCG_FATAL_REQUEST,
                                   fmt::format("unknown render operation {}", request.op));
        }
        if (completion.status == VMCG_STATUS_NO_MEMORY) {
            std::fprintf(stderr, "render operation %u failed: out of memory, or too many objects\n",
                         request.op);
        }
        port_.counters().memory_bytes = renderer_.memory_bytes();
        complete(completion);
        return true;
    }

    vmcg_completion get_caps(const vmcg_request& request) {
        const auto window = port_.queue().untrusted_window(request.offset, request.bytes);
        const auto caps = Renderer::caps(request.args[0], request.args[1]);
        std::copy_n(caps.begin(), std::min(caps.size(), window.size()), window.begin());
        return {caps.empty() ? VMCG_STATUS_INVALID : VMCG_STATUS_OK, static_cast<uint32_t>(caps.size())};
    }

    Port& port_;
    Renderer renderer_;
    Pacer pacer_;
    std::optional<vmcg_request> request_;
    CommandBlock block_;
    bool more_follows_ = false;
    std::optional<Batch> open_batch_;
    std::map<uint32_t, StreamState> states_;  // by context
};

}  // namespace

void serve_render(Port& port) {
    RenderEngine engine(port);
    set_thread_prompt(true);
    for (;;) {
        engine.step();
    }
}

}  // namespace vmcg
