"""Piglit's OpenCL tests that pass on PoCL pass under `vmcg run`. `tools/piglit cl` runs them all."""

from pathlib import Path

import pytest
from vmcgbench.backends import Daemon
from vmcgpiglit import cases, opencl, runner

SAMPLE = cases.read_sample(Path(__file__).with_name("sample-cl.txt"))


@pytest.fixture(scope="module")
def piglit_daemon():
    with Daemon() as daemon:
        opencl.prove_platform(daemon)
        yield daemon


@pytest.mark.parametrize("case", SAMPLE, ids=lambda case: case.name)
def test_passes_under_vmcg(piglit_daemon, case):
    outcome = runner.run(piglit_daemon, case, timeout_s=120)
    assert outcome.status == "pass", outcome.output
