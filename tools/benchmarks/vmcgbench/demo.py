"""The local half of tools/demo: three guests share one device 1:2:4."""

import time

from .backends import Daemon
from .figures import table
from .guests import Group, Guest, min_over_max
from .loads import shader_load
from .system import progress, run_main

WEIGHTS = {"small": 256, "medium": 512, "large": 1024}
COUNT_S = 10
PROGRESS_S = 2


def main() -> int:
    progress("starting vmcgd, and the same OpenGL program in three guests")
    guests = [Guest(name, shader_load(), {"weight": weight}) for name, weight in WEIGHTS.items()]
    with Daemon() as daemon, Group(daemon, guests) as group:
        window = group.measure(0)
        for elapsed in range(PROGRESS_S, COUNT_S + 1, PROGRESS_S):
            time.sleep(PROGRESS_S)
            counts = ", ".join(f"{name} {group.live_frames(name)}" for name in WEIGHTS)
            progress(f"frames after {elapsed} of {COUNT_S} s: {counts}")
        window = window._replace(end=time.monotonic())
        for command in "info", "list":
            print(f"\n$ vmcg {command}\n{daemon.vmcg(command)}", end="")

    rows = [["guest", "weight", "frames", "frames/s", "share", "due"]]
    for name, weight in WEIGHTS.items():
        rate = group.rate(name, window)
        rows.append([name, str(weight), f"{rate * (window.end - window.start):.0f}", f"{rate:.1f}",
                     f"{group.share(name, window):.1%}", f"{weight / sum(WEIGHTS.values()):.1%}"])
    print(f"\n{table(rows)}\n")
    print(f"Each guest counted its own frames, on {group.reports['small'][0]['renderer']}.")
    fairness = min_over_max(group.rates(window), list(WEIGHTS.values()))
    print(f"The least frames per unit of weight are {fairness:.3f} of the most.")
    print("These guests were local domains. `tools/demo --xen` runs them on real Xen.")
    return 0


if __name__ == "__main__":
    run_main("demo", main)
