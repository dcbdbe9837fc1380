"""Unchanged OpenCL programs under `vmcg run`, on the host's PoCL."""

import contextlib
import hashlib
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import TIMEOUT_S, glload, report, run
from vmcgbench.backends import Daemon
from vmcgbench.opencl import NativePocl
from vmcgbench.system import built, end_group, wait_until

PRELUDE = """
import sys, numpy, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
assert "VMCG" in queue.device.platform.name
ENDLESS = "kernel void spin(global volatile int* flag) { while (*flag == 0) {} }"
flag = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numpy.zeros(1, numpy.int32))
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """These programs keep caches."""
    for name in "HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME":
        monkeypatch.setenv(name, str(tmp_path))


def output(command, **options):
    done = run(command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pyopencl(script):
    return ["/usr/bin/python3", "-uc", PRELUDE + script]


def clload(*arguments):
    return [built("bin/vmcg-clload"), *map(str, arguments), "--expect-platform", "VMCG"]


@contextlib.contextmanager
def started(command):
    """Returns once the program has printed "ready"."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, process_group=0)
    try:
        assert process.stdout.readline() == "ready\n"
        yield process
    finally:
        end_group(process)


def run_suite(backend, suite, platform="VMCG"):
    program = ["env", f"VMCG_TEST_PLATFORM={platform}", built("bin/vmcg-opencl-test"), f"--gtest_filter={suite}"]
    assert "[       OK ]" in output(backend.command(program))


@pytest.mark.parametrize("suite", ["Memory", "Events", "Programs", "Scenario", "Fork"])
def test_the_api(daemon, suite):
    run_suite(daemon, f"{suite}.*")


def test_threads_and_forks_give_the_same_results_natively(tmp_path):
    run_suite(NativePocl(str(tmp_path)), "Scenario.*", NativePocl.platform)


def test_copies_stream_through_the_smallest_window():
    with Daemon(options=["--grant-budget", "2"]) as daemon:
        run_suite(daemon, "Memory.*")


def test_clinfo_sees_one_platform_and_no_error():
    shown = output([built("bin/vmcg"), "run", "--", "clinfo", "--raw"])
    assert shown.split()[:2] == ["#PLATFORMS", "1"] and "[VMCG/0]" in shown
    assert "error" not in shown and "size mismatch" not in shown


def test_clpeak(daemon):
    shown = output(daemon.command(["clpeak", "--kernel-latency"]))
    assert "Platform: VMCG" in shown and float(shown.split("Kernel launch latency :")[1].split()[0]) > 0


def test_pyopencl_with_its_own_headers_and_cached_binaries(daemon):
    script = pyopencl("""
import pyopencl.array
values = (numpy.arange(50000) % 7 + 1j).astype(numpy.complex64)
on_device = cl.array.to_device(queue, values)
assert ((on_device * on_device).get() == values * values).all()
print(cl.array.sum(cl.array.arange(queue, 50000, dtype=numpy.int64)).get())
""")
    for _ in range(2):
        assert output(daemon.command(script)) == f"{sum(range(50000))}\n"


def test_hashcat_passes_its_self_test_and_finds_a_password(daemon):
    digest = hashlib.md5(b"vmcg42").hexdigest()
    hashcat = ["hashcat", "-m", "0", "-a", "3", "-O", "--potfile-disable", digest, "vmcg?d?d"]
    shown = output(daemon.command(hashcat), timeout_s=5 * TIMEOUT_S)  # Its kernels take long to compile.
    assert "[VMCG]" in shown and f"{digest}:vmcg42" in shown and "self-test failed" not in shown


def test_info_says_which_opencl_there_is(daemon, tmp_path, monkeypatch):
    def compute(server):
        return json.loads(server.vmcg("info", "--json"))["devices"][0]["engines"]["compute"]

    assert compute(daemon) == "software"
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    with Daemon() as without:
        assert compute(without) == "unavailable"
        listed = run(without.command(["clinfo", "--list"]))
        assert "Device #" not in listed.stdout and "the host has no OpenCL driver" in listed.stderr
        assert report(without.command(glload("sync", "--frames", 3)))["frames"] == 3


