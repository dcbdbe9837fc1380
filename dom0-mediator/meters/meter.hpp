// Measures a worker's device time from outside, so that a guest which controls it cannot hide any.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>

#include "common/fd.hpp"
#include "common/rate_limit.hpp"

namespace vmcg {

// One worker's meter. It is made before the worker starts, and destroyed after it is reaped.
class Meter {
public:
    virtual ~Meter() = default;
    // The descriptor of a cgroup.procs file that the worker must join, or -1.
    virtual int cgroup_procs() const { return -1; }
    virtual void started(pid_t /*worker*/) {}
    // The total so far, or nothing while the device has no counters. `thorough` readings come a few
    // times a second, and may add what is too dear to read for every decision.
    virtual std::optional<Nanos> read(bool thorough) = 0;
};

// The CPU time of a worker and its children, divided by the cores that they may use.
std::unique_ptr<Meter> cpu_meter();
// Whether those meters count by cgroup v2, and not by the process's clock.
bool cpu_meter_has_cgroups();
int cpu_meter_cores();

// The driver's counters for the open render node, of which the worker is given a copy.
std::unique_ptr<Meter> fdinfo_meter(Fd render_node);

}  // namespace vmcg
