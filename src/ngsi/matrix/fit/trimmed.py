"""The fit of what is usual: the pick's groups, with shapes, fitted again without the outlying rows.

A fit that saw the odd rows has bent toward them. It gives them a factor or a cluster of their own, or a wider
covariance, so that they mask each other.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.spectrum import Gram
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.fit.shaped import Start, fit_shaped
from ngsi.matrix.generative.reference import Reference
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.student_mixture import StudentMixture
from ngsi.matrix.rules.grouping import CLUSTERS

ROUNDS, DIRECTIONS, MOST_FACTORS, SPARE_DIMENSIONS = 2, 250, 30, 5
CENTRAL = 0.65
"""The share of each group that the first fit sees. Nearly all the rest may be odd."""
BLUR = 5.0
"""In each column's variances."""
FEWEST_IN_A_GROUP = 5
"""Fewer rows have no shape, and their centre would give them away."""


def fit_reference(scores: Array, rounding: Array, labels: Array, sizes: Array, rank: int) -> Reference:
    """From the normal scores and groups of a sample of rows. ``sizes`` counts the groups in the whole table.

    ``rounding`` is the variance that each column's scores lack, and ``rank`` is the size of the pick's code.
    """
    design, ones = np.zeros((len(scores), 0)), np.ones(len(scores))
    sampled = np.bincount(labels, minlength=len(sizes))
    fitted = sampled >= min(FEWEST_IN_A_GROUP, sampled.max())
    if sampled[sampled >= FEWEST_IN_A_GROUP].sum() < CENTRAL * len(scores) and len(sizes) > 1:
        return fit_reference(scores, rounding, 0 * labels, sizes.sum(keepdims=True), rank)
    major = fitted & large_groups(np.where(fitted, sizes, 0))
    major &= ~_far_handfuls(scores, rounding, labels, sizes, major, rank)
    kept = np.zeros(len(scores), bool)
    for group in np.flatnonzero(fitted):
        own = labels == group
        kept[own] = _central(scores[own], rounding, rank) if major[group] else True
    clump = max(np.log(sizes.sum()), -log_ndtr(-policy.OUTLYING)) + policy.CLUMP_SURPRISE
    for _ in range(ROUNDS):
        present = np.unique(labels[kept])
        found = _fitted(scores[kept], rounding, labels[kept, None] == present, major[present], clump)
        distances = found.distances(scores, design, found.groups(scores, design)[1], ones)
        # Rows lie nearer to a fit that saw them, by Akaike's count of what each column learned from them.
        learned = min((found.row_model.loadings.shape[1] / 2 + len(present) + 1) / kept.sum(), 0.3)
        distances[:, kept] *= (1 + learned) / (1 - learned)
        found = found.calibrated(distances[:, major[labels]], scores[major[labels]])
        usual = found.standardised(distances, scores) < policy.OUTLYING
        kept = np.where(major[labels], usual, fitted[labels])
        kept &= np.bincount(labels, kept)[labels] >= min(FEWEST_IN_A_GROUP, np.bincount(labels, kept).max())
    return found


def _far_handfuls(
    scores: Array, rounding: Array, labels: Array, sizes: Array, major: Array, rank: int
) -> Array:
    """Clusters that tile the usual rows may be hardly larger than a clump. Then its distance tells."""
    total, found = sizes.sum(), np.zeros(len(sizes), bool)
    most = min(policy.MOST_OUTLYING * total, policy.HANDFUL * np.sqrt(total), sizes.max() / 2)
    if len(few := np.flatnonzero(major & (sizes <= most))):
        as_one = fit_reference(scores, rounding, 0 * labels, np.array([total]), rank)
        distances = as_one.distances(scores, np.zeros((len(scores), 0)), 0 * labels, np.ones(len(scores)))
        far = as_one.standardised(distances, scores)
        found[few] = [np.median(far[labels == group]) > policy.OUTLYING for group in few]
    return found & (sizes[found].sum() <= policy.MOST_OUTLYING * total)


def _fitted(scores: Array, rounding: Array, members: Array, major: Array, clump: float) -> Reference:
    scores = np.where((~np.isnan(scores)).sum(axis=0) < 2, np.nan_to_num(scores), scores)
    variances = np.nanvar(scores, axis=0)
    # A column that is constant in these rows is not known to be so in others.
    rounding = rounding + (variances < 1e-12) / len(scores)
    block, groups = Cells.of(scores, np.sqrt(12 * rounding)), np.eye(len(major))
    engine = Engine(block, 0, most_rank=MOST_FACTORS)
    model = fit_shaped(engine, CLUSTERS, Start(members * 1.0, groups)).rows
    assert isinstance(model.prior, StudentMixture)
    model = replace(model, prior=replace(model.prior, degrees=np.inf))
    return Reference(model, BLUR * (variances + rounding), major, float(clump), np.zeros(3), np.ones(3))


def large_groups(sizes: Array) -> Array:
    """Those that are no clumps of odd rows."""
    order = np.argsort(sizes, kind="stable")
    few = np.empty(len(sizes), bool)
    few[order] = np.cumsum(sizes[order]) <= policy.MOST_OUTLYING * sizes.sum()
    return ~(few & (sizes < policy.SMALL_GROUP * sizes.max()))


def _central(scores: Array, rounding: Array, rank: int) -> Array:
    """The rows that stick out least in any direction (Stahel and Donoho), which masking cannot fool."""
    if len(scores) < 2 * FEWEST_IN_A_GROUP:
        return np.ones(len(scores), bool)
    cells = np.nan_to_num(scores - np.nanmedian(np.where(np.isnan(scores).all(axis=0), 0, scores), axis=0))
    cells /= np.sqrt(np.abs(cells).mean(axis=0) ** 2 + rounding) + 1e-12
    size = min(min(rank, MOST_FACTORS) + SPARE_DIMENSIONS, len(cells) // 4)
    squares = (gram := Gram(cells - cells.mean(axis=0))).squares[:size]
    left = gram.sides(np.sqrt(np.maximum(squares[squares >= 1e-12 * squares[0]], 1e-100)))[0]
    left = left - np.median(left, axis=0)
    along = np.vstack([left.T, left[evenly(len(left), DIRECTIONS)] @ left.T])
    along = np.abs(along - _medians(along))
    outlying = (along / (_medians(along) + 0.1 * along.mean(axis=1, keepdims=True) + 1e-12)).max(axis=0)
    return outlying <= np.quantile(outlying, CENTRAL)


def _medians(lines: Array) -> Array:
    """NumPy sorts several times as quickly as it finds a median."""
    count = lines.shape[1]
    return np.asarray(np.sort(lines)[:, (count - 1) // 2 : count // 2 + 1].mean(axis=1, keepdims=True))
