"""The scheduler on its own, in the simulator: what a decision costs, and how other policies compare."""

import json
import subprocess
from typing import Any

from .figures import Result
from .system import BenchError, built, progress


def simulate(command: str) -> Any:
    progress(f"scheduler: vmcg-sim {command}")
    done = subprocess.run([built("bin/vmcg-sim"), command, "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchError(f"`vmcg-sim {command}` ended with status {done.returncode}: {done.stderr.strip()}")
    return json.loads(done.stdout)


def run() -> Result:
    data = {command: simulate(command) for command in ("bench", "compare")}
    return Result(json.dumps(data, indent=2), data)
