// One guest: its settings, its V-Channel and the worker that serves it.
#pragma once

#include <spdlog/common.h>

#include <memory>
#include <optional>
#include <string>

#include "dom0-mediator/daemon/device.hpp"
#include "dom0-mediator/daemon/event_loop.hpp"
#include "dom0-mediator/daemon/worker_process.hpp"
#include "dom0-mediator/transport/transport.hpp"

namespace vmcg {

struct DomainSpec {
    std::string name;
    uint32_t domid = 0;
    // What the guest's xl.cfg says, under what is stored; and what the command says, over both.
    Settings from_file;
    Settings from_command;
    // On the local transport, and so with no xl.cfg.
    bool local = false;
    // A name made up for one `vmcg run`, under which nothing is stored.
    bool unnamed = false;
};

class Domain {
public:
    Domain(DomainSpec spec, Settings settings, Device& device, sched::DomainId seat, uint32_t window_bytes);

    const std::string& name() const { return spec_.name; }
    uint32_t domid() const { return spec_.domid; }
    const DomainSpec& spec() const { return spec_; }
    const Settings& settings() const { return settings_; }
    void set_settings(Settings settings) { settings_ = std::move(settings); }
    Device& device() const { return device_; }
    sched::DomainId seat() const { return seat_; }
    // Reserved from the grant budget for as long as the domain is attached.
    uint32_t window_bytes() const { return window_bytes_; }

    void set_link(std::unique_ptr<Link> link) { link_ = std::move(link); }
    Link& link() const { return *link_; }

    // Takes a channel, when there is none. A worker starts when the guest first rings.
    void connect(Channel channel);
    // Ends the channel, if there is one, by killing its worker. Link::channel_ended() follows.
    void disconnect();
    // From connect() until Link::channel_ended().
    bool connected() const { return connected_; }
    // From disconnect() until Link::channel_ended().
    bool closing() const { return closing_; }

    WorkerProcess* worker() const { return worker_.get(); }
    // attached (no channel), connected (no worker yet), running or closing.
    std::string_view state() const;

    // Names the domain, escapes the text and limits the rate, so a guest may cause any number of calls.
    void log(spdlog::level::level_enum level, std::string_view text);

private:
    void log_within(RateLimit& limit, spdlog::level::level_enum level, std::string_view text);
    void on_first_use();
    void start_worker();
    void end_channel();

    DomainSpec spec_;
    Settings settings_;
    Device& device_;
    sched::DomainId seat_;
    uint32_t window_bytes_;
    RateLimit log_limit_;
    RateLimit worker_log_limit_;
    uint64_t lines_dropped_ = 0;

    bool connected_ = false;
    bool closing_ = false;
    std::unique_ptr<Link> link_;
    std::optional<Channel> channel_;
    std::optional<Watch> first_use_;
    RateLimit start_limit_;
    Timer delayed_start_;
    Timer ended_;
    std::unique_ptr<WorkerProcess> worker_;
};

}  // namespace vmcg
