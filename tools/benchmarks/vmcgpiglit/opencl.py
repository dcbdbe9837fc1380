"""Runs piglit's cl tests on PoCL itself, then runs those that passed there under `vmcg run`. Fails if under
98% of them pass. Every api and custom test is run, and a random sample of the program tests."""

import argparse
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from vmcgbench.backends import Backend, Daemon
from vmcgbench.opencl import NativePocl
from vmcgbench.system import BUILD, BenchError, progress, run_main

from . import cases, runner
from .cases import Case
from .results import Results

REQUIRED_RATIO = 0.98
QUICK_PROGRAM_TESTS = 12
QUICK_TEST_S = 2.0
OUR_TIMEOUT_FACTOR = 3


def prove_platform(backend: Backend) -> None:
    """Piglit uses every platform that it finds, so the wanted one must be the only one."""
    name = backend.platform
    listed = subprocess.run(backend.command(["clinfo", "--list"]), capture_output=True, text=True).stdout
    if listed.count("Platform #") != 1 or name not in listed or "Device #0" not in listed:
        raise BenchError(f"{backend.label} does not show one platform, {name}, with a device:\n{listed}")


def run_side(backend: Backend, todo: Sequence[Case], results: Results, timeout_s: float) -> None:
    with backend:
        prove_platform(backend)
        for index, case in enumerate(todo, 1):
            results.record(case.name, runner.run(backend, case, timeout_s))
            if index % 25 == 0:
                progress(f"{backend.label}: {index}/{len(todo)}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/piglit cl", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=1000, help="program tests to draw (default: all)")
    add("--seed", type=int, default=1, help="of the draw (default 1)")
    add("--match", default="", metavar="TEXT", help="only the drawn tests with TEXT in their names")
    add("--results", type=Path, default=BUILD / "piglit-cl", metavar="DIR",
        help="where outcomes are kept; PoCL's are reused (default build/piglit-cl)")
    add("--failed", action="store_true", help="keep VMCG's passes too, and run only the rest")
    add("--native-only", action="store_true", help="stop after PoCL")
    add("--write-sample", type=Path, metavar="FILE", help="write quick tests that pass on PoCL to FILE, and stop")
    add("--timeout", type=float, default=120, metavar="SECONDS",
        help=f"for one test on PoCL; VMCG gets {OUR_TIMEOUT_FACTOR} times that (default 120)")
    arguments = parser.parse_args()
    if arguments.count < 0 or arguments.timeout <= 0:
        parser.error("--count must be at least 0, and --timeout above 0")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    listed = sorted(cases.from_profile("cl"), key=lambda case: case.name)
    programs = [case for case in listed if case.name.startswith("program@")]
    others = [case for case in listed if case not in programs]
    # A prefix of one shuffle, so that a larger --count reuses the results of a smaller one.
    random.Random(arguments.seed).shuffle(programs)
    drawn = [case for case in others + programs[:arguments.count] if arguments.match in case.name]
    arguments.results.mkdir(parents=True, exist_ok=True)

    native = Results(arguments.results / "native.jsonl")
    with tempfile.TemporaryDirectory(prefix="vmcg-pocl-") as cache:
        run_side(NativePocl(cache), [case for case in drawn if case.name not in native], native,
                 arguments.timeout)
    print(f"PoCL: {len(drawn)} of {len(listed)} tests drawn with seed {arguments.seed}:",
          dict(Counter(native[case.name].status for case in drawn)), flush=True)
    expected = [case for case in drawn if native.passed(case)]
    if not expected:
        raise BenchError("no drawn test passes on PoCL: raise --count or loosen --match")
    if arguments.write_sample:
        quick = [case for case in expected if case in programs and native[case.name].seconds < QUICK_TEST_S]
        sample = [case for case in expected if case in others] + quick[:QUICK_PROGRAM_TESTS]
        cases.write_sample(arguments.write_sample, sample, "PoCL", "tools/piglit cl")
    if arguments.write_sample or arguments.native_only:
        return 0

    ours = Results(arguments.results / "vmcg.jsonl")
    todo = [case for case in expected if not (arguments.failed and ours.passed(case))]
    run_side(Daemon(), todo, ours, arguments.timeout * OUR_TIMEOUT_FACTOR)
    failures = [case for case in expected if not ours.passed(case)]
    for case in failures:
        print(f"{ours[case.name].status:8} {case.name}")
    ratio = 1 - len(failures) / len(expected)
    print(f"vmcg: {len(expected) - len(failures)} of {len(expected)} pass, {ratio:.2%} "
          f"(at least {REQUIRED_RATIO:.0%} must). The output of failures is in {ours.path}")
    return 0 if ratio >= REQUIRED_RATIO else 1


if __name__ == "__main__":
    run_main("piglit", main)
