"""What the Judge is told of a fitted curve: its bends, its thickness, and the spacing of its rows."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.special import ndtri

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.priors.curve import codes_at
from ngsi.matrix.rules.gradient.scales import normal_scores, principal_variances
from ngsi.matrix.starts.seriation import lengths_along

MEASURED_ROWS, MEASURED_COLUMNS = 600, 120
"""Diagnostics are taken on a table no larger than those on which the Judge was trained."""


def measured(fit: Factorisation) -> dict[str, float]:
    """All in units of the noise, which for typed cells is that of their sites."""
    places, loadings = fit.codes.mean[:, 0] + 0.5, fit.loadings.mean
    rows = np.argsort(places, kind="stable")[evenly(len(places), MEASURED_ROWS)]
    precisions = fit.block.masked(np.ones(fit.block.shape))[rows] / fit.emission.noise
    codes, further = (codes_at(places[rows] + step, fit.size - 1) for step in (0, 1e-3))
    strengths = (codes @ loadings.T).var(axis=0) * precisions.mean(axis=0)
    columns = np.argsort(-strengths, kind="stable")[:MEASURED_COLUMNS]
    signal, precisions = codes @ loadings[columns].T + fit.offsets[columns], precisions[:, columns]
    residuals = ((fit.block.values[np.ix_(rows, columns)] - signal) * np.sqrt(precisions)).clip(-5, 5)

    data = normal_scores(fit.emission.data.take(rows, columns))
    seen = data.masked(np.ones(data.shape)) > 0
    # Each step is weighed by the noise where it is taken, so that counts are on the scale of their roots.
    units = np.sqrt(np.where(seen, precisions, precisions.mean(axis=0)))
    steps = np.diff(signal, axis=0) * (units[1:] + units[:-1]) / 2
    path = np.vstack([np.zeros(len(columns)), np.cumsum(steps, axis=0)])
    path -= path.mean(axis=0)
    slopes = np.abs((further - codes) @ loadings[columns].T) * units
    variance = fit.codes.covariance[:, 0, 0].mean()
    return (
        _bends(signal * np.sqrt(precisions.mean(axis=0)), np.where(seen, data.values, np.nan), codes)
        | _course(path)
        | _thickness(path, residuals, slopes)
        | spacing(lengths_along(path))
        | {"waves": fit.size - 1, "blur": variance / (variance + places.var() + 1e-12)}
    )


def _bends(signal: Array, cells: Array, codes: Array) -> dict[str, float]:
    """A link or a margin can bend a straight gradient. Then the signal is straight, or the ranks are."""
    plain = principal_variances(signal - signal.mean(axis=0))
    ranks = pd.DataFrame(cells).rank()
    scores = ndtri(((ranks - 0.5) / ranks.count()).to_numpy())
    scores = np.nan_to_num(scores - np.nanmean(scores, axis=0))
    # The ranks of a skewed position are another smooth function of it.
    design = np.column_stack([codes, ndtri((np.arange(len(codes)) + 0.5) / len(codes))])
    fitted = np.linalg.qr(design - design.mean(axis=0))[0].T @ scores
    explained, whole = dot_rows(fitted.T, fitted.T), dot_rows(scores.T, scores.T) + 1e-9
    noise = np.maximum(whole - explained, 1e-3 * whole) / max(len(cells) - len(fitted) - 1, 1)
    ranked = np.linalg.svd(fitted / np.sqrt(noise), compute_uv=False) ** 2
    ranked = np.r_[np.maximum(ranked - np.sum(np.sqrt(fitted.shape)) ** 2, 0), 0] + 1e-3
    bend, of_ranks, shares = 1 - plain[0] / plain.sum(), 1 - ranked[0] / ranked.sum(), explained / whole
    return {
        "bend": bend,
        "twist": plain[2:].sum() / plain.sum(),
        "bend_strength": np.log(plain[1]),
        "bend_of_ranks": of_ranks,
        "bend_of_ranks_strength": np.log1p(ranked[1] / np.sum(np.sqrt(cells.shape)) ** 2),
        "least_bend": min(bend, of_ranks),
        "explained": shares.mean(),
        "second_column": np.sort(shares)[-2:][0],
        "breadth": shares.sum() ** 2 / (shares @ shares + 1e-12),
    }


def _course(path: Array) -> dict[str, float]:
    """Whether columns turn back or change at different places, and how near the curve comes to itself."""
    steps, lengths = np.diff(path, axis=0), lengths_along(path) + 1e-9
    travelled = np.abs(steps).sum(axis=0) + 1e-9
    weights, places = travelled**2 / (travelled @ travelled), np.linspace(0, 1, len(steps))
    busiest = places @ np.abs(steps) / travelled
    some = evenly(len(path), 40)
    chords, arcs = pdist(path[some]), pdist(lengths[some, None])
    far = arcs >= arcs.max() / 4
    return {
        "length": np.log(lengths[-1]),
        "winding": np.log(lengths[-1] / np.sqrt(12 * path.var(axis=0).sum() + 1e-18)),
        "turning": weights @ (1 - np.abs(steps.sum(axis=0)) / travelled),
        "staggering": np.sqrt(weights @ (busiest - weights @ busiest) ** 2),
        "clearance": np.log(chords[far].min() + 1e-3),
        "shortcut": np.min(chords[far] / (arcs[far] + 1e-9)),
    }


def _thickness(path: Array, residuals: Array, slopes: Array) -> dict[str, float]:
    """A sheet leaves a direction in the residuals, a simplex fills the inside, and a margin scales noise."""
    standard = residuals / (residuals.std(axis=0) + 1e-9)
    left, size = principal_variances(standard), principal_variances(path).sum()
    stretches = np.array_split(standard, min(6, len(standard)))
    inward = dot_rows(standard, -path / (np.linalg.norm(path, axis=1, keepdims=True) + 1e-9))
    inward = (inward - inward.mean()) / (inward.std() + 1e-9)
    squares = np.log(np.mean(standard**2, axis=1) + 0.1)
    steepness, misses = (x - x.mean(axis=0) for x in (slopes / (slopes.std(axis=0) + 1e-9), np.abs(standard)))
    return {
        "leftover": np.log(left[0]),
        "local_leftover": np.mean([np.log(principal_variances(own)[0]) for own in stretches]),
        "leftover_share": np.maximum(left - 1, 0).sum() / size,
        "thickness": np.log(left[0] / size) / 2,
        "uneven_thickness": np.std([np.log(np.mean(own**2) + 1e-3) for own in stretches]),
        "uneven_rows": squares.std() * np.sqrt(standard.shape[1] / 2),
        "inward_skew": np.mean(inward**3),
        "fanning": np.mean(steepness * misses) / (misses.std() + 1e-9),
    }


def spacing(lengths: Array) -> dict[str, float]:
    """Clusters on a path leave gaps between the positions. So do stray rows, but only at the ends."""
    count = len(lengths)
    inner = lengths[count // 20 : count - count // 20]
    span, run = np.ptp(inner) + 1e-9, max(count // 25, 1)
    density = np.exp(-0.5 * ((np.linspace(inner[0], inner[-1], 60)[:, None] - lengths) / (span / 25)) ** 2)
    density = density.sum(axis=1) + 1e-9
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    return {
        "gap": np.log(np.diff(inner).max() + 1e-3),
        "gap_over_chance": np.log(np.diff(inner).max() / span * len(inner) / np.log(len(inner)) + 1e-3),
        "thinnest": np.max(inner[run:] - inner[:-run]) / span * len(inner) / run,
        "dip": np.min(density / peaks),
        "dip_errors": np.max(np.sqrt(peaks) - np.sqrt(density)),
    }
