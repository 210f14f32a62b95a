"""Boosted trees over named numbers, run in NumPy, and the file that holds the Judge's."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from ngsi.matrix.algebra.arrays import Array

SHIPPED = Path(__file__).parent / "weights" / "default.safetensors"

Inputs = dict[str, float]
"""One that is absent is unknown, and one that the trees were not trained on is ignored."""


def as_matrix(cases: Sequence[Inputs], names: Sequence[str]) -> Array:
    rows = [[case.get(name, np.nan) for name in names] for case in cases]
    return np.array(rows, np.float32).reshape(len(cases), len(names))


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees, end to end. A leaf is its own child."""

    names: Sequence[str]
    roots: Array
    asks: Array
    thresholds: Array
    children: Array
    """Where to go from each node if the input is at most the threshold, if it is more, and if unknown."""
    values: Array

    def __call__(self, cases: Sequence[Inputs]) -> Array:
        inputs, ends = as_matrix(cases, self.names), np.tile(self.roots.astype(np.intp), len(cases))
        going, nodes = np.arange(len(ends)), ends.copy()
        starts = going // len(self.roots) * len(self.names)
        while len(going):
            asked = inputs.take(starts + self.asks.take(nodes))
            ways = (asked > self.thresholds.take(nodes)) + 2 * np.isnan(asked)
            ends[going] = below = self.children.take(3 * nodes + ways)
            moved = np.flatnonzero(below != nodes)
            going, nodes, starts = going.take(moved), below.take(moved).astype(np.intp), starts.take(moved)
        return np.asarray(self.values[ends].reshape(len(cases), len(self.roots)).sum(axis=1, dtype=float))


@dataclass(frozen=True)
class Weights:
    heads: Mapping[str, Trees]
    calibration: tuple[float, float] = (1.0, 0.0)
    """The slope and the intercept on the log odds of the likeliest finding."""
    strong: float = 1.0
    """The confidence from which held-back picks were right in 98% of tables."""
    about: Mapping[str, str] = field(default_factory=dict)
    """The command that made them, and how they did."""

    def to_bytes(self) -> bytes:
        arrays = {
            f"{head}.{own.name}": getattr(trees, own.name)
            for head, trees in self.heads.items()
            for own in fields(Trees)[1:]
        }
        names = {head: trees.names for head, trees in self.heads.items()}
        numbers = {"inputs": names, "calibration": self.calibration, "strong": self.strong}
        return save(arrays, {**self.about, "kind": "judge", "judge": json.dumps(numbers)})

    @classmethod
    def read(cls, path: Path) -> Weights:
        with safe_open(path, "np") as file:
            about = file.metadata()
            numbers = json.loads(about.pop("judge"))
            heads = {
                head: Trees(names, *(file.get_tensor(f"{head}.{own.name}") for own in fields(Trees)[1:]))
                for head, names in numbers["inputs"].items()
            }
        return cls(heads, tuple(numbers["calibration"]), numbers["strong"], about)


@cache
def shipped() -> Weights:
    return Weights.read(SHIPPED)
