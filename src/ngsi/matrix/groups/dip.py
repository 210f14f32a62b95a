"""Whether the density dips between two sets of points, along the line that best tells them apart."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.cloud import Cloud

BANDWIDTH = 0.4
"""In units of the two sets' own spread."""
STOPS = np.linspace(-0.15, 1.15, 27)
"""Where the density is measured, from one set's median at 0 to the other's at 1."""


class Dip(NamedTuple):
    density: float
    """At its bottom, over that of the lower peak beside it: 1 if there is no dip."""
    errors: float
    """How many standard errors deep it is."""


def dip(cloud: Cloud, first: Array, second: Array) -> Dip:
    """``first`` and ``second`` are masks of the points."""
    if min(first.sum(), second.sum()) < 2:
        return Dip(1.0, 0.0)
    both = first | second
    places, blur = _discriminant(cloud.points[both], second[both], cloud.rounding)
    return _dip(places, second[both], blur)


def _dip(places: Array, upper: Array, blur: float) -> Dip:
    """The dip on a line, below the points marked ``upper``. ``blur`` is the variance of their rounding."""
    sides = places[~upper], places[upper]
    low, high = (_median(side) for side in sides)
    if high <= low:
        return Dip(1.0, 0.0)
    spread = 1.25 * (np.abs(sides[0] - low).mean() + np.abs(sides[1] - high).mean()) / 2
    # Half a step of smoothing leaves no dip between neighbouring levels of a rounded column.
    width = np.sqrt((BANDWIDTH * spread) ** 2 + 3 * blur) + 0.02 * (high - low)
    steps = (places - (low + STOPS[:, None] * (high - low))) / width
    # Scaled to have the variance of Poisson counts.
    counts = np.sqrt(2) * np.exp(-0.5 * np.minimum(steps**2, 100)).sum(axis=1)
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    errors = np.sqrt(2) * (np.sqrt(peaks) - np.sqrt(counts))
    deepest = errors.argmax()
    return Dip(float(counts[deepest] / peaks[deepest]), float(errors[deepest]))


def _discriminant(points: Array, upper: Array, rounding: Array) -> tuple[Array, float]:
    """Each point's place on Fisher's line fitted without it, or any cut of a wide cloud would look deep."""
    count, size = points.shape
    design, target = np.column_stack([points - points.mean(axis=0), np.ones(count)]), upper * 1.0
    within = points - np.where(upper[:, None], points[upper].mean(axis=0), points[~upper].mean(axis=0))
    lengths = dot_rows(within, within)
    typical = _median(lengths) + 1e-12
    weights = 2 / (1 + np.maximum(lengths / typical, 1))
    ridge = np.zeros((size + 1, size + 1))
    ridge[:size, :size] = count * rounding + (0.01 * typical / size + 1e-9) * np.eye(size)
    pulls = np.linalg.solve((design.T * weights) @ design + ridge, design.T * weights)
    line, leverage = pulls @ target, np.minimum(dot_rows(design, pulls.T), 0.99)
    return (design @ line - leverage * target) / (1 - leverage), float(line[:-1] @ rounding @ line[:-1])


def _median(values: Array) -> float:
    """NumPy's own takes ten times as long on so few values, and every pair of clusters needs three."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
