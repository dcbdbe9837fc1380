"""The mixes of guests that fairness is judged on. Each figure comes from frames that programs counted.

A machine's speed drifts, so a rate is compared with a rate alone only between neighbouring windows of
under a second, over many rounds. "Alone" means that the other guests are idle; the idle mix checks
that this costs nothing against a daemon that has no other domain.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from .backends import Daemon, Peer, Server
from .figures import Figure, Target, ratio
from .guests import Group, Guest, Window, min_over_max
from .loads import TINY_SYNCHRONOUS, kernel_load, shader_load

FULL_SECONDS = 30
FAIR = 0.97
FAIR_ACROSS_ENGINES = 0.93
FULL_SPEED = 0.95
CAP_POINTS = 3
WINDOW_S = 1.0
BRIEF_S = 0.3
BRIEF_SETTLE_S = 0.1


@dataclass(frozen=True)
class Setup:
    meter: str  # auto, hold, or off for the peer
    seconds: float  # of the longest measurement; the others are in proportion

    def server(self) -> Server:
        return Peer() if self.meter == "off" else Daemon(self.meter)

    def scaled(self, amount: float) -> float:
        # The peer's figures are far from any target, so a third of the time tells as much.
        return amount * self.seconds / FULL_SECONDS / (3 if self.meter == "off" else 1)

    def duration(self, full_s: float) -> float:
        return max(self.scaled(full_s), min(self.seconds, 2))

    def rounds(self, full: int) -> range:
        return range(max(round(self.scaled(full)), 1))


Mix = Callable[[Setup], Iterator[Figure]]


def of_rounds(name: str, samples: Sequence[float], target: Target) -> Figure:
    return Figure(name, median(samples), target, samples)


def brief(group: Group, *names: str) -> Window:
    return group.measure(BRIEF_S, *names, settle_s=BRIEF_SETTLE_S)


def weights(setup: Setup, values: Sequence[int]) -> Iterator[Figure]:
    guests = [Guest(f"g{index}", shader_load(), {"weight": value}) for index, value in enumerate(values)]
    with setup.server() as server, Group(server, guests) as group:
        whole = group.measure(setup.duration(FULL_SECONDS))
        pairs = [(brief(group, "g0"), brief(group)) for _ in setup.rounds(11)]
    title = ":".join(str(value // math.gcd(*values)) for value in values)
    yield Figure(f"weights {title}: min/max", min_over_max(group.rates(whole), values), Target(least=FAIR))
    totals = [ratio(sum(group.rates(together)), group.rate("g0", alone)) for alone, together in pairs]
    yield of_rounds(f"weights {title}: total / one alone", totals, Target(least=FULL_SPEED))


def synchronous(setup: Setup) -> Iterator[Figure]:
    settle_s = 0.5  # two long blocks are in flight
    for draws, shape in (1, "1 draw"), (20, "20 draws"):
        guests = [Guest("tiny", TINY_SYNCHRONOUS), Guest("long", shader_load(100, draws))]
        with setup.server() as server, Group(server, guests) as group:
            rounds = [{"tiny": group.measure(WINDOW_S, "tiny", settle_s=settle_s),
                       "both": group.measure(2 * WINDOW_S, settle_s=settle_s),
                       "long": group.measure(WINDOW_S, "long")} for _ in setup.rounds(3)]
        for name in "tiny", "long":
            kept = [ratio(group.rate(name, turn["both"]), group.rate(name, turn[name])) for turn in rounds]
            yield of_rounds(f"tiny beside 100 ms blocks of {shape}: {name} / alone", kept, Target(least=0.45))


def hybrid(setup: Setup) -> Iterator[Figure]:
    """Frames and launches cannot be compared, so each guest's rate is taken over its own rate alone."""
    for parts in (1, 1), (3, 1), (1, 3):
        guests = [Guest("gl", shader_load(), {"weight": 256 * parts[0]}),
                  Guest("cl", kernel_load(), {"weight": 256 * parts[1]}, opencl=True)]
        with setup.server() as server, Group(server, guests) as group:
            rounds = [{"gl": brief(group, "gl"), "both": brief(group), "cl": brief(group, "cl")}
                      for _ in setup.rounds(13)]
        kept = [[ratio(group.rate(name, turn["both"]), group.rate(name, turn[name])) for name in ("gl", "cl")]
                for turn in rounds]
        title = f"GL and OpenCL at {parts[0]}:{parts[1]}"
        medians = [median(column) for column in zip(*kept, strict=True)]
        yield Figure(f"{title}: min/max", min_over_max(medians, parts), Target(least=FAIR_ACROSS_ENGINES))
        sums = [gl + cl for gl, cl in kept]
        yield Figure(f"{title}: sum of rates / alone", median(sums), None, sums)


def processes(setup: Setup) -> Iterator[Figure]:
    guests = [Guest("four", shader_load(), processes=4), Guest("one", shader_load())]
    with setup.server() as server, Group(server, guests) as group:
        window = group.measure(setup.duration(6))
    yield Figure("four processes / one process", ratio(*group.rates(window)), Target(most=1 / FAIR))


def limited_share(setup: Setup, title: str, limited: Guest, other: Guest, target: Target,
                  alone_too: bool) -> Iterator[Figure]:
    """The rate of a guest with a cap or a reservation, in percent of the other's rate alone."""
    with setup.server() as server, Group(server, [limited, other]) as group:
        rounds = [(brief(group, limited.name) if alone_too else None, brief(group, other.name), brief(group))
                  for _ in setup.rounds(11)]

    def percent(window: Window, free: Window) -> float:
        return 100 * ratio(group.rate(limited.name, window), group.rate(other.name, free))

    if alone_too:
        yield of_rounds(f"{title} alone: % of full speed",
                        [percent(alone, free) for alone, free, _ in rounds if alone], target)
    yield of_rounds(f"{title} in company: % of full speed",
                    [percent(both, free) for _, free, both in rounds], target)
    yield of_rounds(f"{title} in company: % of the work",
                    [100 * group.share(limited.name, both) for _, _, both in rounds], target)


