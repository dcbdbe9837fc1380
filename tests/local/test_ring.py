"""Whatever a guest writes to its V-Channel costs that guest alone."""

import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import frontend as ring
import pytest
from frontend import Frontend, Refused
from support import renders
from vmcgbench.backends import Daemon
from vmcgbench.guests import Group, Guest
from vmcgbench.loads import shader_load
from vmcgbench.system import wait_until

TRANSFER = 13 << 16 | 0xf0


def transfer(size=16, skip=0, offset=0, moved=16, flags=0):
    return TRANSFER, flags, 1, 0, 0, 0, 0, 4, 1, 16, size, skip, offset, moved


def move_index(guest, by):
    guest.write(ring.PRODUCED, guest.read(ring.PRODUCED) + by)
    guest.ring()


FAULTS = {
    "index ahead": (lambda g: move_index(g, ring.SLOTS + 1), ring.FATAL_INDEX, "impossible ring index"),
    "index behind": (lambda g: move_index(g, -1), ring.FATAL_INDEX, "impossible ring index"),
    "operation": (lambda g: g.post(999), ring.FATAL_REQUEST, "unknown render operation 999"),
    "flags": (lambda g: g.post(ring.SUBMIT, flags=0x80), ring.FATAL_REQUEST, "unknown request flags 0x80"),
    "offset": (lambda g: g.post(ring.SUBMIT, offset=g.window_bytes, size=4), ring.FATAL_RANGE, "outside the window"),
    "wrapping size": (lambda g: g.post(ring.GET_CAPS, offset=8, size=-4), ring.FATAL_RANGE, "outside the window"),
    "long block": (lambda g: g.post(ring.SUBMIT, size=1 << 20), ring.FATAL_RANGE, "a command block of 1048576"),
    "ragged block": (lambda g: g.post(ring.SUBMIT, size=3), ring.FATAL_RANGE, "whole words"),
    "cut command": (lambda g: g.submit(9 << 16 | 8), ring.FATAL_REQUEST, "runs past its block's end"),
    "memory info": (lambda g: g.submit(1 << 16 | 50, 1), ring.FATAL_REQUEST, "command 50 is not allowed"),
    "transfer size": (lambda g: g.submit(*transfer(skip=-8)), ring.FATAL_RANGE, "impossible transfer"),
    "transfer offset": (lambda g: g.submit(*transfer(offset=-8)), ring.FATAL_RANGE, "outside the window"),
}


@pytest.fixture(scope="module")
def shared():
    """A daemon with a bystander, whose context must outlive all that the tests do beside it."""
    with Daemon() as daemon, Group(daemon, [Guest("bystander", ["sync", "--rate", "20"])]) as group:
        group.run_only("bystander")
        yield daemon, group


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_ring_ends_that_channel_with_a_reason(shared, fault):
    daemon, group = shared
    commit, code, reason = FAULTS[fault]
    daemon.vmcg("attach", fault)
    with Frontend(daemon, fault) as guest:
        assert guest.call(ring.CONTEXT_CREATE, context=guest.context) == (ring.OK, 0)
        commit(guest)
        assert guest.fatal() == code
    wait_until(lambda: any(f"{fault}: the channel has ended" in line and reason in line
                           for line in daemon.log().splitlines()), "the reason in the log")
    frames = group.live_frames("bystander")
    wait_until(lambda: group.live_frames("bystander") > frames, "the bystander's next frame")
    assert "bystander: the channel has ended" not in daemon.log()
    assert renders(daemon, fault), "the domain gets a new channel"
    daemon.vmcg("detach", fault)


def test_changing_requests_after_posting_them_never_crashes_the_worker(daemon):
    daemon.vmcg("attach", "fickle")
    seeded = random.Random(1)
    for _ in range(5):
        with Frontend(daemon, "fickle") as guest:
            guest.call(ring.CONTEXT_CREATE, context=guest.context)
            while not guest.read(0):
                place = guest.submit(*[0] * 4096)
                for _ in range(seeded.randrange(40)):
                    guest.read(place)
                guest.write(seeded.choice([place + 8, place + 12, ring.CONTROL_BYTES + 8192]), 0xfffffff0)
                guest.finish()
            assert guest.fatal() in (ring.FATAL_REQUEST, ring.FATAL_RANGE)
    assert "died" not in daemon.log()


