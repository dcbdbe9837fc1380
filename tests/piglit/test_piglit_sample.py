"""Piglit tests that pass on virgl_test_server pass under `vmcg run`. tools/piglit runs thousands more."""

from pathlib import Path

import pytest
from vmcgbench.backends import Daemon, Native
from vmcgbench.system import BenchError
from vmcgpiglit import cases, runner

SAMPLE = cases.read_sample(Path(__file__).with_name("sample.txt"))
PASSED = 'PIGLIT: {"result": "pass" }\n'


@pytest.fixture(scope="module")
def piglit_daemon():
    with Daemon() as daemon:
        runner.prove_virgl(daemon)
        yield daemon


@pytest.mark.parametrize("case", SAMPLE, ids=lambda case: case.name)
def test_passes_under_vmcg(piglit_daemon, case):
    outcome = runner.run(piglit_daemon, case, timeout_s=120)
    assert outcome.status == "pass", outcome.output


def test_llvmpipe_is_not_taken_for_virgl():
    with pytest.raises(BenchError, match="GL_RENDERER = llvmpipe"):
        runner.prove_virgl(Native())


def test_a_program_that_passes_vmcg_by_cannot_pass():
    class Bypassed(Daemon):
        def command(self, program):
            return Native().command(program)

    assert runner.run(Native(), SAMPLE[0], timeout_s=120).status == "pass"
    assert runner.run(Bypassed(), SAMPLE[0], timeout_s=120).status != "pass"


@pytest.mark.parametrize("output, exit_status, status", [
    (PASSED, 0, "pass"),
    (PASSED, 1, "fail"),
    (PASSED, -11, "crash"),
    ("", 0, "crash"),
    ('PIGLIT: {"result": "skip" }\n', 0, "skip"),
    ('PIGLIT: {"subtest": {"a" : "fail"}}\n' + PASSED, 0, "fail"),
])
def test_only_a_clean_pass_counts(output, exit_status, status):
    assert runner.judge(output, exit_status) == status
