#include "tools/cli/show.hpp"

#include <vector>

namespace vmcg {
namespace {

struct Column {
    std::string title;
    size_t width = 0;
    bool left = false;
};

using Row = std::vector<std::string>;

// Columns grow to fit what is in them.
void show_table(std::vector<Column> columns, std::vector<Row> rows) {
    Row& titles = *rows.emplace(rows.begin());
    for (const Column& column : columns) {
        titles.push_back(column.title);
    }
    for (const Row& row : rows) {
        for (size_t i = 0; i < columns.size(); ++i) {
            columns[i].width = std::max(columns[i].width, row[i].size());
        }
    }
    for (const Row& row : rows) {
        std::string line;
        for (size_t i = 0; i < columns.size(); ++i) {
            line +=
                fmt::format(fmt::runtime(columns[i].left ? "{:<{}} " : "{:>{}} "), row[i], columns[i].width);
        }
        fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
    }
}

std::string text(const Json& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string seconds(const Json& nanoseconds) {
    return fmt::format("{:.1f}", nanoseconds.get<double>() / 1e9);
}

std::string mebibytes(const Json& bytes) {
    return fmt::format("{:.0f}", bytes.get<double>() / (1U << 20));
}

// The first four are those of `xl sched-credit`, with its widths.
std::vector<Column> share_columns() {
    return {{"Name", 33, true}, {"ID", 4}, {"Weight", 6}, {"Cap", 4}, {"Reserve"}, {"Share", 6}};
}

Row share_row(const Json& domain) {
    return {text(domain["name"]),    text(domain["domid"]),
            text(domain["weight"]),  text(domain["cap"]),
            text(domain["reserve"]), fmt::format("{:.1f}%", 100 * domain["entitlement"].get<double>())};
}

}  // namespace

void show_json(const Json& report) {
    fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));
}

void show_domains(const Json& domains) {
    std::vector<Column> columns = share_columns();
    columns[0].width = 16;
    columns.insert(
        columns.end(),
        {{"Device", 6, true}, {"State", 9, true}, {"Time(s)"}, {"Lent(s)"}, {"Borrowed(s)"}, {"Mem(MiB)"}});
    std::vector<Row> rows;
    for (const Json& domain : domains) {
        Row& row = rows.emplace_back(share_row(domain));
        row.insert(row.end(), {text(domain["device"]), text(domain["state"]), seconds(domain["gpu_time_ns"]),
                               seconds(domain["lent_ns"]), seconds(domain["borrowed_ns"]),
                               mebibytes(domain["memory_bytes"])});
    }
    show_table(columns, rows);
}

void show_shares(const Json& domains) {
    std::vector<Row> rows;
    for (const Json& domain : domains) {
        rows.push_back(share_row(domain));
    }
    show_table(share_columns(), rows);
}

void show_host(const Json& host) {
    fmt::print("vmcgd {}, {} transport, protocol version {}\n", text(host["version"]),
               text(host["transport"]), text(host["protocol_version"]));
    for (const Json& device : host["devices"]) {
        fmt::print("{}: {} ({}), {} domains\n  meter: {}", text(device["name"]),
                   device["software"] ? "a software device, not a GPU" : text(device["path"]),
                   text(device["driver"]), text(device["domains"]), text(device["meter"]));
        if (device.contains("meter_source")) {
            fmt::print(" (by {}, over {} cores)", text(device["meter_source"]), text(device["cores"]));
        }
        fmt::print("\n");
        for (const auto& [engine, kind] : device["engines"].items()) {
            fmt::print("  {}: {}\n", engine, text(kind));
        }
    }
    const Json& budget = host["grant_budget"];
    fmt::print("grant budget: {} of {} MiB in {} windows; {}\n", mebibytes(budget["used_bytes"]),
               mebibytes(budget["total_bytes"]), text(budget["windows"]),
               budget["next_window_bytes"] == 0
                   ? "no more fit"
                   : fmt::format("the next gets {} MiB", mebibytes(budget["next_window_bytes"])));
    show_timing(host["scheduler"]);
}

void show_timing(const Json& timing) {
    fmt::print("scheduler: tslice={}ms ratelimit={}us\n", text(timing["tslice_ms"]),
               text(timing["ratelimit_us"]));
}

void show_transfers(const Json& transfers) {
    std::vector<Row> rows;
    for (const Json& transfer : transfers) {
        const Json& left = transfer["remaining_ms"];
        rows.push_back({text(transfer["from"]), text(transfer["to"]), text(transfer["percent"]),
                        left.is_null() ? "-" : fmt::format("{:.0f}", left.get<double>() / 1e3),
                        transfer["active"] ? "active" : "dormant"});
    }
    show_table({{"From", 16, true}, {"To", 16, true}, {"Percent"}, {"Left(s)"}, {"State", 0, true}}, rows);
}

}  // namespace vmcg
