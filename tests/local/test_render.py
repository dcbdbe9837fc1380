"""Unmodified OpenGL programs under `vmcg run`."""

import contextlib
import functools
import os
import signal
import socket
import subprocess
import sys

import pytest
from support import TIMEOUT_S, glload, renders, report, resident_bytes, run, vmcg
from vmcgbench.backends import Daemon, Native
from vmcgbench.system import built, end_group, wait_until

SMALLEST_WINDOW = ["--grant-budget", "2"]


@functools.cache
def native_checksum(workload):
    return report(Native().command(glload(workload, "--frames", 2, renderer="llvmpipe")))["checksum"]


@contextlib.contextmanager
def busy_program(daemon, name):
    load = glload("readback", "--seconds", 600, "--progress", 0.2, "--verify")
    program = subprocess.Popen(daemon.command(load, name), text=True, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE, process_group=0)
    try:
        wait_until(lambda: name in daemon.domains() and daemon.domains()[name]["engines"]["render"]["blocks"] > 50,
                   "the program to render")
        yield program
    finally:
        end_group(program)


@pytest.mark.parametrize("options", [[], SMALLEST_WINDOW], ids=["default window", "smallest window"])
@pytest.mark.parametrize("workload", ["shader", "draws", "upload", "readback"])
def test_pixels_are_those_of_native(workload, options):
    with Daemon(options=options) as daemon:
        assert report(daemon.command(glload(workload, "--frames", 2)))["checksum"] == native_checksum(workload)


def test_gbm_works(daemon):
    program = glload("readback", "--frames", 2, "--platform", "gbm")
    assert report(daemon.command(program))["checksum"] == native_checksum("readback")


def test_2_gib_of_textures_stream_through_the_default_window(daemon):
    daemon.vmcg("attach", "filler")
    filled = report(daemon.command(glload("fill", "--mebibytes", 2048), "filler"))
    assert filled["bytes"] >= 2 << 30
    assert filled["largest_texture_bytes"] > daemon.domains()["filler"]["window_bytes"]


def test_run_returns_the_programs_status(daemon):
    assert vmcg(daemon, "run", "--", "sh", "-c", "exit 7").returncode == 7
    assert vmcg(daemon, "run", "--", "sh", "-c", "kill -9 $$").returncode == 128 + signal.SIGKILL
    missing = vmcg(daemon, "run", "--", "no-such-program")
    assert missing.returncode == 127 and "no-such-program" in missing.stderr
    wait_until(lambda: daemon.domains() == {}, "the runs' domains to go")


def test_a_variable_that_would_pass_the_mediator_by_is_ignored(daemon):
    done = run(daemon.command(glload("sync", "--frames", 1)), env={**os.environ, "LIBGL_ALWAYS_SOFTWARE": "1"})
    assert done.returncode == 0 and "ignoring LIBGL_ALWAYS_SOFTWARE" in done.stderr


def test_a_program_that_renders_by_itself_is_told_so(daemon):
    done = run(daemon.command(Native().command(glload("sync", "--frames", 1, renderer="llvmpipe"))))
    assert done.returncode == 0 and "bypasses VMCG" in done.stderr


@pytest.mark.parametrize("path, kind", [(".X11-unix/X7", "an X11 display"), ("wayland-0", "a Wayland display")])
def test_a_program_that_opens_a_display_is_told_so(daemon, tmp_path, path, kind):
    address = tmp_path / path
    address.parent.mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as display:
        display.bind(str(address))
        display.listen()
        client = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
        done = run(daemon.command(["env", "-u", "WAYLAND_DISPLAY", sys.executable, "-c", client, address]))
    assert kind in done.stderr and "bypasses VMCG" in done.stderr


@pytest.mark.parametrize("end", ["kill the worker", "reset", "detach", "kill the daemon"])
def test_a_lost_device_is_an_error_and_not_a_hang(daemon, end):
    daemon.vmcg("attach", "desk")
    with busy_program(daemon, "desk") as program:
        if end == "kill the worker":
            os.kill(daemon.domains()["desk"]["worker_pid"], signal.SIGKILL)
        elif end == "kill the daemon":
            daemon.process.kill()
            daemon.process.wait()
            daemon.start()
        else:
            daemon.vmcg(end, "desk")
        _, errors = program.communicate(timeout=TIMEOUT_S)
    assert program.returncode == 1 and "has lost its GPU" in errors
    assert renders(daemon, "desk")


def test_a_killed_program_leaves_nothing_and_blocks_nobody(daemon):
    daemon.vmcg("attach", "desk")
    with busy_program(daemon, "desk") as program:
        worker = daemon.domains()["desk"]["worker_pid"]
        assert daemon.domains()["desk"]["memory_bytes"] > 0
        os.killpg(program.pid, signal.SIGKILL)
    assert renders(daemon, "desk")
    wait_until(lambda: daemon.domains()["desk"]["memory_bytes"] == 0, "its resources to be freed")
    assert daemon.domains()["desk"]["worker_pid"] == worker


def test_programs_that_come_and_go_do_not_grow_the_host(daemon):
    daemon.vmcg("attach", "desk")

    def after(runs):
        assert all(renders(daemon, "desk") for _ in range(runs))
        wait_until(lambda: daemon.domains()["desk"]["memory_bytes"] == 0, "the resources to be freed")
        return resident_bytes(daemon.domains()["desk"]["worker_pid"]), len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

    memory, descriptors = after(5)
    later_memory, later_descriptors = after(30)
    assert later_memory - memory < 16 << 20
    assert later_descriptors <= descriptors + 2  # Connections may still be closing.


def test_a_daemon_of_its_own_is_started_and_removed(tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    environment.pop("VMCG_SOCKET", None)
    done = run([built("bin/vmcg"), "run", "--", "sh", "-c", 'echo "$VMCG_SOCKET" >&2; exec "$@"', "sh",
                *glload("sync", "--frames", 1)], env=environment)
    if done.stderr.startswith("/run/"):
        pytest.skip("this machine's own vmcgd is running")
    assert done.returncode == 0 and done.stderr.strip().endswith("/socket"), done.stderr
    assert not os.path.exists(os.path.dirname(done.stderr.strip()))