def test_a_capability_set_that_does_not_exist_is_an_error(daemon):
    daemon.vmcg("attach", "asker")
    with Frontend(daemon, "asker") as guest:
        status, size = guest.call(ring.GET_CAPS, size=4096, args=[2, 0])
        assert status == ring.OK and size > 0
        for missing in [0, 0], [3, 0], [99, 1], [2, 99]:
            assert guest.call(ring.GET_CAPS, size=4096, args=missing) == (ring.INVALID, 0)


def test_a_newer_frontend_works_by_feature_bits(daemon):
    daemon.vmcg("attach", "newer")
    with Frontend(daemon, "newer", versions=(1, 9), features=0xfffffff1) as guest:
        assert (guest.version, guest.features) == (1, 1)
        assert guest.call(ring.CONTEXT_CREATE, context=guest.context) == (ring.OK, 0)


def test_both_sides_say_why_another_version_is_refused(daemon):
    daemon.vmcg("attach", "future")
    with pytest.raises(Refused, match="versions 7 to 9: this vmcgd speaks version 1"):
        Frontend(daemon, "future", versions=(7, 9))
    assert "future: refusing a frontend of protocol versions 7 to 9" in daemon.log()


def cpu_seconds(pid):
    return time.clock_gettime((~pid << 3) | 2)  # The kernel's id for a process's CPU clock.


def test_a_doorbell_rung_in_a_tight_loop_costs_the_host_little(daemon):
    daemon.vmcg("attach", "ringer")
    with Frontend(daemon, "ringer") as guest:
        guest.call(ring.CONTEXT_CREATE, context=guest.context)
        host = [daemon.process.pid, daemon.domains()["ringer"]["worker_pid"]]
        before, own_before = sum(map(cpu_seconds, host)), time.process_time()
        while time.process_time() - own_before < 1:
            guest.ring()
        assert sum(map(cpu_seconds, host)) - before < 0.25
        assert guest.call(ring.CONTEXT_DESTROY, context=guest.context) == (ring.OK, 0)


@pytest.fixture(params=["auto", "hold"])
def metered(request):
    with Daemon(request.param) as daemon:
        yield daemon
        assert daemon.alive(), daemon.log()


def share_ratio_beside(daemon, misbehave):
    """The work of weight 768 over that of 256, while misbehave(window) runs."""
    def as_a_guest(window):
        # Here a guest's own CPU time would come out of the device's cores, which the cpu meter cannot
        # tell from idling. See "Meters" in docs/scheduling.md.
        if daemon.meter == "auto":
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        misbehave(window)

    guests = [Guest("small", shader_load(), {"weight": 256}), Guest("large", shader_load(), {"weight": 768})]
    with Group(daemon, guests) as group, ThreadPoolExecutor(1) as thread:
        window = group.measure(0)._replace(end=time.monotonic() + 4)
        thread.submit(as_a_guest, window).result()
    return group.rate("large", window) / group.rate("small", window)


def test_a_doorbell_rung_in_a_tight_loop_leaves_the_others_their_share(metered):
    metered.vmcg("attach", "ringer")
    rings = 0

    def flood(window):
        nonlocal rings
        while time.monotonic() < window.end:
            guest.ring()
            rings += 1

    with Frontend(metered, "ringer") as guest:
        guest.call(ring.CONTEXT_CREATE, context=guest.context)
        assert 2 < share_ratio_beside(metered, flood) < 4.5
    assert rings > 1000


def test_errors_without_end_leave_the_log_small_and_the_others_their_share(metered):
    metered.vmcg("attach", "faulty")
    errors = 0

    def err(window):
        nonlocal errors
        while time.monotonic() < window.end:
            with contextlib.suppress(Refused):
                Frontend(metered, "faulty", versions=(7, 9))
            with Frontend(metered, "faulty") as guest:
                guest.call(ring.CONTEXT_CREATE, context=guest.context)
                for _ in range(100):
                    guest.submit(1 << 16 | 8, 0)  # A draw that the renderer refuses, and logs.
                errors += 100 if guest.finish() == (ring.INVALID, 0) else 0
                guest.post(999)
                guest.fatal()

    assert 2 < share_ratio_beside(metered, err) < 4.5
    assert errors >= 100
    assert len([line for line in metered.log().splitlines() if "faulty" in line]) <= 45
