#include "dom0-mediator/control/commands.hpp"

#include "dom0-mediator/control/reports.hpp"

namespace vmcg {
namespace {

// Far deeper than any request, and far too shallow to exhaust the stack.
constexpr int max_json_depth = 8;

// One request. A refusal is thrown.
class Command {
public:
    Command(const ControlContext& context, Json request, const Peer& peer)
        : context_(context), mediator_(context.mediator), request_(std::move(request)), peer_(peer) {}

    Answer run() {
        struct Entry {
            std::string_view name;
            bool for_anyone;
            Json (Command::*handler)();
        };
        static constexpr std::array<Entry, 12> commands{{
            {"list", true, &Command::list},
            {"info", true, &Command::info},
            {"transfers", true, &Command::transfers},
            {"timing", true, &Command::timing},
            {"run", true, &Command::start_run},
            {"set", false, &Command::set},
            {"set-timing", false, &Command::set_timing},
            {"set-transfer", false, &Command::set_transfer},
            {"attach", false, &Command::attach},
            {"detach", false, &Command::detach},
            {"reset", false, &Command::reset},
            {"forget", false, &Command::forget},
        }};
        const std::string name = request_.at("command");
        const auto* command = std::ranges::find(commands, name, &Entry::name);
        if (command == commands.end()) {
            raise(fail("vmcgd has no command \"{}\". Use vmcg and vmcgd of one release", printable(name)));
        }
        if (!command->for_anyone && !peer_.is_operator) {
            raise(
                fail("permission denied: uid {} may not change domains or settings. Run this as root, or "
                     "join the group vmcg",
                     peer_.uid));
        }
        const Json result = (this->*command->handler)();
        return {line_of({{"result", result}, {"notes", notes_}}), std::move(hold_)};
    }

    static std::string line_of(const Json& answer) {
        return answer.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
    }

private:
    template <typename T>
    std::optional<T> field(const char* key) const {
        return request_.contains(key) ? std::optional(request_.at(key).get<T>()) : std::nullopt;
    }

    Domain& domain() { return *must(mediator_.find(request_.at("domain").get<std::string>())); }

    Settings settings() {
        Settings parsed = must(parse_settings(request_.at("settings").get<std::vector<std::string>>()));
        notes_ = ineffective_settings(parsed);
        return parsed;
    }

    Json list() {
        if (request_.contains("domain")) {
            return Json::array({report_domain(domain())});
        }
        Json domains = Json::array();
        for (const Domain& each : mediator_.domains()) {
            domains.push_back(report_domain(each));
        }
        return domains;
    }

    Json info() { return report_host(mediator_, context_.xen != nullptr); }
    Json transfers() { return report_transfers(mediator_); }
    Json timing() { return report_timing(mediator_.policy()); }

    Json start_run() {
        auto started = must(context_.local.run(field<std::string>("domain"), settings(), peer_));
        hold_ = std::move(started.hold);
        return started.domain->name();
    }

    Json set() {
        const Settings changes = settings();
        if (changes.owner) {
            raise(fail("a domain's owner cannot change. Detach it, and attach it with owner="));
        }
        must(mediator_.change(domain(), changes, true));
        return {};
    }

    Json set_timing() {
        const auto tslice = field<int>("tslice_ms");
        const auto ratelimit = field<int>("ratelimit_us");
        must(mediator_.set_timing(
            tslice ? std::optional<Nanos>(std::chrono::milliseconds(*tslice)) : std::nullopt,
            ratelimit ? std::optional<Nanos>(std::chrono::microseconds(*ratelimit)) : std::nullopt));
        return {};
    }

    Json set_transfer() {
        Policy::Transfer transfer{.percent = request_.at("percent")};
        if (const auto duration_ms = field<int64_t>("for_ms")) {
            transfer.until_ms = unix_time_ms() + std::clamp<int64_t>(*duration_ms, 0, INT64_MAX / 2);
        }
        must(mediator_.set_transfer(request_.at("from"), request_.at("to"), transfer));
        return {};
    }

    // On a Xen host the name is a guest's, unless an owner asks for a local domain.
    Json attach() {
        const std::string name = request_.at("domain");
        const Settings given = settings();
        Domain& attached = *must(context_.xen != nullptr && !given.owner
                                     ? mediator_.find(must(context_.xen->attach(name, given)))
                                     : context_.local.attach(name, given, peer_));
        if (const auto stored = mediator_.change(attached, given, true); !stored) {
            attached.link().detach();
            must(stored);
        }
        return {};
    }

    Json detach() {
        domain().link().detach();
        return {};
    }

    Json reset() {
        domain().log(spdlog::level::info, "reset by the operator");
        domain().disconnect();
        return {};
    }

    Json forget() {
        must(mediator_.forget(request_.at("domain")));
        return {};
    }

    const ControlContext& context_;
    Mediator& mediator_;
    Json request_;
    const Peer& peer_;
    std::vector<std::string> notes_;
    std::optional<std::shared_ptr<void>> hold_;
};

}  // namespace

Answer run_command(const ControlContext& context, std::string_view request, const Peer& peer) {
    try {
        const auto shallow = [](int depth, Json::parse_event_t, Json&) {
            return depth <= max_json_depth
                       ? true
                       : throw std::runtime_error("a malformed request: it is nested too deeply");
        };
        return Command(context, Json::parse(request, shallow), peer).run();
    } catch (const Json::exception& error) {
        return {Command::line_of({{"error", "a malformed request: " + printable(error.what())}})};
    } catch (const std::exception& error) {
        return {Command::line_of({{"error", error.what()}})};
    }
}

}  // namespace vmcg
