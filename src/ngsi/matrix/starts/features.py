"""How many binary features some points hold, and which point has which."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly, outer_rows, scatter
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.algebra.sources import fixed_point_rotation, sphere
from ngsi.matrix.algebra.spectrum import noise_edge
from ngsi.matrix.priors.binary import Binary
from ngsi.matrix.starts.annealing import anneal
from ngsi.matrix.starts.residual import Residual

SEARCH_POINTS = 600
SEARCH_BEAM = 4
OVERGROWTHS = 3
SPARE_FEATURES = 4
CAREFUL_SIZE = 16
"""With more features than this, each move costs much and changes little, so the search is brief."""
CHANCE = 0.025
"""How often each of Mardia's tests lets Gaussian points through to the slow search."""
FAR_BEHIND = 0.7
"""The nats a point by which features may trail Gaussian factors and still be worth improving."""
REACH = 0.3
"""The nats a point that EM may add to what a proposal promises."""
TWINS = 0.95
"""Effects this alike, in direction and in length, are one."""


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

    def is_down_to_noise(self, residual: Residual) -> bool:
        """Whether no feature can be missing. A full residual would hide one."""
        count, width = self.errors.shape
        if residual.unseen:
            # Leading components inflate the noise a little.
            return float((self.errors**2).mean()) < 1.2
        if residual.full or width < 2 * self.size:
            return False
        return bool(np.linalg.eigvalsh(self.errors.T @ self.errors)[-1] < noise_edge(count, width))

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

    Thresholded ICA gives a start. Moves that add, split, merge and drop features then climb the BIC,
    unless Gaussian factors explain the points far better and nothing about them looks binary.
    ``anchored`` says that no offset is at hand, so a point with no feature must lie at 0.
    """
    if len(points) < 3:
        return np.eye(len(points), size or 1)
    some = evenly(len(points), SEARCH_POINTS)
    centre = points[some].mean(axis=0)
    sample = points[some] - centre
    white = sphere(sample, max(1, min(size or rank, rank)))
    best = _unmixed(sample, white, residual, rng)
    while size is not None and best.size < size:
        best = _refine(
            sample, np.column_stack([best.on, _threshold(best.errors @ _lead(best.errors))]), residual, 3
        )
    rival = _gaussian_evidence(sample, white.shape[1], residual) if size is None else -np.inf
    hopeful = rival - FAR_BEHIND * len(sample)
    if best.evidence > hopeful or _could_be_binary(white):
        best = _grown(sample, best, residual, size, rng)
    if best.evidence > hopeful:
        best = _climb(sample, best, residual, size)
    if best.evidence < rival and residual.full:
        # The other sources can stay in the residual, so a few features may pay where all together do not.
        strongest = np.argmax(((best.effects @ best.whitening) ** 2).sum(axis=1))
        few = _climb(sample, _refine(sample, best.on[:, [strongest]], residual, 3), residual, size)
        best = max(best, few, key=lambda found: found.evidence)
    on = Binary(_rates(best.on)).infer_within(best.explain(points - centre), 2 * SEARCH_BEAM).mean
    flip = on.mean(axis=0) > 0.5
    if anchored:
        flip = np.linalg.lstsq(best.effects.T, -best.origin - centre, rcond=None)[0] > 0.5
    return np.where(flip, 1 - on, on)


def binary_sources(points: Array, rng: np.random.Generator, power: int = 2) -> Array:
    """Thresholded ICA. Rare features show by their skew (power 2), and even ones by their kurtosis (3)."""
    white = sphere(points, points.shape[1])
    return _threshold(white @ fixed_point_rotation(white, power, rng))


def _unmixed(points: Array, white: Array, residual: Residual, rng: np.random.Generator) -> Features:
    starts: list[Features] = []
    for power in (2, 3):
        starts.append(_refine(points, binary_sources(white, rng, power), residual, 1))
        if starts[-1].is_down_to_noise(residual):
            break
    return _refine(points, max(starts, key=lambda found: found.evidence).on, residual, 2)


def _gaussian_evidence(points: Array, rank: int, residual: Residual) -> float:
    """That of so many Gaussian factors in place of the features. A full residual holds them already."""
    count, covariance = len(points), scatter(points)
    if residual.full:
        whitening, log_scale = residual.whitening(covariance)
        return count * (log_scale - 0.5 * float(np.sum(covariance @ whitening * whitening)))
    variances = np.maximum(np.linalg.eigvalsh(covariance)[::-1], 1e-4)
    leading, rest = variances[:rank], len(variances) - rank + residual.unseen
    noise = (variances[rank:].sum() + residual.unseen) / rest if rest else 1.0
    loadings = np.eye(rank, len(variances)) * np.sqrt(np.maximum(leading / noise - 1, 0))[:, None]
    cost = residual.cost(loadings, np.full(rank, float(count)), np.full(rank, 1 / rank))
    return float(-0.5 * count * (np.log(leading).sum() + rank + rest * (np.log(noise) + 1)) - cost)


def _could_be_binary(white: Array) -> bool:
    """Whether Mardia's tests find the points skewed or flat, with no heavier tails than their skew explains.

    Blends of features pass however poorly they are unmixed, as the tests ignore rotation. The excess kurtosis
    of a binary source is its squared skewness less 2.
    """
    count, size = white.shape
    thirds = white.T @ outer_rows(white).reshape(count, -1) / count
    skewness, degrees = np.sum(thirds**2), size * (size + 1) * (size + 2) / 6
    excess = np.mean(dot_rows(white, white) ** 2) - size * (size + 2) * (count - 1) / (count + 1)
    is_skewed = chdtrc(degrees, count * skewness / 6) < CHANCE
    is_flat = ndtr(excess / np.sqrt(8 * size * (size + 2) / count)) < CHANCE
    return bool(is_flat or (is_skewed and excess < 1.2 * skewness))


def _grown(
    points: Array, best: Features, residual: Residual, size: int | None, rng: np.random.Generator
) -> Features:
    for _ in range(OVERGROWTHS):
        if best.size > CAREFUL_SIZE or best.is_down_to_noise(residual):
            break
        before, trial = best, _overgrown(points, best, residual, size, rng)
        best = max(best, trial, key=lambda found: found.evidence)
        if best.size < before.size + SPARE_FEATURES:
            break
    return best


def _overgrown(
    points: Array, found: Features, residual: Residual, size: int | None, rng: np.random.Generator
) -> Features:
    """Add blank features, let annealing find them a use, and drop those that do not pay.

    Features can outnumber the visible dimensions. ICA then blends them, and no single move undoes that.
    """
    blanks = np.full((len(points), SPARE_FEATURES + 1), found.on.mean())
    found = _refine(points, anneal(points, np.column_stack([found.on, blanks]), rng), residual, 1)
    while found.size > (size or 1):
        fewer = (np.delete(found.on, index, axis=1) for index in found.weakest)
        on = max(fewer, key=lambda on: _promise(points, on, residual))
        trial = _refine(points, on, residual, 2)
        if size is None and trial.evidence < found.evidence:
            break
        found = trial
    return _refine(points, found.on, residual, 2)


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
        promises = np.array([_promise(points, on, residual) for on in proposals])
        least = _promise(points, (best.on > 0.5) * 1.0, residual) - REACH * len(points)
        likely = [proposals[index] for index in np.argsort(-promises)[:3] if promises[index] > least]
        trials = (_refine(points, on, residual, 3) for on in likely)
        better = next((trial for trial in trials if trial.evidence > best.evidence + 2), None)
        if better is None:
            break
        best = better
    return best


def _without_twins(on: Array, effects: Array) -> Iterator[Array]:
    """Two features with one effect count from 0 to 2: a true feature, and a third whose effect they amend."""
    products = effects @ effects.T
    likeness = np.triu(2 * products / (np.add.outer(*[products.diagonal()] * 2) + 1e-12), 1)
    first, second = np.unravel_index(np.abs(likeness).argmax(), likeness.shape)
    if len(effects) > 2 and abs(likeness[first, second]) > TWINS:
        rest = np.delete(on, [first, second], axis=1)
        both = on[:, first] + np.sign(likeness[first, second]) * on[:, second]
        differences = both[:, None] + np.hstack([rest, -rest])
        yield np.column_stack([rest, _threshold(differences[:, [differences.var(axis=0).argmin()]])])


def _proposals(found: Features) -> Iterator[Array]:
    on, errors = (found.on > 0.5).astype(float), found.errors
    yield from _without_twins(on, found.effects @ found.whitening)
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
    """Of centred points."""
    count, size = on.shape
    centred = on - on.sum(axis=0) / count
    cross = centred.T @ points
    effects = np.linalg.solve(centred.T @ centred + count * code_covariance + 1e-3 * np.eye(size), cross)
    return effects, *residual.whitening((points.T @ points - effects.T @ cross) / max(count - size - 1, 1))


def _cost(rates: Array, count: int, effects: Array, residual: Residual) -> float:
    counts = count * rates * (1 - rates)
    # Weighting keeps a feature that no point has from making the others look cheap.
    return residual.cost(effects, counts, counts / counts.sum()) + 0.5 * len(rates) * float(np.log(count))


def _promise(points: Array, on: Array, residual: Residual) -> float:
    effects, whitening, log_scale = _regress(points, on, 0.0, residual)
    rates = _rates(on)
    errors = (points - (on - rates) @ effects) @ whitening
    prior = rates @ np.log(rates) + (1 - rates) @ np.log1p(-rates)
    fit = len(on) * (log_scale + prior) - 0.5 * np.vdot(errors, errors)
    return float(fit - _cost(rates, len(on), effects @ whitening, residual))


def _refine(points: Array, on: Array, residual: Residual, steps: int) -> Features:
    """EM on centred points."""
    count, rates = len(on), _rates(on)
    code_covariance: Array | float = 0.0
    for _ in range(steps):
        effects, whitening, log_scale = _regress(points, on, code_covariance, residual)
        origin = -on.sum(axis=0) / count @ effects
        white, white_effects = (points - origin) @ whitening, effects @ whitening
        evidence = Evidence(white @ white_effects.T, white_effects @ white_effects.T)
        posterior = Binary(rates).infer_within(evidence, SEARCH_BEAM)
        change = np.abs(posterior.mean - on).sum()
        on, code_covariance, rates = posterior.mean, posterior.covariance[0], _rates(posterior.mean)
        if change < 1:
            break
    fit = posterior.log_evidence.sum() - 0.5 * np.vdot(white, white) + count * log_scale
    score = float(fit) - _cost(rates, count, white_effects, residual)
    return Features(on, effects, origin, whitening, white - on @ white_effects, score)
