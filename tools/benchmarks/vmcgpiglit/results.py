"""Outcomes on disk."""

import dataclasses
import json
from pathlib import Path

from .cases import Case
from .runner import Outcome


class Results(dict[str, Outcome]):
    """One side's outcomes by name, kept as JSON lines so that an interrupted run resumes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        for line in path.read_text().splitlines() if path.exists() else []:
            row = json.loads(line)
            self[row["name"]] = Outcome(row["status"], row["seconds"], row["output"])

    def record(self, name: str, outcome: Outcome) -> None:
        if outcome.status == "pass":
            outcome = dataclasses.replace(outcome, output="")
        self[name] = outcome
        with open(self.path, "a") as file:
            print(json.dumps({"name": name, **dataclasses.asdict(outcome)}), file=file)

    def passed(self, case: Case) -> bool:
        return case.name in self and self[case.name].status == "pass"