def test_one_guest_draws_and_computes_on_one_account(daemon):
    daemon.vmcg("attach", "both")
    drawing = subprocess.Popen(daemon.command(glload("fill", "--mebibytes", 512), "both"), stdout=subprocess.PIPE)
    wait_until(lambda: daemon.domains()["both"]["engines"]["render"]["blocks"] > 0, "the first upload")
    # Both check their bytes, and the second takes its part of the window while the first is using it.
    assert report(daemon.command(clload("write", "--size", 8, "--seconds", 1), "both"))["steps"] > 0
    drawing.communicate(timeout=TIMEOUT_S)
    assert drawing.returncode == 0
    domain = daemon.domains()["both"]
    render, compute = (domain["engines"][name]["time_ns"] for name in ("render", "compute"))
    assert render > 0 and compute > 0 and render + compute == pytest.approx(domain["gpu_time_ns"], rel=0.1)


def test_a_build_is_charged(daemon):
    script = pyopencl("print('ready'); input(); cl.Program(context, ENDLESS).build(); print('built'); input()")
    with started(daemon.command(script, "builder")) as process:
        before = daemon.domains()["builder"]
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "built\n"
        after = daemon.domains()["builder"]
    assert after["gpu_time_ns"] - before["gpu_time_ns"] > 5e6


def test_a_command_behind_a_user_event_holds_no_lease():
    script = pyopencl("""
gate = cl.UserEvent(context)
held = cl.enqueue_fill_buffer(queue, flag, numpy.int32(1), 0, 4, wait_for=[gate])
queue.flush(); print("ready"); input()
gate.set_status(0); held.wait(); print("done")
""")
    with Daemon("hold", ["--hang-timeout", "0.5"]) as daemon, started(daemon.command(script)) as process:
        assert report(daemon.command(clload("write", "--size", 1, "--seconds", 1.5)))["steps"] > 0
        assert process.communicate("\n", timeout=TIMEOUT_S)[0] == "done\n"


def test_a_killed_process_has_its_objects_freed(daemon):
    daemon.vmcg("attach", "guest")
    script = pyopencl("""
big, host = cl.Buffer(context, 0, 64 << 20), numpy.ones(64 << 20, numpy.uint8)
print("ready")
while True:
    cl.enqueue_copy(queue, big, host)
""")
    with started(daemon.command(script, "guest")) as process:
        assert daemon.domains()["guest"]["memory_bytes"] >= 64 << 20
        os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: daemon.domains()["guest"]["memory_bytes"] == 0, "the memory to be freed")
    assert report(daemon.command(clload("read", "--size", 1, "--seconds", 0.1), "guest"))["steps"] > 0


LOSES_ITS_DEVICE = """
running = cl.Program(context, ENDLESS).build().spin(queue, (1,), None, flag)
gate = cl.UserEvent(context)
held = cl.enqueue_marker(queue, wait_for=[gate])
queue.flush(); print("ready")
try:
    queue.finish()
except cl.Error as error:
    print(error.code, running.command_execution_status, held.command_execution_status)
again = cl.CommandQueue(cl.Context(context.devices))
cl.enqueue_marker(again).wait()
print("new contexts work")
"""


def test_a_lost_worker_fails_calls_and_events_and_leaves_no_files(daemon):
    parent = Path("/tmp" if os.geteuid() == 0 else tempfile.gettempdir())
    others = set(parent.glob("vmcg-worker-*"))
    with started(daemon.command(pyopencl(LOSES_ITS_DEVICE), "guest")) as process:
        own = set(parent.glob("vmcg-worker-*")) - others
        os.kill(daemon.domains()["guest"]["worker_pid"], signal.SIGKILL)
        assert process.communicate(timeout=TIMEOUT_S)[0] == "-5 -5 -5\nnew contexts work\n"
        assert own and not any(folder.exists() for folder in own)


def test_an_endless_kernel_is_reset_and_the_other_guest_goes_on():
    with Daemon("hold", ["--hang-timeout", "0.5"]) as daemon:
        with started(daemon.command(pyopencl(LOSES_ITS_DEVICE), "stuck")) as process:
            assert report(daemon.command(glload("sync", "--frames", 3)))["frames"] == 3
            assert process.communicate(timeout=TIMEOUT_S)[0] == "-5 -5 -5\nnew contexts work\n"
        assert "hang timeout" in daemon.log()
