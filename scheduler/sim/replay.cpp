#include "scheduler/sim/replay.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <istream>
#include <limits>
#include <optional>
#include <stdexcept>
#include <vector>

#include "scheduler/trace.hpp"

namespace vmcg::sim {
namespace {

using namespace sched;

class Player {
public:
    Replay play(std::istream& trace) {
        if (read_line(trace) != kTraceHeader) {
            fail(fmt::format("a trace of this version begins with \"{}\"", kTraceHeader));
        }
        while (const auto line = read_line(trace)) {
            const auto record = parse_record(*line);
            if (!record) {
                fail(fmt::format("{:?} is not a call with the right fields", line->substr(0, 60)));
            }
            apply(*record);
            ++result_.calls;
        }
        if (!scheduler_) {
            fail("the trace ends before its \"params\" line");
        }
        while (!names_.empty()) {
            close(*scheduler_, names_.begin()->first);
        }
        result_.length = now_ - began_.value_or(now_);
        return result_;
    }

private:
    [[noreturn]] void fail(const std::string& cause) const {
        throw std::runtime_error(fmt::format("line {}: {}", line_number_, cause));
    }

    void accept(const std::optional<Refusal>& refusal) const {
        if (refusal) {
            fail(fmt::format("the scheduler refuses this call: {:?}", refusal->message));
        }
    }

    std::optional<std::string_view> read_line(std::istream& trace) {
        ++line_number_;
        trace.getline(buffer_.data(), static_cast<std::streamsize>(buffer_.size()));
        if (trace.bad()) {
            fail("it cannot be read");
        }
        if (trace.eof()) {
            result_.cut_short = trace.gcount() > 0;
            return std::nullopt;
        }
        if (trace.fail()) {
            fail(fmt::format("it is longer than {} bytes", kLongestTraceLine));
        }
        return std::string_view(buffer_.data(), static_cast<std::size_t>(trace.gcount()) - 1);
    }

    [[nodiscard]] int small(std::int64_t field) const {
        if (field > std::numeric_limits<int>::max()) {
            fail(fmt::format("{} is too large", field));
        }
        return static_cast<int>(field);
    }

    [[nodiscard]] DomainId known(std::int64_t field) const {
        const auto id = static_cast<DomainId>(small(field));
        if (!names_.contains(id)) {
            fail(fmt::format("there is no domain {} at this point", id));
        }
        return id;
    }

    [[nodiscard]] Share share(const TraceRecord& record) const {
        return {small(record.fields[1]), small(record.fields[2]), small(record.fields[3])};
    }

    void apply(const TraceRecord& record) {
        const std::vector<std::int64_t>& fields = record.fields;
        now_ = std::max(now_, record.now);
        if (!scheduler_) {
            if (record.call != Call::Params) {
                fail("the first call must be \"params\"");
            }
            scheduler_.emplace("the device");
        }
        Scheduler& scheduler = *scheduler_;
        switch (record.call) {
            case Call::Params:
                return accept(scheduler.set_params(record.now, {Duration(fields[0]), Duration(fields[1]),
                                                                fields[2] != 0, Duration(fields[3])}));
            case Call::Add:
                return add(scheduler, record);
            case Call::Remove:
                now_ = record.now;
                return close(scheduler, known(fields[0]));
            case Call::Share:
                return accept(scheduler.set_share(record.now, known(fields[0]), share(record)));
            case Call::Transfer:
                return accept(
                    scheduler.set_transfer(record.now, known(fields[0]), known(fields[1]), small(fields[2])));
            case Call::Want:
                return scheduler.want(record.now, known(fields[0]));
            case Call::Yielded:
                return scheduler.yielded(record.now, known(fields[0]), fields[1] != 0);
            case Call::Used:
                return scheduler.used(record.now, known(fields[0]), Duration(fields[1]));
            case Call::Settle:
                scheduler.ledger(record.now);
                return;
            case Call::Decide:
                return compare(record, decide_record(record.now, scheduler.decide(record.now)));
        }
    }

    void add(Scheduler& scheduler, const TraceRecord& record) {
        const std::vector<std::int64_t>& fields = record.fields;
        const auto added = scheduler.add(record.now, record.name, share(record),
                                         {Duration(fields[4]), Duration(fields[5]), Duration(fields[6])});
        if (const auto* refusal = std::get_if<Refusal>(&added)) {
            accept(*refusal);
        }
        const DomainId id = std::get<DomainId>(added);
        if (id != fields[0]) {
            fail(fmt::format("it adds domain {} where the next is {}, so lines are missing", fields[0], id));
        }
        names_[id] = record.name;
        began_ = began_.value_or(record.now);
    }

    void close(Scheduler& scheduler, DomainId id) {
        const Account account = scheduler.account(now_, id);
        Replay::Totals& totals = result_.domains[names_.at(id)];
        if (account.charged < Duration{} || account.charged > Duration::max() - totals.charged) {
            fail(fmt::format("domain {} has used more time than can be counted", id));
        }
        totals.charged += account.charged;
        totals.held += std::min(account.held, Duration::max() - totals.held);
        totals.waited += std::min(account.waited, Duration::max() - totals.waited);
        scheduler.remove(now_, id);
        names_.erase(id);
    }

    void compare(const TraceRecord& recorded, const TraceRecord& replayed) {
        ++result_.decisions;
        if (recorded != replayed && result_.differences++ == 0) {
            result_.first_difference = fmt::format(R"(line {}: recorded "{}", replayed "{}")", line_number_,
                                                   format_record(recorded), format_record(replayed));
        }
    }

    std::vector<char> buffer_ = std::vector<char>(kLongestTraceLine + 1);
    std::size_t line_number_ = 0;
    std::optional<Scheduler> scheduler_;
    std::map<DomainId, std::string> names_;
    std::optional<Time> began_;
    Time now_{};
    Replay result_;
};

}  // namespace

Replay replay(std::istream& trace) {
    return Player().play(trace);
}

}  // namespace vmcg::sim
