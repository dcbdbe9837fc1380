"""An installation under another prefix, and what each user may do with it."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import NOBODY, needs_root, renders, report, run
from vmcgbench.system import BUILD, ROOT, built, end_group, wait_until

AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/", "env": {"PATH": "/usr/bin:/bin"}}


@pytest.fixture(scope="module")
def prefix():
    """Moved after it was installed, to a path that LD_PRELOAD cannot hold."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        assert run(["cmake", "--install", BUILD, "--prefix", f"{folder}/first"]).returncode == 0
        moved = Path(folder, "first").rename(Path(folder, "my prefix"))
        shutil.copy(built("bin/vmcg-glload"), moved / "glload")
        yield moved


def program(prefix):
    return [prefix / "glload", "sync", "--frames", 3, "--expect-renderer", "virgl"]


def test_it_works_with_the_checkout_and_the_build_gone(prefix):
    private = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if run([*private, "true"]).returncode != 0:
        pytest.skip("this machine gives no mount namespace in which to hide the checkout")
    hide = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
    command = [*private, "sh", "-c", hide, "sh", BUILD, ROOT, prefix / "bin/vmcg", "run", "--", *program(prefix)]
    assert report(command, cwd="/")["frames"] == 3


@needs_root
def test_without_root_the_meter_still_counts(prefix):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        socket = Path(folder, "socket")
        daemon = subprocess.Popen([prefix / "sbin/vmcgd", "--socket", socket, "--state-dir", folder, "--transport",
                                   "local", "--device", "software"], process_group=0, **AS_NOBODY)
        try:
            wait_until(socket.exists, "the daemon")
            vmcg = [prefix / "bin/vmcg", "--socket", socket]
            device, = report([*vmcg, "info", "--json"], **AS_NOBODY)["devices"]
            assert (device["meter"], device["meter_source"]) == ("cpu", "process clock")
            assert run([*vmcg, "attach", "mine"], **AS_NOBODY).returncode == 0
            assert report([*vmcg, "run", "--name", "mine", "--", *program(prefix)], **AS_NOBODY)["frames"] == 3
            mine, = report([*vmcg, "list", "--json"], **AS_NOBODY)
            ticks = Path(f"/proc/{mine['worker_pid']}/stat").read_text().rpartition(")")[2].split()[11:13]
            kernel_s = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            assert mine["gpu_time_ns"] * device["cores"] / 1e9 == pytest.approx(kernel_s, abs=0.05)
            assert mine["gpu_time_ns"] > 0
        finally:
            end_group(daemon)


@needs_root
def test_a_user_joins_only_the_domain_that_is_theirs(prefix, daemon):
    os.chmod(daemon.folder, 0o755)
    daemon.vmcg("attach", "theirs", f"owner={NOBODY}")
    daemon.vmcg("attach", "roots")

    def as_nobody(*arguments):
        return run([prefix / "bin/vmcg", "--socket", daemon.socket, *arguments], **AS_NOBODY)

    assert json.loads(as_nobody("run", "--name", "theirs", "--", *program(prefix)).stdout)["frames"] == 3
    for command, cause in [("run --name roots -- true", "belongs to uid 0"),
                           ("run -- true", "may not create"),
                           ("run --name theirs weight=9999 -- true", "may not create a domain or change"),
                           ("sched-credit -d theirs -w 9999", "permission denied"),
                           ("credit-transfer roots theirs 50", "permission denied"),
                           ("detach roots", "permission denied")]:
        done = as_nobody(*command.split())
        assert done.returncode == 1 and cause in done.stderr, done
    sneak = as_nobody("run", "--name", "theirs", "--", "env", "VMCG_DOMAIN=roots", *program(prefix))
    assert sneak.returncode != 0 and "belongs to uid 0" in sneak.stderr
    assert {name: row["weight"] for name, row in daemon.domains().items()} == {"theirs": 256, "roots": 256}


@needs_root
def test_a_worker_has_a_uid_of_its_own_and_nothing_of_another_domains(daemon):
    seen = []
    for name in "a", "b":
        daemon.vmcg("attach", name)
        assert renders(daemon, name)
        worker = Path(f"/proc/{daemon.domains()[name]['worker_pid']}")
        status = dict(line.split(":\t", 1) for line in (worker / "status").read_text().splitlines() if ":\t" in line)
        assert "0" not in status["Uid"].split() and int(status["CapEff"], 16) == 0 and status["NoNewPrivs"] == "1"
        files = {fd.stat().st_ino for fd in (worker / "fd").iterdir() if os.readlink(fd).startswith(("socket", "pipe"))}
        memory = {int(line.split()[4]) for line in (worker / "maps").read_text().splitlines() if "memfd:vmcg" in line}
        assert len(memory) == 2, "its page and its channel"
        seen.append(files | memory)
    assert not seen[0] & seen[1]
