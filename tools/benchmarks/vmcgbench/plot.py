"""Draws three guests' shares against time, while an operator changes their settings."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .backends import Daemon
from .guests import Group, Guest, Window
from .loads import shader_load
from .mixes import Setup

STEP_S = 3.0
BIN_S = 0.25
WEIGHTS = {"a": 256, "b": 256, "c": 512}
COLOURS = {"a": "#7db3dd", "b": "#f2bb6b", "c": "#8fcfae"}


@dataclass(frozen=True)
class Step:
    label: str
    shares: tuple[float, ...]  # of a, b and c in percent, by the credit model; those with none are idle
    command: str = ""


STORY = [
    Step("a alone,\nweight 256", (100, 0, 0)),
    Step("b joins,\nweight 256", (50, 50, 0)),
    Step("c joins,\nweight 512", (25, 25, 50)),
    Step("a's weight is\nset to 1280", (62.5, 12.5, 25), "sched-credit -d a -w 1280"),
    Step("a is capped\nat 10%", (10, 30, 60), "sched-credit -d a -c 10"),
    Step("c transfers half\nits credit to b", (10, 60, 30), "credit-transfer c b 50"),
]


def record(setup: Setup) -> tuple[Group, list[Window]]:
    guests = [Guest(name, shader_load(), {"weight": weight}) for name, weight in WEIGHTS.items()]
    windows = []
    with setup.server() as server, Group(server, guests) as group:
        for step in STORY:
            if step.command and isinstance(server, Daemon):
                server.vmcg(*step.command.split())
            busy = [name for name, share in zip(WEIGHTS, step.shares) if share]
            windows.append(group.measure(STEP_S, *busy, settle_s=0))
    return group, windows


def draw(path: Path, setup: Setup) -> None:
    group, windows = record(setup)
    origin, length = windows[0].start, windows[-1].end - windows[0].start
    edges = [index * BIN_S for index in range(int(length / BIN_S) + 1)]
    bins = [Window(origin + start, origin + end) for start, end in pairwise(edges)]
    shares = [[100 * group.share(name, window) for window in [*bins, bins[-1]]] for name in WEIGHTS]

    # Text stays text and ids are fixed, which keeps the file small and its diffs short.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "vmcg", "font.size": 9})
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.stackplot(edges, shares, colors=COLOURS.values(), step="post", linewidth=0)
    for step, window in zip(STORY, windows):
        start, end = window.start - origin, window.end - origin
        middle = (start + end) / 2
        axes.axvline(start, color="white", linewidth=1)
        axes.text(middle, 102, step.label, ha="center", va="bottom")
        axes.hlines([top for top in accumulate(step.shares) if top < 100], start, end, colors="#222222",
                    linestyles="dashed", linewidth=0.8)
        measured = [100 * group.share(name, window) for name in WEIGHTS]
        for name, share, top, promised in zip(WEIGHTS, measured, accumulate(measured), step.shares):
            if promised:
                axes.text(middle, top - share / 2, f"{name}  {share:.1f}%", ha="center", va="center")
    how = "scheduling off" if setup.meter == "off" else f"--meter {setup.meter}"
    axes.set(xlim=(0, edges[-1]), ylim=(0, 100), xticks=[STEP_S * index for index in range(len(STORY) + 1)],
             ylabel="% of the frames completed",
             xlabel=f"seconds ({how}, {BIN_S * 1000:g} ms bins; dashed lines are what the settings promise)")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
