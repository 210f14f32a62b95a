"""Where to cut a cluster in two: the steps of a divisive tree."""

from __future__ import annotations

import numpy as np
from scipy.special import entr

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.cloud import Cloud

FEWEST_MEMBERS = 3
CUT_PRICE = 0.73
"""With this share of its entropy to pay, a cut through one Gaussian gains nothing."""


class Cutter:
    """It remembers the best cut of each cluster, since most of them outlive many splits."""

    def __init__(self, cloud: Cloud) -> None:
        self._points, self._rounding = np.ascontiguousarray(cloud.points, float), cloud.rounding
        self._cuts: dict[bytes, tuple[float, Array]] = {}

    def split(self, labels: Array) -> Array:
        """With the cluster that gains most by it cut in two."""
        cuts = list(map(self._cut, labels == np.arange(labels.max() + 1)[:, None]))
        chosen = int(np.argmax([gain for gain, _ in cuts]))
        split = labels.copy()
        split[np.flatnonzero(labels == chosen)[cuts[chosen][1]]] = len(cuts)
        return split

    def _cut(self, inside: Array) -> tuple[float, Array]:
        if (key := inside.tobytes()) not in self._cuts:
            self._cuts[key] = _best_cut(self._points[inside], self._rounding)
        return self._cuts[key]


def _best_cut(points: Array, rounding: Array) -> tuple[float, Array]:
    """The gain of a cut across one line, and the points beyond it.

    Long parallel clusters part along no principal axis, so the flattest and most skewed lines are tried too.
    """
    count, size = points.shape
    if count < 2 * FEWEST_MEMBERS:
        return -np.inf, np.zeros(count, bool)
    points = points - np.ones(count) @ points / count
    covariance = points.T @ points / count + rounding
    variances, axes = np.linalg.eigh(covariance)
    lines = [axes.T[-3:], np.eye(size)]
    if count > 5 * size:
        whiten = axes / np.sqrt(variances + 1e-3 * variances.sum() / size + 1e-12)
        white = points @ whiten
        lengths = dot_rows(white, white)
        weights = lengths * np.minimum(1, 2 * size / (lengths + 1e-9)) ** 2
        flattest = np.linalg.eigh((white.T * weights) @ white)[1][:, :2]
        lines += [(whiten @ flattest).T, whiten @ (weights @ white)]
    stacked, below = np.vstack(lines), np.arange(FEWEST_MEMBERS, count - FEWEST_MEMBERS + 1)
    ordered = np.sort(places := stacked @ points.T, axis=1)
    between = ordered.cumsum(axis=1)[:, FEWEST_MEMBERS - 1 : -FEWEST_MEMBERS] ** 2
    between /= dot_rows(stacked @ covariance, stacked)[:, None] + 1e-12
    price = CUT_PRICE * (entr(below / count) + entr(1 - below / count))
    gains = -0.5 * np.log(np.maximum(1 - between.max(axis=0) / (below * (count - below)), 1e-3)) - price
    line = between[:, at := gains.argmax()].argmax()
    return float(count * gains[at]), places[line] > ordered[line, below[at] - 1]
