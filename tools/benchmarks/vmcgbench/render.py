"""The cost of virtualisation: four workloads natively, through VMCG and through the peer."""

import contextlib
from collections.abc import Callable, Sequence
from statistics import median

from .backends import Backend, Daemon, Native, Peer
from .figures import Figure, Result, Target, ratio, table
from .guests import Report, run_alone
from .system import BenchError, progress

WORKLOADS = {
    "shader": "shader-bound",
    "draws": "2,000 draws a frame",
    "upload": "4 MiB upload a frame",
    "readback": "read back every frame",
}
PATHS: dict[str, Callable[[], Backend]] = {"native": Native, "vmcg": Daemon, "peer": Peer}
TARGETS = {("shader", "vmcg", "native"): Target(least=0.90),
           **{(workload, "vmcg", "peer"): Target(least=1.0) for workload in WORKLOADS}}
COMPARISONS = [("vmcg", "native"), ("peer", "native"), ("vmcg", "peer")]


def measure(workload: str, backends: Sequence[Backend], rounds: int,
            seconds: float) -> dict[str, list[Report]]:
    reports: dict[str, list[Report]] = {backend.label: [] for backend in backends}
    for index in range(rounds):
        # The order rotates, so that no path always follows the same one.
        first = index % len(backends)
        for backend in [*backends[first:], *backends[:first]]:
            reports[backend.label].append(run_alone(backend, [workload], seconds))
        progress(f"render {workload} {index + 1}/{rounds}: "
                 + ", ".join(f"{label} {runs[-1]['fps']:.1f} fps" for label, runs in reports.items()))
    checksums = {label: {run["checksum"] for run in runs} for label, runs in reports.items()}
    if len(set().union(*checksums.values())) != 1:
        raise BenchError(f"{workload} does not draw the same pixels on every path: {checksums}")
    return reports


def summarise(workload: str, reports: dict[str, list[Report]]) -> list[Figure]:
    """Ratios are taken within a round, where the machine's speed has had least time to drift."""
    fps = {label: [run["fps"] for run in runs] for label, runs in reports.items()}
    figures = [Figure("native fps", median(fps["native"]), None, fps["native"])]
    for ours, theirs in COMPARISONS:
        if ours in fps and theirs in fps:
            ratios = list(map(ratio, fps[ours], fps[theirs]))
            target = TARGETS.get((workload, ours, theirs))
            figures.append(Figure(f"{ours}/{theirs}", median(ratios), target, ratios))
    return figures


def run(workloads: Sequence[str], paths: Sequence[str], rounds: int, seconds: float) -> Result:
    with contextlib.ExitStack() as servers:
        backends = [servers.enter_context(make()) for path, make in PATHS.items()
                    if path == "native" or path in paths]
        reports = {workload: measure(workload, backends, rounds, seconds) for workload in workloads}
    figures = {workload: summarise(workload, reports[workload]) for workload in workloads}
    renderers = {label: runs[0]["renderer"] for label, runs in reports[workloads[0]].items()}

    rows = [["workload", *(figure.name for figure in figures[workloads[0]])]]
    rows += [[WORKLOADS[workload], *(figure.text() for figure in row)] for workload, row in figures.items()]
    notes = [f"Medians (least..most) of {rounds} rounds of {seconds:g} s. Every path drew the same pixels.",
             "Targets: level with the peer on every workload, and 0.90 of native when shader-bound.",
             *(f"{label}: {renderer}" for label, renderer in renderers.items())]
    data = {workload: {"checksum": reports[workload]["native"][0]["checksum"],
                       "fps": {label: [run["fps"] for run in runs]
                               for label, runs in reports[workload].items()},
                       "figures": [figure.as_json() for figure in row]} for workload, row in figures.items()}
    return Result("\n".join([table(rows), "", *notes]),
                  {"rounds": rounds, "seconds": seconds, "renderers": renderers, "workloads": data})
