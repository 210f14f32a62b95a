"""Measured figures against the recorded ones in recorded.json."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

RECORD = Path(__file__).with_name("recorded.json")
DECIMALS = 4


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    better: Literal["higher", "lower"]
    tolerance: float
    """How much worse than the record it may be."""
    remark: str = ""

    def verdict(self, recorded: float | None) -> str:
        if recorded is None:
            return "NOT RECORDED"
        gain = round(self.value - recorded if self.better == "higher" else recorded - self.value, DECIMALS)
        if gain > self.tolerance:
            return "better"
        # In this form a NaN is a regression too.
        return "ok" if gain >= -self.tolerance else "REGRESSED"

    def holds(self, recorded: float | None) -> bool:
        return self.verdict(recorded) in ("ok", "better")


def read_record(path: Path = RECORD) -> dict[str, float]:
    return json.loads(path.read_text(encoding="utf-8"))


def write_record(figures: Iterable[Figure], path: Path = RECORD) -> None:
    """The figures that were not measured this time keep their values."""
    values = read_record(path) | {figure.name: round(figure.value, DECIMALS) for figure in figures}
    path.write_text(json.dumps(values, indent=2, sort_keys=True, allow_nan=False) + "\n", encoding="utf-8")


def table(figures: Iterable[Figure], record: dict[str, float]) -> list[str]:
    rows = [("Figure", "Now", "Recorded", "May move by", "Verdict", "")]
    for figure in sorted(figures, key=lambda own: own.name):
        recorded = record.get(figure.name)
        rows.append(
            (
                figure.name,
                f"{figure.value:.4g}",
                "" if recorded is None else f"{recorded:.4g}",
                f"{-figure.tolerance if figure.better == 'higher' else figure.tolerance:+g}",
                figure.verdict(recorded),
                figure.remark,
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
