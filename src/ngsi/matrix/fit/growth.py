"""The factors of typed cells, admitted a few at a time from the spectrum of what is left.

A spectrum of the cells themselves would not do: a curved link bends every factor into several.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, square_root, variances_along
from ngsi.matrix.algebra.evidence import Blur, Posterior
from ngsi.matrix.algebra.spectrum import Gram, noise_edge
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.independent import Independent
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.starts.spectrum import Spectrum

FIRST_ITERATIONS, ITERATIONS, LAST_ITERATIONS, MOST_CHANCES = 4, 2, 6, 2
"""The first factors must also bring the noise down from that of ``G``. Further ones settle sooner."""
CLEAR = 1.25
"""Times the noise's edge, from which what is left is a factor however roughly the others were fitted."""
MOST_ROUNDS, MOST_FACTORS = 12, 40
LEAST_RELIABILITY = 0.05
CLIP = 4.0
"""One rare event has a huge standardised residual, and two that coincide would pass for a factor."""


def grow(margins: Independent, rank: int | None = None) -> Factorisation:
    """As many factors as each gain more than the best factor of noise would, unless ``rank`` is given."""
    rows, columns = margins.block.shape
    edge = float(noise_edge(max(rows - 1, 1), columns)) / rows
    worth = rows / 2 * (edge - 1 - np.log(edge))
    most = rank or min(MOST_FACTORS, max(columns // 2, 1), max(rows // 4, 1))
    start = float(margins.score_rows(margins.block).sum())
    model, score, rough = None, start, False
    for _ in range(most if rank else MOST_ROUNDS):
        if not (room := most - (0 if model is None else model.size)):
            break
        strengths, directions = _residual_spectrum(margins, model)
        if model is not None and not rank:
            if rough and strengths[0] < CLEAR * edge:
                # A weak factor must not get the credit for what further iterations alone would gain.
                model, rough = model.iterated(LAST_ITERATIONS), False
                if strengths[0] < policy.NEAR_THE_EDGE * edge:
                    break
                score, (strengths, directions) = model.training_score(), _residual_spectrum(margins, model)
            if strengths[0] < policy.NEAR_THE_EDGE * edge:
                break
        # What strong factors leave while they are unfitted passes for weak ones.
        clear = (strengths > edge) & (strengths - 1 > (strengths[0] - 1) / 2.5)
        for count in sorted({min(max(int(clear.sum()), 1), room), 1}, reverse=True):
            needed = score + count * (worth + policy.FACTOR_SHARE * (score - start))
            trial = _widened(margins, model, directions[:, :count], strengths[:count])
            trial, reached = _raced(trial, score, -np.inf if rank else needed)
            # Loadings that are alike, as those of a test's items are, cost less than the best of noise does.
            if reached > needed or rank or (trial.size == 1 and trial.marginal_score() > start):
                model, score, rough = trial, reached, not trial.settled
                break
        else:
            if model is None:
                return replace(trial, visible=False)
            break
    assert model is not None
    return model.iterated(LAST_ITERATIONS) if rough else model


def _raced(trial: Factorisation, before: float, needed: float) -> tuple[Factorisation, float]:
    """The fit and its score, once that passes the one needed or has slowed too much to do so."""
    reached = trial.training_score()
    for _ in range(MOST_CHANCES):
        if reached > needed or trial.settled or 2 * abs(reached - before) < needed - reached:
            break
        trial = trial.iterated(ITERATIONS)
        before, reached = reached, trial.training_score()
    return trial, reached


def _residual_spectrum(margins: Independent, model: Factorisation | None) -> tuple[Array, Array]:
    """The variances, and row directions, of the slopes once rows and columns are brought to unit noise."""
    cells = margins.emission.cells if model is None else model.block
    assert cells.weights is not None
    signal, free = margins.offsets, np.ones(cells.shape[1])
    if model is not None:
        codes, loadings = model.codes, model.loadings.mean
        signal = codes.mean @ loadings.T + model.offsets
        known = (cells.weights**2 * variances_along(codes.covariance, loadings)).sum(axis=0)
        free = np.maximum(1 - known / (cells.counts + 1e-12), 0.05)
    white = cells.masked(cells.values - signal) / np.sqrt(_row_shares(cells)[:, None])
    for limit in (CLIP, np.inf):
        white = (white / np.sqrt((white * white).mean(axis=0) + 1e-12)).clip(-limit, limit)
    white = (white - white.mean(axis=0)) * np.sqrt(free)
    gram = Gram(white)
    squares = np.maximum(gram.squares[:MOST_FACTORS], 1e-9)
    left = gram.sides(np.sqrt(squares))[0]
    return squares / len(white), left * np.sqrt(len(white))


def _row_shares(cells: Cells) -> Array:
    """Each row's precision against the average row's."""
    assert cells.weights is not None
    shares = cells.weights @ (1 / (cells.counts + 1e-9))
    return np.maximum(shares / shares.mean(), 0.02)


def _widened(
    margins: Independent, model: Factorisation | None, further: Array, strengths: Array
) -> Factorisation:
    if model is None:
        # A weak component is mostly noise. Taken for known, it gives loadings that EM is slow to shrink.
        columns = margins.block.shape[1]
        reliability = ((1 - 1 / strengths) * columns / max(columns - 1, 1)).clip(LEAST_RELIABILITY, 1)
        codes, code_covariance = further * np.sqrt(reliability), np.diag(1 - reliability)[None]
    else:
        mean, covariance = model.left.moments()
        whiten = np.linalg.inv(square_root(covariance)).T
        codes = np.column_stack([(model.codes.mean - mean) @ whiten, further])
        code_covariance = np.pad(
            whiten.T @ model.codes.covariance @ whiten, ((0, 0), *[(0, further.shape[1])] * 2)
        )
    standard = Gaussian(np.zeros(codes.shape[1]), np.eye(codes.shape[1]), "full")
    first = Posterior(codes, code_covariance, np.zeros(len(codes)))
    emission = margins.emission if model is None else model.emission.restarted()
    found = Factorisation.start(emission, standard, standard, first, True)
    return found.iterated(FIRST_ITERATIONS if model is None else ITERATIONS)


def improved(
    start: Callable[[Prior, Array], Factorisation],
    first: tuple[Prior, Array],
    again: tuple[Prior, Array] | None,
    fewer: Callable[[Prior, Array, Array], tuple[Prior, Array] | None] | None,
    iterations: int,
) -> Factorisation:
    """The best of the fits of groups from two starts, and of those with ever ``fewer`` groups.

    The starts took a likelihood's cells for Gaussian, and may have tiled their shape with extra groups. All
    are compared after as many iterations from the same sites, and only the best gets the rest.
    """

    def tried(own: tuple[Prior, Array]) -> tuple[Factorisation, float]:
        trial = start(*own).iterated(ITERATIONS)
        return trial, trial.marginal_score() if again or fewer else 0.0

    model, score = max((tried(own) for own in (first, again) if own), key=lambda pair: pair[1])
    while fewer:
        effects = model.loadings.mean * np.sqrt(model.block.counts / model.block.shape[0])[:, None]
        smaller = fewer(model.left, model.codes.mean, effects.T)
        if smaller is None or not (found := tried(smaller))[1] > score:
            break
        model, score = found
    return model if model.settled else model.iterated(iterations - ITERATIONS)


def spectrum_of(model: Factorisation) -> Spectrum:
    """The fitted factors in the form from which the other rules start."""
    mean, covariance = model.left.moments()
    seen = Blur(model.row_evidence(), covariance).observations(mean).whitened()
    left, values, _ = np.linalg.svd(seen - seen.mean(axis=0), full_matrices=False)
    signal = (model.codes.mean - model.codes.mean.mean(axis=0)) @ model.loadings.mean.T
    noise = len(signal) / (model.block.counts + 1e-9)
    return Spectrum(
        left,
        values,
        np.full(len(noise), 1 / np.mean(1 / noise)),
        len(values) * model.visible,
        signal,
        1.0,
        data=model.emission.data,
    )
