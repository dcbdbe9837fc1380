"""A measured figure, its target, and how both are printed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Target:
    least: float | None = None
    most: float | None = None

    def met_by(self, value: float) -> bool:
        return (self.least is None or value >= self.least) and (self.most is None or value <= self.most)

    def __str__(self) -> str:
        if self.least is not None and self.most is not None:
            return f"{self.least:.3g} to {self.most:.3g}"
        return f"<= {self.most:.3g}" if self.least is None else f">= {self.least:.3g}"


@dataclass(frozen=True)
class Figure:
    name: str
    value: float  # infinite if the thing never happened
    target: Target | None = None
    samples: Sequence[float] = ()  # the rounds that the value sums up

    @property
    def met(self) -> bool | None:
        return self.target.met_by(self.value) if self.target else None

    def text(self) -> str:
        """Such as "0.981 (0.974..0.990) met"."""
        words = [number(self.value)]
        if len(self.samples) > 1:
            words.append(f"({number(min(self.samples))}..{number(max(self.samples))})")
        if self.target:
            words.append("met" if self.met else "MISSED")
        return " ".join(words)

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "value": finite(self.value), "samples": [finite(x) for x in self.samples],
                "target": str(self.target) if self.target else None, "met": self.met}


def finite(value: float) -> float | None:
    return round(value, 4) if math.isfinite(value) else None


def number(value: float) -> str:
    if not math.isfinite(value):
        return "never"
    return f"{value:.3f}" if value < 5 else f"{value:.1f}" if value < 1000 else f"{value:.0f}"


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@dataclass(frozen=True)
class Result:
    """What a benchmark gives: the same findings for a person and for a program."""

    text: str
    data: dict[str, Any]
    complete: bool = True
