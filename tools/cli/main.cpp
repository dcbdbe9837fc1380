// vmcg: the operator's command line.
#include <CLI/CLI.hpp>
#include <charconv>
#include <thread>

#include "common/settings.hpp"
#include "dom0-mediator/transport/xen/xl_config.hpp"
#include "tools/cli/run.hpp"
#include "tools/cli/show.hpp"

namespace vmcg {
namespace {

constexpr int status_refused = 1;
constexpr int status_usage = 2;

// Such as 90, 90s, 500ms, 15m, 1h30m or 2d.
int64_t parse_duration_ms(const std::string& text) {
    static const std::map<std::string, double> units{{"ms", 1},    {"", 1e3},    {"s", 1e3},   {"m", 6e4},
                                                     {"min", 6e4}, {"h", 3.6e6}, {"d", 8.64e7}};
    constexpr double longest_ms = 3650 * 8.64e7;
    double total_ms = 0;
    for (size_t at = 0; at < text.size() && total_ms >= 0;) {
        const size_t number_end = std::min(text.find_first_not_of("0123456789.", at), text.size());
        const size_t unit_end = std::min(text.find_first_of("0123456789.", number_end), text.size());
        const auto unit = units.find(CLI::detail::trim_copy(text.substr(number_end, unit_end - number_end)));
        double number = 0;
        const bool valid =
            unit != units.end() && CLI::detail::lexical_cast(text.substr(at, number_end - at), number);
        total_ms = valid ? total_ms + number * unit->second : -1;
        at = unit_end;
    }
    if (total_ms < 1 || total_ms > longest_ms) {
        raise(fail("bad duration \"{}\": give a time from 1ms to 3650d, such as 30s, 15m or 1h30m",
                   printable(text)));
    }
    return static_cast<int64_t>(total_ms);
}

// Decimal, whatever zeroes it starts with. The mediator checks the range.
int parse_whole(std::string_view what, std::string_view text, std::string_view unit) {
    int number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc{} || (end != text.end() && std::string_view(end, text.end()) != unit)) {
        raise(fail("bad {} \"{}\": give a whole number", what, printable(text)));
    }
    return number;
}

Json report_config(const std::string& file) {
    const XlConfig config = must(read_xl_config(file));
    Json report{{"name", config.name}};
    const Settings settings = config.settings.value_or(Settings{});
    if (config.settings) {
        must(check_domain_name(config.name));
        if (settings.cap.value_or(0) != 0 && settings.reserve > settings.cap) {
            raise(fail("{}: the reservation of {}% is above the cap of {}%. Lower it, or raise the cap",
                       printable(file), settings.reserve.value_or(0), settings.cap.value_or(0)));
        }
    }
    for (const std::string& item : format_settings(settings)) {
        const std::string key = item.substr(0, item.find('='));
        const std::string value = item.substr(key.size() + 1);
        report[key] = key == "device" || key == "backend" ? Json(value) : Json::parse(value);
    }
    for (const std::string& note : ineffective_settings(settings)) {
        fmt::print(stderr, "vmcg: {}\n", note);
    }
    if (!config.settings) {
        fmt::print(stderr, "vmcg: {} has no vmcg line, so that guest gets no GPU\n", printable(file));
    }
    return report;
}

class Cli {
public:
    Cli() {
        app_.set_version_flag("--version", "vmcg " VMCG_RELEASE);
        app_.add_option("--socket", socket_, "The daemon's socket")
            ->envname("VMCG_SOCKET")
            ->type_name("PATH");
        app_.require_subcommand(0, 1)->fallthrough();
        app_.footer(
            "DOMAIN is a name or a domid. KEY is weight, cap, reserve, memory, device, screens, backend or "
            "owner.");
        reporter("list", "List the domains")->callback([this] {
            report({{"command", "list"}}, show_domains);
        });
        reporter("info", "Show the devices and the grant budget")->callback([this] {
            (json_ ? show_json : show_host)(probed_host());
        });
        add_sched_credit();
        add_credit_transfer();
        on_domain("attach", "Give a domain the GPU")->add_option("KEY=VALUE", settings_);
        on_domain("detach", "Take the GPU from a domain");
        on_domain("reset", "Give a domain a fresh worker; its programs lose their contexts");
        on_domain("forget", "Drop a domain's stored settings and transfers");
        add_run();
        CLI::App* check =
            app_.add_subcommand("check-config", "Print the name and vmcg settings of an xl.cfg file as JSON");
        check->add_option("FILE", file_)->required();
        check->callback([this] { show_json(report_config(file_)); });
    }

    int run(std::vector<std::string> words) {
        // What follows the first -- of a run is the program's, whatever it looks like.
        const auto dashes = std::ranges::find(words, "--");
        if (dashes != words.end() && std::find(words.begin(), dashes, "run") != dashes) {
            program_.assign(dashes + 1, words.end());
            words.erase(dashes, words.end());
        }
        std::ranges::reverse(words);
        try {
            app_.parse(words);
        } catch (const CLI::Success& request) {
            return app_.exit(request);
        } catch (const CLI::ParseError& error) {
            fmt::print(stderr, "vmcg: {}. See `vmcg --help`\n", printable(error.what()));
            return status_usage;
        }
        if (app_.get_subcommands().empty()) {
            fmt::print(stderr, "{}", app_.help());
            return status_usage;
        }
        return status_;
    }

private:
    using Text = std::optional<std::string>;

    CLI::App* reporter(const std::string& name, const std::string& help) {
        CLI::App* command = app_.add_subcommand(name, help);
        command->add_flag("--json", json_, "Print JSON");
        return command;
    }

