"""How many binary features some points hold, and which point has which."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ngsi.matrix.algebra.arrays import Array, evenly, scatter
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.algebra.sources import fixed_point_rotation, sphere
from ngsi.matrix.priors.binary import Binary
from ngsi.matrix.starts.annealing import anneal
from ngsi.matrix.starts.residual import Residual

SEARCH_POINTS = 600
SEARCH_BEAM = 4
OVERGROWTHS = 3
SPARE_FEATURES = 4
CAREFUL_SIZE = 16
"""With more features than this, each move costs much and changes little, so the search is brief."""


@dataclass(frozen=True)
class Features:
    """Points are ``on @ effects + origin`` plus a residual; ``errors`` is that residual, whitened."""

    on: Array
    effects: Array
    origin: Array
    whitening: Array
    errors: Array
    evidence: float

    @property
    def size(self) -> int:
        return int(self.on.shape[1])

    @property
    def is_down_to_noise(self) -> bool:
        """Whether a round residual is no larger than the noise, which leading components inflate a little."""
        return float((self.errors**2).mean()) < 1.2

    @property
    def weakest(self) -> Array:
        return least_useful(self.on, self.effects @ self.whitening)

    def explain(self, points: Array) -> Evidence:
        effects = self.effects @ self.whitening
        return Evidence((points - self.origin) @ self.whitening @ effects.T, effects @ effects.T)


def find_features(
    points: Array, rank: int, residual: Residual, size: int | None, rng: np.random.Generator, anchored: bool
) -> Array:
    """Feature probabilities for points with unit noise that span about ``rank`` dimensions.

    Thresholded ICA gives a start. Moves that add, split, merge and drop features then climb the BIC.
    ``anchored`` says that no offset is at hand, so a point with no feature must lie at 0.
    """
    if len(points) < 3:
        return np.eye(len(points), size or 1)
    sample = points[evenly(len(points), SEARCH_POINTS)]
    white = sphere(sample, max(1, min(size or rank, rank)))
    starts = (_threshold(white @ fixed_point_rotation(white, power, rng)) for power in (2, 3))
    best = max((_refine(sample, on, residual, 3) for on in starts), key=lambda found: found.evidence)
    while size is not None and best.size < size:
        best = _refine(
            sample, np.column_stack([best.on, _threshold(best.errors @ _lead(best.errors))]), residual, 3
        )
    hopeless = size is None and residual.full and _is_hopeless(sample, best, residual)
    if hopeless:
        strongest = np.argmax(((best.effects @ best.whitening) ** 2).sum(axis=1))
        best = _refine(sample, best.on[:, [strongest]], residual, 3)
    for _ in range(0 if hopeless else OVERGROWTHS):
        if best.size > CAREFUL_SIZE or (not residual.full and residual.unseen and best.is_down_to_noise):
            break
        before, trial = best, _overgrown(sample, best, residual, size, rng)
        best = max(best, trial, key=lambda found: found.evidence)
        if best.size < before.size + SPARE_FEATURES:
            break
    best = _climb(sample, best, residual, size)
    on = Binary(_rates(best.on)).infer(best.explain(points)).mean
    flip = on.mean(axis=0) > 0.5
    if anchored:
        flip = np.linalg.lstsq(best.effects.T, -best.origin, rcond=None)[0] > 0.5
    return np.where(flip, 1 - on, on)


def _is_hopeless(points: Array, found: Features, residual: Residual) -> bool:
    """Whether these features earn back less than half of their cost. A few of them may still pay."""
    whitening, log_scale = residual.whitening(scatter(points))
    none = len(points) * (log_scale - 0.5 * (points @ whitening).var(axis=0).sum())
    return bool(found.evidence < none - _cost(found.on, found.effects @ found.whitening, residual) / 2)


def _overgrown(
    points: Array, found: Features, residual: Residual, size: int | None, rng: np.random.Generator
) -> Features:
    """Add blank features, let annealing find them a use, and drop those that do not pay.

    Features can outnumber the visible dimensions. ICA then blends them, and no single move undoes that.
    """
    blanks = np.full((len(points), SPARE_FEATURES + 1), found.on.mean())
    found = _refine(points, anneal(points, np.column_stack([found.on, blanks]), rng), residual, 2)
    while found.size > (size or 1):
        fewer = (np.delete(found.on, index, axis=1) for index in found.weakest)
        trial = _refine(points, max(fewer, key=lambda on: _promise(points, on, residual)), residual, 2)
        if size is None and trial.evidence < found.evidence:
            break
        found = trial
    return found


def least_useful(on: Array, effects: Array) -> Array:
    """The three features whose loss the others would best make up for. ``effects`` have unit noise."""
    centred = on - on.mean(axis=0)
    variances = np.diagonal(np.linalg.inv(centred.T @ centred + 1e-3 * np.eye(len(effects))))
    return np.argsort((effects**2).sum(axis=1) / variances)[:3]


def _climb(points: Array, best: Features, residual: Residual, size: int | None) -> Features:
    most = max(2, len(points) // 3)
    for _ in range(12 if best.size <= CAREFUL_SIZE else 3 * (best.size <= 3 * CAREFUL_SIZE)):
        proposals = [
            on for on in _proposals(best) if (on.shape[1] == size if size else 1 <= on.shape[1] <= most)
        ]
        # Regression alone ranks the proposals; only the most promising earn a run of EM.
        proposals.sort(key=lambda on: -_promise(points, on, residual))
        trials = (_refine(points, on, residual, 3) for on in proposals[:3])
        better = next((trial for trial in trials if trial.evidence > best.evidence + 2), None)
        if better is None:
            break
        best = better
    return best


def _proposals(found: Features) -> Iterator[Array]:
    on, errors = (found.on > 0.5).astype(float), found.errors
    on = np.where(on.mean(axis=0) > 0.5, 1 - on, on)
    added = _threshold(errors @ _lead(errors))
    yield np.column_stack([on, added])
    weakest = np.delete(on, found.weakest[0], axis=1)
    yield weakest
    yield np.column_stack([weakest, added])
    # A feature that stands for two leaves large errors in the rows that have it.
    for index in np.argsort(-(on.T @ (errors**2).sum(axis=1)) / (on.sum(axis=0) + 3))[:3]:
        members = on[:, index] > 0
        if members.sum() >= 4:
            half = np.zeros(len(on))
            half[members] = _threshold(errors[members] @ _lead(errors[members]))[:, 0]
            yield np.column_stack([np.delete(on, index, axis=1), half, on[:, index] - half])
    # True features are independent, so a strongly related pair is a recoding of one or two of them.
    centred = on - on.mean(axis=0)
    lengths = np.sqrt((centred**2).sum(axis=0)) + 1e-9
    related = np.triu(np.abs(centred.T @ centred / np.outer(lengths, lengths)), 1)
    for flat in np.argsort(-related.ravel())[:3]:
        first, second = np.unravel_index(flat, related.shape)
        if related[first, second] ** 2 * len(on) > 7:
            rest, a, b = np.delete(on, [first, second], axis=1), on[:, first], on[:, second]
            either, differ = np.maximum(a, b), np.abs(a - b)
            for pair in ((either,), (a,), (b,), (a, differ), (b, differ), (a, either), (b, either)):
                yield np.column_stack([rest, *pair])


def _lead(errors: Array) -> Array:
    centred = errors - errors.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, -1:]


def _threshold(sources: Array) -> Array:
    """The best two-means split of each column, with the smaller group on."""
    count = len(sources)
    ordered = np.sort(sources - sources.mean(axis=0), axis=0)
    below = np.arange(1, count)[:, None]
    cut = (np.cumsum(ordered, axis=0)[:-1] ** 2 / (below * (count - below))).argmax(axis=0)
    on = sources - sources.mean(axis=0) > ordered[cut, np.arange(sources.shape[1])]
    return (on != (on.mean(axis=0) > 0.5)).astype(float)


def _rates(on: Array) -> Array:
    return (on.sum(axis=0) + 0.5) / (len(on) + 1)


def _regress(
    points: Array, on: Array, code_covariance: Array | float, residual: Residual
) -> tuple[Array, Array, float]:
    count, size = on.shape
    centred, moved = on - on.mean(axis=0), points - points.mean(axis=0)
    cross = centred.T @ moved
    effects = np.linalg.solve(centred.T @ centred + count * code_covariance + 1e-3 * np.eye(size), cross)
    return effects, *residual.whitening((moved.T @ moved - effects.T @ cross) / max(count - size - 1, 1))


def _cost(on: Array, effects: Array, residual: Residual) -> float:
    rates = _rates(on)
    counts = len(on) * rates * (1 - rates)
    # Weighting keeps a feature that no point has from making the others look cheap.
    return residual.cost(effects, counts, counts / counts.sum()) + 0.5 * len(rates) * float(np.log(len(on)))


def _promise(points: Array, on: Array, residual: Residual) -> float:
    effects, whitening, log_scale = _regress(points, on, 0.0, residual)
    errors = (points - on @ effects) @ whitening
    rates = _rates(on)
    prior = (rates * np.log(rates) + (1 - rates) * np.log1p(-rates)).sum()
    fit = log_scale + prior - 0.5 * errors.var(axis=0).sum()
    return float(len(on) * fit - _cost(on, effects @ whitening, residual))


def _refine(points: Array, on: Array, residual: Residual, steps: int) -> Features:
    code_covariance: Array | float = 0.0
    for _ in range(steps):
        effects, whitening, log_scale = _regress(points, on, code_covariance, residual)
        origin = points.mean(axis=0) - on.mean(axis=0) @ effects
        white, white_effects = (points - origin) @ whitening, effects @ whitening
        evidence = Evidence(white @ white_effects.T, white_effects @ white_effects.T)
        posterior = Binary(_rates(on)).infer_within(evidence, SEARCH_BEAM)
        change = np.abs(posterior.mean - on).sum()
        on, code_covariance = posterior.mean, posterior.covariance[0]
        if change < 1:
            break
    fit = posterior.log_evidence.sum() - 0.5 * (white**2).sum() + len(points) * log_scale
    score = float(fit) - _cost(on, white_effects, residual)
    return Features(on, effects, origin, whitening, white - on @ white_effects, score)
