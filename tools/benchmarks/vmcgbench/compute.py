"""The cost of virtualising OpenCL: natively and through VMCG, and PoCL-Remote beside its own PoCL."""

import contextlib
import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .backends import Backend, Daemon
from .figures import Figure, Result, Target, number, ratio, table
from .opencl import NativePocl, PoclRemote
from .system import BUILD, BenchError, built, end_group, progress

REMOTE_PREFIX = BUILD / "pocl-remote"
RUN_LIMIT_S = 300
REMOTE_LIMIT_S = 60
COPY_GB = (64 << 20) / 1e9
KERNEL_BOUND = Target(least=0.97)


@dataclass(frozen=True)
class Workload:
    title: str
    target: Target  # of VMCG over native
    per_step: float = 1  # turns vmcg-clload's rate into the title's unit
    clpeak: str = ""  # the option of one of clpeak's tests, in place of vmcg-clload
    beats_remote: bool = False


WORKLOADS = {
    "clpeak-sp": Workload("clpeak, float16 GFLOPS", KERNEL_BOUND, clpeak="--compute-sp"),
    "clpeak-bandwidth": Workload("clpeak, float16 global GB/s", KERNEL_BOUND, clpeak="--global-bandwidth"),
    "gemm": Workload("CLBlast SGEMM 1024, GFLOPS", KERNEL_BOUND, 2 * 1024 ** 3 / 1e9),
    "kernel": Workload("integer kernels a second", KERNEL_BOUND),
    "launch": Workload("tiny launches with a read, a second", Target(least=0.7), beats_remote=True),
    "write": Workload("64 MiB writes, GB/s", Target(least=0.5), COPY_GB, beats_remote=True),
    "read": Workload("64 MiB reads, GB/s", Target(least=0.5), COPY_GB, beats_remote=True),
}


def output_of(command: Sequence[str], limit_s: float) -> str:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE, text=True, errors="replace", process_group=0)
    try:
        output, errors = process.communicate(timeout=limit_s)
    except subprocess.TimeoutExpired:
        raise BenchError(f"it did not end within {limit_s:g} s") from None
    finally:
        end_group(process)
    if process.returncode != 0:
        raise BenchError(f"it ended with status {process.returncode}: {errors.strip()[-200:]}")
    return output


def run_once(backend: Backend, name: str, seconds: float) -> float:
    workload = WORKLOADS[name]
    limit_s = seconds + (REMOTE_LIMIT_S if isinstance(backend, PoclRemote) else RUN_LIMIT_S)
    if workload.clpeak:
        output = output_of(backend.command(["clpeak", workload.clpeak], "bench"), limit_s)
        found = re.search(r"float16 *: ([\d.]+)", output)
        if not found or f"Platform: {backend.platform}" not in output:
            raise BenchError(f"clpeak gave no figure on {backend.platform}: {output.strip()[-200:]}")
        return float(found[1])
    program = [built("bin/vmcg-clload"), name, "--seconds", str(seconds), "--expect-platform", backend.platform]
    return float(json.loads(output_of(backend.command(program, "bench"), limit_s))["rate"]) * workload.per_step


def measure(name: str, backends: Sequence[Backend], rounds: int, seconds: float,
            notes: list[str]) -> dict[str, list[float]]:
    """A peer that fails is left out, with a note. Our own failure is an error."""
    rates: dict[str, list[float]] = {backend.label: [] for backend in backends}
    for index in range(rounds):
        first = index % len(backends)
        for backend in [*backends[first:], *backends[:first]]:
            try:
                if backend.label in rates:
                    if isinstance(backend, PoclRemote) and not backend.alive():
                        backend.start()
                    rates[backend.label].append(run_once(backend, name, seconds))
            except BenchError as error:
                if backend.label in ("native", "vmcg"):
                    raise BenchError(f"{name} failed ({backend.label}): {error}") from None
                notes.append(f"{name} has no result through PoCL-Remote ({backend.label}): {error}")
                del rates["remote"], rates["remote's native"]
        progress(f"compute {name} {index + 1}/{rounds}: "
                 + ", ".join(f"{label} {number(runs[-1])}" for label, runs in rates.items()))
    return rates


def summarise(workload: Workload, rates: dict[str, list[float]]) -> list[Figure]:
    def of_rounds(name: str, samples: list[float], target: Target | None = None) -> Figure:
        return Figure(name, median(samples), target, samples)

    ours = list(map(ratio, rates["vmcg"], rates["native"]))
    figures = [of_rounds("native", rates["native"]), of_rounds("vmcg/native", ours, workload.target)]
    if "remote" in rates:
        theirs = list(map(ratio, rates["remote"], rates["remote's native"]))
        figures += [of_rounds("remote/its native", theirs),
                    of_rounds("ours/theirs", list(map(ratio, ours, theirs)),
                              Target(least=1) if workload.beats_remote else None)]
    return figures


def remote_pair(servers: contextlib.ExitStack, prefix: Path, notes: list[str]) -> list[Backend]:
    if not (prefix / "bin/pocld").exists():
        tool = "micromamba" if shutil.which("micromamba") else "conda"
        notes.append(f"PoCL-Remote is not installed. To compare with it: {tool} create -p {prefix} "
                     "-c conda-forge pocl-remote pocl-cpu")
        return []
    try:
        remote = servers.enter_context(PoclRemote(prefix))
    except BenchError as error:
        notes.append(f"PoCL-Remote gives no result: {error}")
        return []
    return [NativePocl(str(remote.folder / "native"), remote.icd, "remote's native"), remote]


def run(names: Sequence[str], rounds: int, seconds: float, remote_prefix: Path) -> Result:
    notes = [f"Medians (least..most) of {rounds} rounds of {seconds:g} s; clpeak times itself. "
             "vmcg-clload checked its results."]
    with contextlib.ExitStack() as servers:
        cache = servers.enter_context(tempfile.TemporaryDirectory(prefix="vmcg-pocl-"))
        daemon = servers.enter_context(Daemon())
        daemon.vmcg("attach", "bench")  # so that its worker, like the others' folders, keeps its kernels
        backends = [NativePocl(cache), daemon, *remote_pair(servers, remote_prefix, notes)]
        rates = {name: measure(name, backends, rounds, seconds, notes) for name in names}
    figures = {name: summarise(WORKLOADS[name], rates[name]) for name in names}
    columns = [figure.name for figure in max(figures.values(), key=len)]
    rows = [["workload", *columns]]
    rows += [[WORKLOADS[name].title, *(figure.text() for figure in row), *["-"] * (len(columns) - len(row))]
             for name, row in figures.items()]
    data = {name: {"rates": rates[name], "figures": [figure.as_json() for figure in row]}
            for name, row in figures.items()}
    return Result("\n".join([table(rows), "", *notes]),
                  {"rounds": rounds, "seconds": seconds, "workloads": data, "notes": notes})
