"""Runs one piglit test through a backend and judges its output."""

import json
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass

from vmcgbench.backends import Backend, Daemon
from vmcgbench.system import BenchError, end_group

from .cases import PIGLIT, PLATFORM, Case

OUTPUT_KEPT_BYTES = 2000


@dataclass(frozen=True)
class Outcome:
    status: str  # pass, skip, warn, fail, crash or timeout
    seconds: float
    output: str  # the end of it


def judge(output: str, exit_status: int) -> str:
    """A test passes only if it says so, none of its subtests failed, and it exits cleanly."""
    result, subtests = None, []
    for text in re.findall(r"^PIGLIT: (\{.*\})\s*$", output, re.MULTILINE):
        try:
            report = json.loads(text)
        except json.JSONDecodeError:
            continue  # piglit does not escape the names of subtests
        result = report.get("result", result)
        subtests += report.get("subtest", {}).values()
    if result is None or exit_status not in (0, 1):
        return "crash"
    if "fail" in subtests or (result == "pass" and exit_status != 0):
        return "fail"
    return str(result)


def run(backend: Backend, case: Case, timeout_s: float) -> Outcome:
    settings = [f"PIGLIT_PLATFORM={PLATFORM}", f"PIGLIT_SOURCE_DIR={PIGLIT}"]
    if isinstance(backend, Daemon):
        # Mesa falls back to llvmpipe in silence, where every test would pass. This variable chooses
        # among software drivers only, so naming none of them makes a fall-back fail.
        settings.append("GALLIUM_DRIVER=no-fallback")
    command = backend.command(["env", *settings, *case.command])
    started = time.monotonic()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, cwd=PIGLIT, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                   process_group=0)
        try:
            exit_status = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            exit_status = None
        finally:
            end_group(process)
        log.seek(0)
        output = log.read().decode(errors="replace")
    status = "timeout" if exit_status is None else judge(output, exit_status)
    renderer = "".join(re.findall(r"^GL_RENDERER = .*\n", output, re.MULTILINE))
    return Outcome(status, round(time.monotonic() - started, 3), renderer + output[-OUTPUT_KEPT_BYTES:])


def prove_virgl(backend: Backend) -> str:
    """Returns the renderer that piglit's programs get from the backend, which must be virgl."""
    output = run(backend, Case("glinfo", ("bin/glinfo", "-auto", "-fbo")), 60).output
    found = re.search(r"^GL_RENDERER = (virgl.*)", output, re.MULTILINE)
    if not found:
        raise BenchError(f"piglit does not get the virgl renderer through {backend.label}:\n{output}")
    return found[1]