    void report(const Json& request, void (*show)(const Json&)) const {
        (json_ ? show_json : show)(ask(socket_, request));
    }

    // The daemon finds out about OpenCL in the background, when it is first asked.
    Json probed_host() const {
        const auto probing = [](const Json& device) { return device["engines"]["compute"] == "probing"; };
        for (;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
            Json host = ask(socket_, {{"command", "info"}});
            if (std::none_of(host["devices"].begin(), host["devices"].end(), probing)) {
                return host;
            }
        }
    }

    CLI::App* on_domain(const std::string& name, const std::string& help) {
        CLI::App* command = app_.add_subcommand(name, help);
        command->add_option("DOMAIN", domain_)->required();
        return command->callback([this, name] {
            ask(socket_, {{"command", name}, {"domain", domain_}, {"settings", settings_}});
        });
    }

    void add_sched_credit() {
        CLI::App* command = reporter("sched-credit", "Show or set shares, as `xl sched-credit` does");
        CLI::Option* domain =
            command->add_option("-d,--domain", domain_, "The domain to show or change")->type_name("DOMAIN");
        const auto add_setting = [&](const std::string& flags, const std::string& key,
                                     const std::string& help) {
            const auto take = [this, key](const std::string& value) {
                settings_.push_back(key + "=" + value);
                if (value.find(',') != std::string::npos) {  // It would pass for several settings.
                    raise(fail("bad {} \"{}\": give a whole number", key, printable(value)));
                }
            };
            command->add_option_function<std::string>(flags, take, help)->needs(domain)->type_name("N");
        };
        add_setting("-w,--weight", "weight", "1 to 65535; the default is 256");
        add_setting("-c,--cap", "cap", "The most that it may use, in percent of the device; 0 for no cap");
        add_setting("--reserve", "reserve", "The least that it gets when busy, in percent of the device");
        CLI::Option* params = command->add_flag("-s,--schedparam")
                                  ->description("Show or set the scheduler's own parameters")
                                  ->excludes(domain);
        command->add_option("-t,--tslice_ms", tslice_, "The length of a turn, 1 to 1000")
            ->needs(params)
            ->type_name("MS");
        command->add_option("-r,--ratelimit_us", ratelimit_, "How long a turn is safe: 0, or 100 to 500000")
            ->needs(params)
            ->type_name("US");
        command->callback([this, domain, params] {
            if (*params) {
                return timing();
            }
            if (!settings_.empty()) {
                ask(socket_, {{"command", "set"}, {"domain", domain_}, {"settings", settings_}});
            } else {
                report(*domain ? Json{{"command", "list"}, {"domain", domain_}} : Json{{"command", "list"}},
                       show_shares);
            }
        });
    }

    void timing() const {
        Json request{{"command", "set-timing"}};
        if (tslice_) {
            request["tslice_ms"] = parse_whole("tslice", *tslice_, "ms");
        }
        if (ratelimit_) {
            request["ratelimit_us"] = parse_whole("ratelimit", *ratelimit_, "us");
        }
        if (tslice_ || ratelimit_) {
            ask(socket_, request);
        } else {
            report({{"command", "timing"}}, show_timing);
        }
    }

    void add_credit_transfer() {
        CLI::App* command = reporter("credit-transfer",
                                     "Give a part of one domain's credit to another, or list such transfers");
        CLI::Option* from = command->add_option("FROM", domain_);
        command->add_option("TO", taker_);
        from->needs(command->add_option("PERCENT", percent_, "Of FROM's credit income; 0 ends the transfer"));
        command->add_option("--for", duration_, "End it after this long, such as 90s or 2h")
            ->needs(from)
            ->type_name("DURATION");
        command->callback([this, from] {
            if (!*from) {
                return report({{"command", "transfers"}}, show_transfers);
            }
            Json request{{"command", "set-transfer"},
                         {"from", domain_},
                         {"to", taker_},
                         {"percent", parse_whole("percentage", percent_, "%")}};
            if (duration_) {
                request["for_ms"] = parse_duration_ms(*duration_);
            }
            ask(socket_, request);
        });
    }

    void add_run() {
        CLI::App* command =
            app_.add_subcommand("run", "Run a program as a local domain, and return its status");
        command->add_option("--name", name_, "Runs that share a name share a domain")->type_name("NAME");
        command->add_option("KEY=VALUE", settings_);
        command->footer("The program follows --:\n  vmcg run --name desk weight=512 -- PROGRAM [ARG]...");
        command->callback([this] {
            if (program_.empty()) {
                throw CLI::ValidationError("run needs a program, after --");
            }
            status_ = run_program({socket_, name_, settings_, program_});
        });
    }

    CLI::App app_{"Controls how vmcgd shares GPUs among domains.", "vmcg"};
    std::string socket_;
    bool json_ = false;
    std::string domain_;
    std::string taker_;
    std::string percent_;
    std::string file_;
    Text name_;
    Text duration_;
    Text tslice_;
    Text ratelimit_;
    std::vector<std::string> settings_;
    std::vector<std::string> program_;
    int status_ = 0;
};

}  // namespace
}  // namespace vmcg

int main(int argc, char** argv) try {
    const int status = vmcg::Cli().run({argv + 1, argv + argc});
    if (std::fflush(stdout) != 0) {
        vmcg::raise(vmcg::fail_errno("cannot write the output"));
    }
    return status;
} catch (const std::exception& error) {
    std::fprintf(stderr, "vmcg: %s\n", error.what());
    return vmcg::status_refused;
}
