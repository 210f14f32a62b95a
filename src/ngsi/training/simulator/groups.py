"""Independent rows in groups, before any column gets its type."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import pdist, squareform

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.rules.grouping import CLUSTERS
from ngsi.matrix.rules.registry import LOW_RANK
from ngsi.training.simulator.continua import derived_from, loadings_of, measurements, variates
from ngsi.training.simulator.margins import recorded
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, standardised, whole

Rng = np.random.Generator


def _labels(rng: Rng, rows: int, count: int) -> Array:
    shares = rng.dirichlet(np.full(count, rng.choice([2, 6, 30, 1000])))
    least = min(max(4, rows // (8 * count)), rows // count)
    rest = rng.choice(count, rows - least * count, p=shares)
    return rng.permutation(np.concatenate([np.repeat(np.arange(count), least), rest]))


def _count(rng: Rng, rows: int) -> int:
    count = one_of(rng, {2: 26, 3: 26, 4: 16, 5: 10, 6: 7, whole(rng, 7, 12): 11, whole(rng, 13, 35): 4})
    return max(2, min(count, rows // 8))


def _centres(rng: Rng, count: int, size: int, faintest: float) -> Array:
    """In deviations of the noise. Real classes often lie along a line, or in families of near relatives."""
    centres = rng.normal(size=(count, size)) * np.arange(1, size + 1) ** -rng.choice([0, 0, 0.5, 1.2])
    if count > 2 and rng.random() < 0.2:
        families = whole(rng, 2, count - 1)
        centres += rng.uniform(1, 2.5) * rng.normal(size=(families, size))[np.arange(count) % families]
    nearest = np.sort(squareform(pdist(centres)), axis=1)[:, 1]
    gap = log_uniform(rng, faintest, 3.2 * faintest) if rng.random() < 0.9 else rng.uniform(7, 20)
    # Where the typical gap is set, some classes overlap altogether.
    return centres * gap / (nearest.min() if rng.random() < 0.75 else np.quantile(nearest, 0.7))


def round_groups(rng: Rng, shape: Shape, count: int = 0) -> Planted:
    """Centres in every column, plus noise, and perhaps factors that all groups share."""
    rows, columns = shape
    labels = _labels(rng, rows, count := count or _count(rng, rows))
    # More columns for each row hide a gap of the same width.
    centres = _centres(rng, count, columns, 2.7 + 1.5 * (count * columns / rows) ** 0.5)
    errors = rng.normal(size=shape)
    if rng.random() < 0.2:
        degrees = rng.uniform(3, 8)
        errors /= np.sqrt(rng.chisquare(degrees, (rows, rng.choice([1, columns]))) / degrees)
    if rng.random() < 0.25:
        errors *= np.exp(rng.normal(0, 0.45, count))[labels, None]
    if rng.random() < 0.3 and columns > 3:
        inner = whole(rng, 1, min(3, columns // 3))
        loadings = rng.normal(size=(count, inner, columns))[labels * (rng.random() < 0.35)]
        codes = rng.normal(0, rng.uniform(0.4, 1.8) / np.sqrt(inner), (rows, inner))
        errors += np.einsum("ik,ikj->ij", codes, loadings)
    return Planted(centres[labels] + errors, CLUSTERS, count, labels)


def many_groups(rng: Rng) -> Planted:
    """Small ones: in a few columns that they fill, or far apart in many, with factors that they share."""
    count = whole(rng, 7, 40)
    if rng.random() < 0.6:
        return round_groups(rng, (count * whole(rng, 7, 25), whole(rng, 5, 24)), count)
    labels, columns = rng.permutation(np.arange(count * whole(rng, 5, 20)) % count), whole(rng, 8, 50)
    shared = rng.normal(size=(len(labels), 2)) @ rng.normal(0, rng.choice([0, 0, 0.4]), (2, columns))
    noise = log_uniform(rng, 0.06, 0.2) * np.sqrt(columns) * rng.normal(size=shared.shape)
    return Planted(rng.normal(size=(count, columns))[labels] + shared + noise, CLUSTERS, count, labels)


def shaped_groups(rng: Rng, shape: Shape) -> Planted:
    """Groups with shapes of their own in a few hidden dimensions, which the columns mix."""
    rows, columns = shape
    labels, size = _labels(rng, rows, count := _count(rng, rows)), whole(rng, 2, min(columns, 10))
    size = min(size, columns)
    within = rng.normal(size=(rows, size)) if rng.random() < 0.5 else variates(rng, (rows, size))
    if rng.random() < 0.35:
        within /= np.sqrt(rng.chisquare(degrees := rng.uniform(4, 10), (rows, 1)) / degrees)
    turns = np.linalg.qr(rng.normal(size=(count, size, size)))[0]
    lengths = np.exp(rng.normal(0, rng.uniform(0, 0.55), (count, size, 1)))
    spreads = np.exp(rng.normal(0, rng.uniform(0, 0.45), (count, 1, 1)))
    within = np.einsum("ij,ijk->ik", within, (turns * lengths * spreads)[labels])
    hidden = _centres(rng, count, size, 2.6)[labels] + within
    if size < columns and rng.random() < 0.3:
        # Big and small members of every group make them long and parallel.
        hidden = np.column_stack([hidden, rng.uniform(1.5, 9) * variates(rng, (rows, 1))])
    mixing = np.linalg.qr(rng.normal(size=(columns, hidden.shape[1])))[0].T
    if rng.random() < 0.6:
        mixing = loadings_of(rng, hidden.shape[1], columns)
    signal, weakest = hidden @ mixing, np.linalg.svd(mixing, compute_uv=False)[size // 2]
    if rng.random() < 0.15:
        signal += rng.normal(0, 0.15, columns) * signal.std(axis=0) * standardised(signal).clip(-3, 3) ** 2
    errors = (
        weakest * log_uniform(rng, 0.1, 0.8) * np.exp(rng.normal(0, 0.3, columns)) * rng.normal(size=shape)
    )
    return Planted(signal + errors, CLUSTERS, count, labels)


def latent_classes(rng: Rng, shape: Shape) -> Planted:
    """Answers on a few levels, which are independent within each class."""
    rows, columns = shape[0], max(shape[1], int(rng.integers(6, 20)))
    count = min(_count(rng, rows), columns // 3)
    labels, levels = _labels(rng, rows, count), one_of(rng, {2: 3, 3: 1, 4: 1, 5: 1})
    chances = rng.dirichlet(np.full(levels, log_uniform(rng, 0.15, 0.8)), (count, columns))
    floor = rng.uniform(0.02, 0.2)
    below = ((1 - floor) * chances + floor / levels).cumsum(axis=2)[labels, :, :-1]
    return Planted(
        (rng.random((rows, columns, 1)) > below).sum(axis=2).astype(float), CLUSTERS, count, labels
    )


def _within(rng: Rng, labels: Array, size: int) -> Array:
    """Real classes are no ellipses. Each is a continuum of its own, often with two sexes or sites in it."""
    within, count = np.empty((len(labels), size)), labels.max() + 1
    shared = rng.random() < 0.5
    for group in range(1 if shared else count):
        own = slice(None) if shared else labels == group
        shape = within[own].shape
        draw = measurements(rng, shape).values if rng.random() < 0.5 else variates(rng, shape)
        within[own] = draw @ np.linalg.qr(rng.normal(size=(size, size)))[0]
    if rng.random() < 0.5:
        halves = rng.normal(size=(count, size))[labels * (not shared)]
        halves *= rng.uniform(1, 2.6) / np.linalg.norm(halves, axis=1, keepdims=True)
        within += halves * ((rng.random((len(labels), 1)) < 0.5) - 0.5)
    return within * np.exp(rng.normal(0, rng.uniform(0.1, 0.5), (count, 1)))[labels]


def untidy(rng: Rng, shape: Shape, count: int, gap: float | None) -> tuple[Array, Array]:
    rows, columns = shape
    labels, size = _labels(rng, rows, count), min(whole(rng, 2, 8), columns)
    centres = _centres(rng, count, size, 3.0)
    if gap is not None:
        centres *= gap / np.sort(squareform(pdist(centres)), axis=1)[:, 1].max()
    hidden = centres[labels] + _within(rng, labels, size)
    if rng.random() < 0.45:
        return derived_from(rng, hidden - hidden.mean(axis=0), columns), labels
    signal = hidden @ (mixing := loadings_of(rng, size, columns))
    errors = variates(rng, shape) * np.exp(rng.normal(0, 0.4, columns))
    return signal + log_uniform(rng, 0.1, 0.9) * np.linalg.norm(mixing, axis=0) * errors, labels


def untidy_groups(rng: Rng, shape: Shape) -> Planted:
    values, labels = untidy(rng, shape, count := _count(rng, shape[0]), None)
    return Planted(values, CLUSTERS, count, labels)


def minorities(rng: Rng) -> Planted:
    """A large class and a few small ones, which often vary more, as the sick do beside the healthy."""
    rows, columns, count = whole(rng, 35, 400), whole(rng, 3, 20), one_of(rng, {2: 5, 3: 4, 4: 1})
    sizes = np.maximum(rng.uniform(0.07, 0.44 / count**0.8, count - 1) * rows, 6).astype(int)
    labels = rng.permutation(np.repeat(np.arange(count), [rows - sizes.sum(), *sizes]))
    size = min(whole(rng, 2, 7), columns)
    lines = rng.normal(size=(count, size))
    if count > 2 and rng.random() < 0.5:
        lines[2] = 0.5 * lines[2] - lines[1]
    lines /= np.linalg.norm(lines, axis=1, keepdims=True)
    spreads = np.r_[1, np.exp(rng.uniform(-0.2, 1, count - 1))]
    distances = np.r_[0, (1 + spreads[1:]) * rng.uniform(1.7, 4, count - 1)]
    # Those further along are further out in every way.
    severity = rng.uniform(0, 0.35) * variates(rng, (rows, 1)).clip(-1.5, 4)
    hidden = (lines * distances[:, None])[labels] * (1 + severity) + spreads[labels, None] * _within(
        rng, labels, size
    )
    mixing = (
        np.linalg.qr(rng.normal(size=(columns, size)))[0].T
        if rng.random() < 0.5
        else loadings_of(rng, size, columns)
    )
    errors = log_uniform(rng, 0.3, 1.2) * np.linalg.norm(mixing, axis=0) * variates(rng, (rows, columns))
    return recorded(rng, Planted(hidden @ mixing + errors, CLUSTERS, count, labels))


def taxa(rng: Rng) -> Planted:
    """Traits that are present or absent, in classes of unequal size whose subclasses differ in a few."""
    rows, columns = whole(rng, 60, 400), whole(rng, 12, 40)
    labels = _labels(rng, rows, count := min(int(rng.integers(2, 9)), columns // 3))
    typical = rng.random((count, columns)) < rng.uniform(0.2, 0.6, columns)
    varying, subclasses = rng.random(columns) < 0.5, rng.integers(3, size=rows)
    # A subclass takes some traits of another class, so that its rows seem to lie between the two.
    borrowed = (rng.random((count, 3, columns)) < rng.uniform(0.1, 0.45)) & varying
    traits = np.where(borrowed, typical[rng.integers(count, size=(count, 3))], typical[:, None])
    slips = rng.random((rows, columns)) < log_uniform(rng, 0.02, 0.12) * 2 * rng.random(columns)
    return Planted(1.0 * (traits[labels, subclasses] ^ slips), CLUSTERS, count, labels)


def blurred_classes(rng: Rng, shape: Shape) -> Planted:
    """They form one cloud, so it has no groups. But a partition that is asked for had better follow them."""
    values, labels = untidy(rng, shape, min(_count(rng, shape[0]), 6), rng.uniform(1.4, 2.4))
    return Planted(values, LOW_RANK, None, labels)
