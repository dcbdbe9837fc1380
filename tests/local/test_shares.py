"""Shares as real programs count them. The bounds are generous: the simulator's tests have the exact ones."""

import subprocess
import time
from statistics import median

import pytest
from support import glload, report, run
from vmcgbench.backends import Daemon
from vmcgbench.guests import Group, Guest, Window, min_over_max
from vmcgbench.loads import TINY_SYNCHRONOUS, kernel_load, shader_load
from vmcgbench.system import built, end_group, wait_until

SECONDS = 3


@pytest.fixture(params=["auto", "hold"])
def daemon(request):
    with Daemon(request.param) as running:
        yield running


def test_weights_decide_and_change_live(daemon):
    weights = [256, 512, 1024]
    with Group(daemon, [Guest(f"g{weight}", shader_load(), {"weight": weight}) for weight in weights]) as group:
        before = group.measure(SECONDS)
        daemon.vmcg("sched-credit", "-d", "g256", "-w", 2048)
        after = group.measure(SECONDS)
    assert min_over_max(group.rates(before), weights) > 0.75
    assert min_over_max(group.rates(after), [2048, 512, 1024]) > 0.75


def test_weights_decide_between_graphics_and_opencl(daemon):
    guests = [Guest("gl", shader_load(), {"weight": 768}), Guest("cl", kernel_load(), opencl=True)]
    with Group(daemon, guests) as group:
        gl, both, cl = group.measure(1, "gl"), group.measure(SECONDS), group.measure(1, "cl")
    kept = [group.rate("gl", both) / group.rate("gl", gl), group.rate("cl", both) / group.rate("cl", cl)]
    assert min_over_max(kept, [3, 1]) > 0.6


def test_time_alone_makes_no_debt_and_idling_no_monopoly(daemon):
    with Group(daemon, [Guest("first", shader_load()), Guest("second", shader_load())]) as group:
        group.measure(SECONDS, "first")
        lender, borrower = (daemon.domains()[name] for name in ("second", "first"))
        joined = group.measure(1, settle_s=0)
    assert 0.35 < group.share("second", joined) < 0.65
    assert lender["lent_ns"] > 0.2e9 and borrower["borrowed_ns"] > 0.2e9


def test_a_cap_holds_alone(daemon):
    with Group(daemon, [Guest("capped", shader_load(), {"cap": 25}), Guest("free", shader_load())]) as group:
        rounds = [(group.measure(1, "capped"), group.measure(1, "free")) for _ in range(3)]
    parts = sorted(group.rate("capped", capped) / group.rate("free", free) for capped, free in rounds)
    assert 0.16 < parts[1] < 0.4


def test_a_reservation_holds_against_any_weight(daemon):
    guests = [Guest("floor", shader_load(), {"weight": 1, "reserve": 30}),
              Guest("heavy", shader_load(), {"weight": 65535})]
    with Group(daemon, guests) as group:
        window = group.measure(SECONDS)
    assert 0.2 < group.share("floor", window) < 0.45


def test_a_transfer_moves_the_share(daemon):
    with Group(daemon, [Guest("giver", shader_load()), Guest("taker", shader_load())]) as group:
        daemon.vmcg("credit-transfer", "giver", "taker", 50)
        window = group.measure(SECONDS)
    assert min_over_max(group.rates(window), [1, 3]) > 0.75


def test_a_synchronous_guest_is_not_starved_by_long_blocks(daemon):
    with Group(daemon, [Guest("tiny", TINY_SYNCHRONOUS), Guest("long", shader_load(100))]) as group:
        alone, both = group.measure(1, "tiny"), group.measure(SECONDS)
    assert group.rate("tiny", both) > 0.25 * group.rate("tiny", alone)


@pytest.mark.parametrize("arguments, processes", [(["--contexts", "50"], 1), ([], 4)],
                         ids=["fifty contexts", "four processes"])
def test_no_trick_beats_a_steady_domain(daemon, arguments, processes):
    guests = [Guest("tricky", [*shader_load(), *arguments], processes=processes), Guest("steady", shader_load())]
    with Group(daemon, guests) as group:
        window = group.measure(SECONDS)
    assert 0.1 < group.share("tricky", window) < 0.57


def test_sleeping_buys_no_larger_share_of_a_burst(daemon):
    guests = [Guest("sleeper", shader_load()), Guest("steady", shader_load(), {"weight": 768})]
    with Group(daemon, guests) as group:
        bursts = [(group.measure(1, "steady"), group.measure(0.6, settle_s=0))[1] for _ in range(3)]
    assert 0.12 < median(group.share("sleeper", burst) for burst in bursts) < 0.37


def test_debt_is_not_shed_by_detaching(daemon):
    # The creditor's weight keeps the debtor's income near nothing, so its debt can only be shed.
    daemon.vmcg("attach", "debtor", "weight=1")
    with Group(daemon, [Guest("creditor", shader_load(), {"weight": 65535})]) as group:
        group.measure(0)
        debtor = subprocess.Popen(daemon.command(glload(*shader_load(100), "--seconds", 600), "debtor"),
                                  stderr=subprocess.DEVNULL, process_group=0)
        try:
            wait_until(lambda: daemon.domains()["debtor"]["credit_ns"] < -10e6, "an overrun")
        finally:
            end_group(debtor, grace_s=0)
        owed = daemon.domains()["debtor"]["credit_ns"]
        daemon.vmcg("detach", "debtor")
        daemon.vmcg("attach", "debtor")
        assert daemon.domains()["debtor"]["credit_ns"] < 0.9 * owed < 0


def test_leaving_and_rejoining_gains_nothing(daemon):
    frames, brief = 0, glload(*shader_load(40), "--frames", 4, "--warmup", 0)
    with Group(daemon, [Guest("steady", shader_load(40), {"weight": 1024})]) as group:
        start = group.measure(0).start
        while time.monotonic() < start + SECONDS:
            frames += report(daemon.command(brief, "flighty"))["frames"]
        window = Window(start, time.monotonic())
    assert frames / (window.end - window.start) < 0.33 * group.rate("steady", window)


def test_a_guest_that_overstays_is_reset_and_the_other_goes_on():
    with Daemon("hold", ["--hang-timeout", "0.5"]) as daemon, Group(daemon, [Guest("fine", shader_load())]) as group:
        group.run_only("fine")
        stuck = run(daemon.command(glload("shader", "--size", 4096, "--cost", 60000), "stuck"))
        window = group.measure(1)
        assert "stuck: the channel has ended" in daemon.log() and "hang timeout" in daemon.log()
    assert "has lost its GPU" in stuck.stderr
    assert group.rate("fine", window) > 0


def test_the_simulator_replays_a_recorded_trace(tmp_path):
    with Daemon(options=["--trace", str(tmp_path)]) as daemon:
        with Group(daemon, [Guest("left", shader_load()), Guest("right", shader_load(), {"cap": 30})]) as group:
            group.measure(1)
        end_group(daemon.process)
    replayed = run([built("bin/vmcg-sim"), "replay", tmp_path / "gpu0.trace"])
    assert replayed.returncode == 0, replayed.stderr
    assert "left" in replayed.stdout and "right" in replayed.stdout
