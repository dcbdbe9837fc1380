"""The scheduler on its own, in the simulator: what a decision costs, and how other policies compare."""

import json
import math
import subprocess
from typing import Any

from .figures import Figure, Result, Target, number, table
from .system import BenchError, built, progress

METERS = ("overlap", "hold")
MANY = 256
MOST = 4096
COLUMNS = {"weights_min_max": "weights", "device_use": "device use", "mixed_min_max": "mixed",
           "block_sizes_min_max": "block sizes", "processes_min_max": "processes",
           "synchronous_rate": "synchronous", "desktop_fps": "desktop fps", "desktop_p99_ms": "p99 ms"}


def simulate(command: str) -> Any:
    progress(f"scheduler: vmcg-sim {command}")
    done = subprocess.run([built("bin/vmcg-sim"), command, "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchError(f"`vmcg-sim {command}` ended with status {done.returncode}: {done.stderr.strip()}")
    return json.loads(done.stdout)


def judge(costs: list[dict[str, Any]], meter: str) -> list[Figure]:
    cost_ns = {row["domains"]: row[f"{meter}_ns"] for row in costs}
    return [Figure(f"{meter}: µs a decision at {MANY} domains", cost_ns[MANY] / 1000, Target(most=1)),
            Figure(f"{meter}: cost at {MOST} over cost at {MANY}", cost_ns[MOST] / cost_ns[MANY],
                   Target(most=math.log(MOST, MANY)))]


def run() -> Result:
    costs, policies = simulate("bench"), simulate("compare")
    figures = [figure for meter in METERS for figure in judge(costs, meter)]
    tables = [
        [["domains", *(f"{meter} ns" for meter in METERS)],
         *([str(row["domains"]), *(f"{row[meter + '_ns']:.0f}" for meter in METERS)] for row in costs)],
        [["figure", "target", "result"], *([each.name, str(each.target), each.text()] for each in figures)],
        [["policy", *COLUMNS.values()],
         *([row["policy"] + (" (model)" if row["model"] else ""), *(number(row[key]) for key in COLUMNS)]
           for row in policies)]]
    return Result("\n\n".join(map(table, tables)),
                  {"decision_costs": costs, "figures": [each.as_json() for each in figures], "policies": policies})
