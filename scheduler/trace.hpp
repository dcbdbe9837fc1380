// A text record of the calls made on one Scheduler, which `vmcg-sim replay` runs again.
//
// A Scheduler that is given a TraceSink writes it. The first line is kTraceHeader. Each of the others
// is one accepted call: a word, the time, and the fields below, with times in nanoseconds.
//
//   params   TSLICE RATELIMIT OVERLAP OVERRUN        (always the first)
//   add      ID WEIGHT CAP RESERVE DEBT CAP_DEBT RESERVE_DEBT NAME
//   remove   ID
//   share    ID WEIGHT CAP RESERVE
//   transfer FROM TO PERCENT
//   want     ID
//   yielded  ID WANTS_MORE
//   used     ID MEASURED
//   settle                                           (account() or ledger())
//   decide   [ID LEASE URGENT]...                    (LEASE: 0 None, 1 Turn, 2 Standing)
//
// In NAME, which is in double quotes, `%XX` stands for a byte that is not a letter, a digit or in `-_.`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/scheduler.hpp"

namespace vmcg::sched {

inline constexpr std::string_view kTraceHeader = "vmcg-trace 1";

enum class Call : std::uint8_t { Params, Add, Remove, Share, Transfer, Want, Yielded, Used, Settle, Decide };

struct TraceRecord {
    Call call = Call::Settle;
    Time now{};
    std::vector<std::int64_t> fields;
    std::string name;

    bool operator==(const TraceRecord&) const = default;
};

[[nodiscard]] TraceRecord decide_record(Time now, std::span<const Decision> decisions);
[[nodiscard]] std::string format_record(const TraceRecord& record);
// Nothing if the line is not a record with the right number of fields, each from 0 to 2^62.
[[nodiscard]] std::optional<TraceRecord> parse_record(std::string_view line);

}  // namespace vmcg::sched