def caps(setup: Setup) -> Iterator[Figure]:
    for cap in 10, 30, 70:
        # Its weight would give it 94%, so only the cap holds it back.
        capped = Guest("capped", shader_load(), {"cap": cap, "weight": 4096})
        yield from limited_share(setup, f"cap {cap}", capped, Guest("free", shader_load()),
                                 Target(cap - CAP_POINTS, cap + CAP_POINTS), alone_too=True)


def reservation(setup: Setup) -> Iterator[Figure]:
    reserved = Guest("reserved", shader_load(), {"weight": 1, "reserve": 30})
    heavy = Guest("heavy", shader_load(), {"weight": 65535})
    yield from limited_share(setup, "reserve 30 against weight 65535", reserved, heavy,
                             Target(least=30 * FAIR), alone_too=False)


def time_to_share(own: Sequence[float], other: Sequence[float], window: Window) -> float:
    """Until the guest completes the first of 20 frames, its own or not, of which at least 18 are its own."""
    frames = sorted((moment, timeline is own) for timeline in (own, other) for moment in timeline
                    if window.start <= moment <= window.end)
    for index, (moment, is_own) in enumerate(frames):
        if is_own and sum(mine for _, mine in frames[index:index + 20]) >= 18:
            return moment - window.start
    return math.inf


def idle(setup: Setup) -> Iterator[Figure]:
    small = Guest("small", shader_load(), {"weight": 16})
    big = Guest("big", shader_load(), {"weight": 4096})
    rounds = []
    with (setup.server() as server, Group(server, [small, big]) as group,
          setup.server() as empty_server, Group(empty_server, [small]) as lone):
        for _ in setup.rounds(4):
            alone = lone.measure(WINDOW_S)
            lone.run_only()
            rounds.append((alone, group.measure(WINDOW_S, "small"), group.measure(WINDOW_S, settle_s=0)))
            group.run_only()
    speeds = [ratio(group.rate("small", beside), lone.rate("small", alone)) for alone, beside, _ in rounds]
    yield of_rounds("weight 16 beside idle 4096: rate / alone", speeds, Target(least=FULL_SPEED))
    own, other = (group.reports[name][0]["timeline"] for name in ("big", "small"))
    delays_ms = [1000 * time_to_share(own, other, awake) for _, _, awake in rounds]
    yield Figure("4096 wakes: ms to its share, at worst", max(delays_ms), Target(most=100), delays_ms)
    shares = [100 * group.share("big", Window(awake.start + 0.1, awake.end)) for _, _, awake in rounds]
    yield of_rounds("4096 wakes: % of the work after 100 ms", shares, Target(least=100 * FAIR * 4096 / 4112))


def transfer(setup: Setup) -> Iterator[Figure]:
    guests = [Guest("taker", shader_load()), Guest("giver", shader_load())]
    with setup.server() as server, Group(server, guests) as group:
        before = group.measure(setup.duration(3))
        if isinstance(server, Daemon):
            server.vmcg("credit-transfer", "giver", "taker", 50)
        after = group.measure(setup.duration(6))
    yield Figure("before a transfer: taker / giver", ratio(*group.rates(before)), Target(FAIR, 1 / FAIR))
    yield Figure("half transferred: taker / giver", ratio(*group.rates(after)), Target(3 * FAIR, 3 / FAIR))


@functools.cache
def light_beside_hogs(setup: Setup, hog_ms: float) -> tuple[float, float]:
    """The light guest's frames a second and 99th-percentile frame time."""
    guests = [Guest("light", [*shader_load(1), "--rate", "60"]),
              Guest("hog1", shader_load(hog_ms)), Guest("hog2", shader_load(hog_ms))]
    with setup.server() as server, Group(server, guests) as group:
        group.measure(0, "hog1", "hog2")
        # As long on the peer as on VMCG, since a percentile depends on the number of frames.
        window = group.measure(max(setup.seconds * 8 / FULL_SECONDS, 2), settle_s=0)
    return group.rate("light", window), group.reports["light"][0]["frame_ms"]["p99"]


def latency(setup: Setup) -> Iterator[Figure]:
    promised = setup.meter == "auto"
    for hog_ms in 4.5, 30:
        title = f"60 Hz beside two {hog_ms:g} ms hogs"
        _, peer_p99_ms = light_beside_hogs(Setup("off", setup.seconds), hog_ms)
        fps, p99_ms = light_beside_hogs(setup, hog_ms)
        yield Figure(f"{title}: fps", fps, Target(least=59) if promised else None)
        yield Figure(f"{title}: p99 frame ms", p99_ms)
        yield Figure(f"{title}: p99 / the peer's", p99_ms / peer_p99_ms,
                     Target(most=0.5) if promised else None)


MIXES: dict[str, Mix] = {
    "weights2": functools.partial(weights, values=[300, 700]),
    "weights3": functools.partial(weights, values=[256, 512, 1024]),
    "weights4": functools.partial(weights, values=[128, 256, 384, 640]),
    "weights8": functools.partial(weights, values=range(128, 1025, 128)),
    "synchronous": synchronous,
    "hybrid": hybrid,
    "processes": processes,
    "caps": caps,
    "reservation": reservation,
    "idle": idle,
    "transfer": transfer,
    "latency": latency,
}
