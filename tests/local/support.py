"""What the end-to-end tests on the local transport share."""

import json
import os
import subprocess

import pytest
from vmcgbench.system import built

TIMEOUT_S = 120
NOBODY = 65534

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def run(command, timeout_s=TIMEOUT_S, **options):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=timeout_s,
                          **options)


def vmcg(daemon, *arguments, **options):
    return run([built("bin/vmcg"), "--socket", daemon.socket, *arguments], **options)


def refusal(daemon, *arguments):
    done = vmcg(daemon, *arguments)
    assert (done.returncode, done.stdout) == (1, ""), done
    return done.stderr


def glload(*arguments, renderer="virgl"):
    return [built("bin/vmcg-glload"), *map(str, arguments), "--expect-renderer", renderer]


def report(command, **options):
    done = run(command, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def renders(daemon, name=""):
    return report(daemon.command(glload("sync", "--frames", 3), name))["frames"] == 3


def resident_bytes(pid):
    with open(f"/proc/{pid}/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
