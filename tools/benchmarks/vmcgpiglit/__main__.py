"""Runs a random sample of piglit's opengl and shader tests on virgl_test_server, then runs those that
passed there under `vmcg run`. Fails if under 99.5% of them pass. For OpenCL, see `tools/piglit cl --help`."""

import argparse
import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vmcgbench.backends import Daemon, Peer, Server
from vmcgbench.system import BUILD, BenchError, progress, run_main

from . import cases, runner
from .cases import Case
from .results import Results

REQUIRED_RATIO = 0.995
QUICK_SAMPLE_SIZE = 150
QUICK_TEST_S = 1.0
# A test must not fail on our side only because it came close to the limit on the peer's.
OUR_TIMEOUT_FACTOR = 3


def run_side(server: Server, todo: list[Case], results: Results, jobs: int, timeout_s: float) -> None:
    if not todo:
        return
    lock = threading.Lock()
    counts: Counter[str] = Counter()

    def run_one(case: Case) -> None:
        with lock:
            if not server.alive():
                if isinstance(server, Daemon):
                    raise BenchError(f"vmcgd died. Its log ends:\n{server.log()[-2000:]}")
                server.start()
        outcome = runner.run(server, case, timeout_s)
        with lock:
            results.record(case.name, outcome)
            counts[outcome.status] += 1
            if counts.total() % 100 == 0 or counts.total() == len(todo):
                progress(f"{server.label}: {counts.total()}/{len(todo)} {dict(counts)}")

    with server, ThreadPoolExecutor(jobs) as pool:
        progress(f"{server.label}: {len(todo)} tests on {runner.prove_virgl(server)}")
        try:
            list(pool.map(run_one, todo))
        finally:
            pool.shutdown(cancel_futures=True)


def report(expected: list[Case], ours: Results) -> int:
    failures = [case for case in expected if not ours.passed(case)]
    for case in failures:
        print(f"{ours[case.name].status:8} {case.name}")
    ratio = 1 - len(failures) / len(expected)
    print(f"vmcg: {len(expected) - len(failures)} of {len(expected)} pass, {ratio:.2%} "
          f"(at least {REQUIRED_RATIO:.1%} must). The output of failures is in {ours.path}")
    return 0 if ratio >= REQUIRED_RATIO else 1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/piglit", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=4000, help="tests to draw; some 85%% pass on the peer (default 4000)")
    add("--seed", type=int, default=1, help="of the draw (default 1)")
    add("--match", default="", metavar="TEXT", help="only the drawn tests with TEXT in their names")
    add("--results", type=Path, default=BUILD / "piglit", metavar="DIR",
        help="where outcomes are kept; the peer's are reused (default build/piglit)")
    add("--failed", action="store_true", help="keep VMCG's passes too, and run only the rest")
    add("--peer-only", action="store_true", help="stop after the peer")
    add("--write-sample", type=Path, metavar="FILE",
        help=f"write {QUICK_SAMPLE_SIZE} quick tests that pass on the peer to FILE, and stop")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="tests at once (default: cores)")
    add("--timeout", type=float, default=30, metavar="SECONDS",
        help=f"for one test on the peer; VMCG gets {OUR_TIMEOUT_FACTOR} times that (default 30)")
    arguments = parser.parse_args()
    if min(arguments.count, arguments.jobs, arguments.timeout) <= 0:
        parser.error("--count, --jobs and --timeout must be above 0")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    listed = sorted(cases.from_profile("opengl") + cases.from_profile("shader"), key=lambda case: case.name)
    # A prefix of one shuffle, so that a larger --count reuses the results of a smaller one.
    random.Random(arguments.seed).shuffle(listed)
    drawn = [case for case in listed[:arguments.count] if arguments.match in case.name]
    arguments.results.mkdir(parents=True, exist_ok=True)

    peer = Results(arguments.results / "peer.jsonl")
    run_side(Peer(), [case for case in drawn if case.name not in peer], peer, arguments.jobs,
             arguments.timeout)
    print(f"peer: {len(drawn)} of {len(listed)} tests drawn with seed {arguments.seed}:",
          dict(Counter(peer[case.name].status for case in drawn)), flush=True)
    expected = [case for case in drawn if peer.passed(case)]
    if not expected:
        raise BenchError("no drawn test passes on the peer: raise --count or loosen --match")
    if arguments.write_sample:
        quick = [case for case in expected if peer[case.name].seconds < QUICK_TEST_S][:QUICK_SAMPLE_SIZE]
        cases.write_sample(arguments.write_sample, sorted(quick, key=lambda case: case.name))
    if arguments.write_sample or arguments.peer_only:
        return 0

    ours = Results(arguments.results / "vmcg.jsonl")
    todo = [case for case in expected if not (arguments.failed and ours.passed(case))]
    run_side(Daemon(), todo, ours, arguments.jobs, arguments.timeout * OUR_TIMEOUT_FACTOR)
    return report(expected, ours)


if __name__ == "__main__":
    run_main("piglit", main)
