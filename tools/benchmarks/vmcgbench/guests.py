"""Runs vmcg-glload in several guests at once, and compares their rates over the same interval.

    guests = [Guest("a", load, {"weight": 256}), Guest("b", load, {"weight": 512})]
    with Daemon() as daemon, Group(daemon, guests) as group:
        window = group.measure(5)
    print(group.rate("b", window) / group.rate("a", window))
"""

import bisect
import contextlib
import json
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from .backends import Backend
from .system import BenchError, built, end_group, wait_until

Report = dict[str, Any]  # what vmcg-glload prints

# Long enough for paused guests to finish their frames in flight, and for woken ones to spend savings.
SETTLE_S = 0.3
START_AND_END_TIMEOUT_S = 60


@dataclass(frozen=True)
class Guest:
    name: str
    load: Sequence[str]  # vmcg-glload's arguments
    settings: Mapping[str, object] = field(default_factory=dict)  # the keys of `vmcg attach`
    processes: int = 1
    opencl: bool = False  # The program is vmcg-clload, and its frames are launches.


class Window(NamedTuple):
    """An interval of time.monotonic(), which is also the clock of vmcg-glload's timeline."""

    start: float
    end: float


def frames_by(timeline: Sequence[float], moment: float) -> float:
    """Counts the frame under way in part, so that a slow guest's rate is not lumpy."""
    done = bisect.bisect_right(timeline, moment)
    if done in (0, len(timeline)):
        return done
    return done + (moment - timeline[done - 1]) / (timeline[done] - timeline[done - 1])


def rate(timeline: Sequence[float], window: Window) -> float:
    return (frames_by(timeline, window.end) - frames_by(timeline, window.start)) / (window.end - window.start)


def min_over_max(rates: Sequence[float], weights: Sequence[float]) -> float:
    """The least work per unit of weight over the most: 1 is perfectly fair."""
    per_weight = [done / weight for done, weight in zip(rates, weights, strict=True)]
    return min(per_weight) / max(per_weight)


class Program:
    """One vmcg-glload, which fails unless it gets the backend's renderer."""

    def __init__(self, backend: Backend, guest: Guest, *arguments: str) -> None:
        self.title = f"guest {guest.name} ({backend.label})"
        self.folder = tempfile.TemporaryDirectory(prefix="vmcg-guest-")
        self.output, self.errors = Path(self.folder.name, "output"), Path(self.folder.name, "errors")
        program = ([built("bin/vmcg-clload"), "--expect-platform", backend.platform] if guest.opencl else
                   [built("bin/vmcg-glload"), "--expect-renderer", backend.renderer])
        program += [*guest.load, *arguments]
        with open(self.output, "wb") as output, open(self.errors, "wb") as errors:
            self.process = subprocess.Popen(backend.command(program, guest.name, **guest.settings), bufsize=0,
                                            stdin=subprocess.PIPE, stdout=output, stderr=errors,
                                            process_group=0)

    def lines(self) -> list[str]:
        return self.errors.read_text(errors="replace").split("\n")[:-1]

    def failure(self, what: str) -> BenchError:
        said = [line for line in self.lines() if line != "ready" and not line.startswith("{")]
        return BenchError("\n  ".join([f"{self.title} {what}", *said[-10:]]))

    def ready(self) -> bool:
        if self.process.poll() is not None:
            raise self.failure(f"ended with status {self.process.returncode} before it began")
        return "ready" in self.lines()

    def tell(self, line: str) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            raise self.failure("ended too soon") from None

    def stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def report(self, timeout_s: float) -> Report:
        try:
            status = self.process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not end within {timeout_s:g} s") from None
        if status != 0:
            raise self.failure(f"ended with status {status}")
        return dict(json.loads(self.output.read_text()))

    def close(self) -> None:
        self.stop()
        end_group(self.process)
        self.folder.cleanup()


def run_alone(backend: Backend, load: Sequence[str], seconds: float, opencl: bool = False) -> Report:
    guest = Guest("alone", load, opencl=opencl)
    with contextlib.closing(Program(backend, guest, "--seconds", str(seconds))) as program:
        return program.report(seconds + START_AND_END_TIMEOUT_S)


class Group:
    """Guests that are warmed up and idle on entry. Their reports and rates are there after the exit."""

    def __init__(self, backend: Backend, guests: Sequence[Guest]) -> None:
        self.backend = backend
        self.guests = guests
        self.programs: dict[str, list[Program]] = {guest.name: [] for guest in guests}
        self.reports: dict[str, list[Report]] = {}  # one for each process

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            for guest in self.guests:
                for _ in range(guest.processes):
                    reporting = [] if guest.opencl else ["--timeline", "--progress", "0.25"]
                    program = Program(self.backend, guest, "--controlled", *reporting)
                    cleanup.callback(program.close)
                    self.programs[guest.name].append(program)
                    # One at a time: a guest of low weight would warm up slowly beside the others.
                    wait_until(program.ready, f"{program.title} to warm up", START_AND_END_TIMEOUT_S)
            self.cleanup = cleanup.pop_all()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self.cleanup:
            if error is None:
                for programs in self.programs.values():
                    for program in programs:
                        program.stop()
                self.reports = {name: [program.report(START_AND_END_TIMEOUT_S) for program in programs]
                                for name, programs in self.programs.items()}

    def run_only(self, *names: str) -> None:
        """Wakes these guests and idles the others, which keep their domains and contexts."""
        for name, programs in self.programs.items():
            for program in programs:
                program.tell("run" if name in names else "pause")

    def measure(self, seconds: float, *names: str, settle_s: float = SETTLE_S) -> Window:
        """Runs the named guests, or else all, and returns once the window is over. They go on running."""
        self.run_only(*(names or self.programs))
        start = time.monotonic() + settle_s
        time.sleep(settle_s + seconds)
        return Window(start, start + seconds)

    def live_frames(self, name: str) -> int:
        """The frames that a running guest has counted so far, as of a quarter of a second ago."""
        heard = ([line for line in program.lines() if line[:1] == "{"] for program in self.programs[name])
        return sum(json.loads(lines[-1])["frames"] for lines in heard if lines)

    def rate(self, name: str, window: Window) -> float:
        """Frames a second, of all the guest's processes."""
        return sum(rate(report["timeline"], window) for report in self.reports[name])

    def rates(self, window: Window) -> list[float]:
        return [self.rate(guest.name, window) for guest in self.guests]

    def share(self, name: str, window: Window) -> float:
        """The guest's part of all frames, which is its part of the work if all have the same load."""
        total = sum(self.rates(window))
        return self.rate(name, window) / total if total else 0
