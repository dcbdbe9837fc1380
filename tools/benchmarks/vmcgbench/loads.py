"""Arguments for vmcg-glload that take a wanted time on this machine."""

import functools
import math
import os
from dataclasses import dataclass

from .backends import Native
from .guests import run_alone

CORES = len(os.sched_getaffinity(0))
# llvmpipe deals out tiles of 64 pixels. Eight to a core keep every core busy to the end of a frame.
SIZE = 64 * math.ceil(math.sqrt(8 * CORES))
MAX_COST = 60000

TINY_SYNCHRONOUS = ("sync",)


@dataclass(frozen=True)
class Speed:
    ms_per_cost: float
    device_use: float  # CPU time over the time that all cores had


@functools.cache
def native_speed() -> Speed:
    cost = 100
    load = ["shader", "--size", str(SIZE), "--cost", str(cost)]
    best = max((run_alone(Native(), load, 0.4) for _ in range(3)), key=lambda report: float(report["fps"]))
    return Speed(1000 / best["fps"] / cost, best["cpu_seconds"] / best["seconds"] / CORES)


def shader_load(frame_ms: float = 4.5, draws: int = 1) -> tuple[str, ...]:
    """Fills the device when alone, with frames that take about that long natively."""
    cost = min(max(round(frame_ms / native_speed().ms_per_cost), 1), MAX_COST)
    return "shader", "--size", str(SIZE), "--cost", str(cost), "--draws", str(draws)


@functools.cache
def kernel_load(launch_ms: float = 4.5) -> tuple[str, ...]:
    """Arguments for vmcg-clload, likewise."""
    turns = 200
    best = max(run_alone(Native(), ["kernel", "--size", str(turns)], 0.3, opencl=True)["rate"] for _ in range(2))
    return "kernel", "--size", str(max(round(turns * best * launch_ms / 1000), 1))
