"""VMCG's benchmarks, each beside native rendering or its peer, virgl_test_server, in one run.

  render     the cost of virtualisation on four workloads (2 minutes)
  compute    the same for OpenCL, beside PoCL-Remote if that is installed (15 minutes)
  fairness   weights, caps, reservations, transfers and latency on real programs (20 minutes)
  scheduler  the cost of a decision, and other policies, in the simulator

A missed target is printed, and does not change the exit status. A run that fails gives status 1."""

import argparse
import json
from pathlib import Path

from . import compute, fairness, render, scheduler
from .figures import Result
from .mixes import FULL_SECONDS, MIXES, Setup
from .system import run_main

NAMES = ["render", "compute", "fairness", "scheduler"]
RENDER_SECONDS = 1.6
MAX_SECONDS = 3600


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run (default: all)")
    parser.add_argument("--json", action="store_true", help="print one object, with a key for each name")
    parser.add_argument("--seconds", type=float,
                        help=f"of one run in render and compute (default {RENDER_SECONDS}); of the weights "
                             f"mixes in fairness (default {FULL_SECONDS}), with the others in proportion")
    parser.add_argument("--rounds", type=int, default=5,
                        help="in render and compute, runs of each workload on each path (default 5)")
    add = parser.add_argument_group("render").add_argument
    add("--workload", action="append", choices=render.WORKLOADS, help="only this one; may be repeated")
    add("--through", action="append", choices=["vmcg", "peer"], help="only this path, beside native")
    add = parser.add_argument_group("compute").add_argument
    add("--compute-workload", action="append", choices=compute.WORKLOADS, metavar="NAME",
        help=f"only this one; may be repeated: {', '.join(compute.WORKLOADS)}")
    add("--pocl-remote", type=Path, default=compute.REMOTE_PREFIX, metavar="DIR",
        help="the prefix of a PoCL that has bin/pocld (default build/pocl-remote)")
    add = parser.add_argument_group("fairness").add_argument
    add("--mix", action="append", choices=MIXES, metavar="MIX",
        help=f"only this one; may be repeated: {', '.join(MIXES)}")
    add("--meter", action="append", choices=fairness.METERS, help="only this one; off is the peer")
    add("--plot", type=Path, metavar="FILE.svg",
        help="draw share against time (20 s); then only the mixes that --mix names are run")

    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        if name not in NAMES:
            parser.error(f"there is no benchmark {name!r}: choose from {', '.join(NAMES)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.seconds is not None and not 0.1 <= arguments.seconds <= MAX_SECONDS:
        parser.error(f"--seconds must be from 0.1 to {MAX_SECONDS}")
    plot = arguments.plot
    if plot and (plot.suffix not in (".svg", ".png") or not plot.parent.is_dir()):
        parser.error(f"cannot plot to {plot}: name an .svg or .png file in a folder that exists")
    return arguments


def run_fairness(arguments: argparse.Namespace) -> Result:
    meters = arguments.meter or list(fairness.METERS)
    seconds = arguments.seconds or FULL_SECONDS
    if arguments.plot:
        from . import plot  # matplotlib is installed only for this
        plot.draw(arguments.plot, Setup(meters[0], seconds))
        if not arguments.mix:
            return Result(f"The plot is in {arguments.plot}", {"plot": str(arguments.plot)})
    return fairness.run(arguments.mix or list(MIXES), meters, seconds)


def run_one(name: str, arguments: argparse.Namespace) -> Result:
    if name == "render":
        return render.run(arguments.workload or list(render.WORKLOADS),
                          arguments.through or list(render.PATHS), arguments.rounds,
                          arguments.seconds or RENDER_SECONDS)
    if name == "compute":
        return compute.run(arguments.compute_workload or list(compute.WORKLOADS), arguments.rounds,
                           arguments.seconds or RENDER_SECONDS, arguments.pocl_remote.resolve())
    return run_fairness(arguments) if name == "fairness" else scheduler.run()


def main() -> int:
    arguments = parse_arguments()
    results = {}
    for name in arguments.names or (["fairness"] if arguments.plot else NAMES):
        results[name] = run_one(name, arguments)
        if not arguments.json:
            print(f"\n== {name} ==\n{results[name].text}", flush=True)
    if arguments.json:
        print(json.dumps({name: result.data for name, result in results.items()}, indent=2))
    return 0 if all(result.complete for result in results.values()) else 1


if __name__ == "__main__":
    run_main("bench", main)
