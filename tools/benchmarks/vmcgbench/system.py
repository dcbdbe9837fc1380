"""Where the build is, and how child processes start and end."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("VMCG_BUILD_DIR", ROOT / "build")).resolve()


class BenchError(Exception):
    """A run that cannot give a true figure. The text is for the user."""


def built(relative: str) -> str:
    path = BUILD / relative
    if not path.exists():
        raise BenchError(f"{path} is missing: build the project, or name its build in VMCG_BUILD_DIR")
    return str(path)


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def wait_until(ready: Callable[[], bool], what: str, timeout_s: float = 30) -> None:
    deadline = time.monotonic() + timeout_s
    while not ready():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up after {timeout_s:g} s of waiting for {what}")
        time.sleep(0.01)


def end_group(process: "subprocess.Popen[Any]", grace_s: float = 5) -> None:
    """Ends a process that was started with process_group=0, and all that it started."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(grace_s)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run_main(name: str, main: Callable[[], int]) -> NoReturn:
    """Runs a command's main so that errors are one line, and signals still stop its servers."""
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(f"{name}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
