"""Programs with awkward habits, from programs/main.cpp. Each fails by itself unless its renderer is virgl."""

import contextlib
import resource
import subprocess

import pytest
from support import TIMEOUT_S, glload, renders, run
from vmcgbench.backends import Daemon
from vmcgbench.system import built, end_group, wait_until


def program(daemon, name, domain="desk"):
    return daemon.command([built("bin/vmcg-gl-test"), name], domain)


def succeeds(command, **options):
    done = run(command, **options)
    assert done.returncode == 0, done.stderr
    return done


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, process_group=0,
                          **options) as process:
        try:
            yield process
        finally:
            end_group(process)


def finish(process):
    process.stdin.close()
    return process.wait(TIMEOUT_S)


def test_a_program_that_starts_leaves_a_running_ones_pixels_alone(daemon):
    daemon.vmcg("attach", "desk")
    with running(program(daemon, "steady")) as steady:
        assert steady.stdout.readline() == "ready\n"
        assert all(renders(daemon, "desk") for _ in range(5))
        assert finish(steady) == 0


def test_one_threads_queries_leave_anothers_pixels_alone(daemon):
    succeeds(program(daemon, "threads"))


@pytest.mark.parametrize("name", ["copies", "clears", "cheap-then-dear"])
def test_a_long_run_of_short_commands_is_no_hang(name):
    with Daemon(meter="hold", options=["--hang-timeout", "2"]) as daemon:
        with running(daemon.command(glload("sync", "--rate", 60, "--seconds", 600), "desk")) as desk:
            wait_until(lambda: "desk" in daemon.domains() and daemon.domains()["desk"]["engines"]["render"]["blocks"],
                       "the desktop to render")
            assert "lost its GPU" not in succeeds(program(daemon, name, "batch")).stderr
            assert desk.poll() is None, daemon.log()


@pytest.mark.parametrize("end", ["reset", "kill the daemon"])
@pytest.mark.parametrize("name", ["waits-for-queries", "polls-queries"])
def test_a_query_ends_when_the_device_is_lost(daemon, name, end):
    daemon.vmcg("attach", "desk")
    with running(program(daemon, name), stderr=subprocess.DEVNULL) as querying:
        assert querying.stdout.readline() == "ready\n"
        if end == "reset":
            daemon.vmcg("reset", "desk")
        else:
            daemon.process.kill()
            daemon.process.wait()
            daemon.start()
        assert finish(querying) == 0


@pytest.mark.parametrize("name", ["sleeps-between-polls", "works-between-polls"])
def test_a_program_with_other_things_to_do_is_not_held_up_by_its_polls(daemon, name):
    assert float(succeeds(program(daemon, name)).stdout) < 0.5


def test_a_timed_wait_costs_next_to_no_cpu(daemon):
    assert float(succeeds(program(daemon, "timed-wait")).stdout) < 0.03


def test_a_child_renders_on_the_display_that_its_parent_initialised(daemon):
    assert "vmcg:" not in succeeds(program(daemon, "forks-before-context")).stderr


def test_a_child_that_uses_its_parents_context_is_told_once(daemon):
    assert succeeds(program(daemon, "forks-after-context")).stderr.count("Fork before creating") == 1


def with_files_up_to(mebibytes):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (mebibytes << 20, mebibytes << 20))}


def test_a_limit_on_file_size_bounds_only_the_buffers_that_exist_at_once(daemon):
    assert "vmcg:" not in succeeds(program(daemon, "textures"), **with_files_up_to(16)).stderr
    succeeds(daemon.command(glload("sync", "--frames", 2, "--platform", "gbm")), **with_files_up_to(16))


def test_a_limit_on_file_size_that_is_too_low_is_explained(daemon):
    done = run(program(daemon, "textures"), **with_files_up_to(1))
    assert done.returncode == 1 and "Raise `ulimit -f`" in done.stderr
