"""Extends factors from a sample to every row and column. A long axis keeps the sample's prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.lazy import as_slice
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.tiles import TILE_CELLS, GapValues, Tiles
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.rules.registry import ordered_axes

OVERLAP = 100
"""A run of a chain also sees this many neighbours on each side, so that no seam shows."""

KEPT_COVARIANCES = 4 * TILE_CELLS
"""Past this many numbers, the rows' covariances are kept only as their mean."""


def extend(
    sampled: Factorisation, structure: Structure, tiles: Tiles, hurry: bool
) -> tuple[Factors, Array | None]:
    """The factors of the whole matrix, and the variance of each gap."""
    rows, ordered = tiles.rows_of(sampled.block), ordered_axes(structure)
    factors: Factors = sampled
    if sampled.block.shape[1] < len(tiles.columns):
        factors = _fit_columns(factors, tiles, rows, "column" in ordered)
    if not hurry:
        factors, gaps = _fit_rows(factors, tiles, "row" in ordered, len(rows) == len(tiles.rows))
        factors = _fit_columns(factors, tiles, tiles.rows, "column" in ordered)
        if len(rows) == len(tiles.rows):
            return factors, gaps
    return _fit_rows(factors, tiles, "row" in ordered, True)


def _fit_rows(factors: Factors, tiles: Tiles, ordered: bool, last: bool) -> tuple[Factors, Array | None]:
    size, gappy = factors.codes.mean.shape[1], tiles.gaps_by_row > 0
    gaps = GapValues(tiles) if last and gappy.any() else None
    runs = tiles.runs(tiles.rows, len(tiles.columns), size)
    if len(runs) > 1 and not ordered:
        # Complete rows share one precision, which is many times quicker.
        runs = [
            run for own in (~gappy, gappy) for run in tiles.runs(tiles.rows[own], len(tiles.columns), size)
        ]
    each = bool(gappy.any()) and len(tiles.rows) * size**2 <= KEPT_COVARIANCES
    left, found, centre = factors.left, [], factors.codes.mean.mean(axis=0)
    for run in runs:
        rows = widened(run, len(tiles.rows), ordered)
        pieces = tiles.pieces(tiles.columns, len(rows), size)
        evidence = reduce(
            _added, (factors.evidence(tiles.block(rows, some), as_slice(some), centre) for some in pieces)
        )
        left, codes = _inferred(factors.left, evidence, len(runs) == 1)
        codes = codes.take(np.searchsorted(rows, run)) if ordered else codes
        if gaps is not None and gappy[run].any():
            for some in pieces:
                gaps.put(run, np.isnan(tiles.cells(run, some)), factors.cell_variance(codes, some))
        found.append(kept(codes, each))
    return _plain(factors, left=left, codes=gathered(found, runs)), None if gaps is None else gaps.values


def _fit_columns(factors: Factors, tiles: Tiles, rows: Array, ordered: bool) -> Factors:
    size = factors.codes.mean.shape[1]
    runs = tiles.runs(tiles.columns, len(rows), size)
    if len(factors.noise) == len(tiles.columns) <= 2 * len(runs[0]):
        runs = [tiles.columns]
    each = bool(tiles.gaps_by_row.any()) and len(tiles.columns) * size**2 <= KEPT_COVARIANCES
    right, found, numbers = factors.right, [], []
    for run in runs:
        columns = widened(run, len(tiles.columns), ordered)
        regression = tiles.regression(rows, columns, factors.codes)
        if len(factors.noise) == len(tiles.columns):
            noise = factors.noise[columns]
        else:
            # New columns get their noise levels from plain Gaussian loadings before they meet the real prior.
            noise = np.maximum(regression.spreads / np.maximum(regression.counts, 1), regression.floor)
            plain = Gaussian(*factors.right.moments(), "full")
            for _ in range(2):
                noise = regression.noise(plain.infer(regression.evidence(noise)), noise)[1]
        right, loadings = _inferred(factors.right, regression.evidence(noise), len(runs) == 1)
        own = np.searchsorted(columns, run)
        numbers.append(
            np.array([regression.offsets(loadings), *regression.noise(loadings, noise)[1:]])[:, own]
        )
        found.append(kept(loadings.take(own) if ordered else loadings, each))
    offsets, noise, predictive = np.concatenate(numbers, axis=1)
    loadings = gathered(found, runs)
    return _plain(
        factors, right=right, loadings=loadings, offsets=offsets, noise=noise, predictive_noise=predictive
    )


def kept(posterior: Posterior, each: bool) -> Posterior:
    count, size = posterior.mean.shape
    slim = posterior.slim(not each)
    return replace(slim, covariance=np.broadcast_to(slim.covariance, (count if each else 1, size, size)))


def _plain(factors: Factors, **changes: Any) -> Factors:
    """Changed factors, without the sample that a ``Factorisation`` holds."""
    return Factors(**{name: getattr(factors, name) for name in Factors.__dataclass_fields__} | changes)


def _inferred(prior: Prior, evidence: Evidence, whole_axis: bool) -> tuple[Prior, Posterior]:
    return prior.learn(evidence) if whole_axis else (prior, prior.fitted(evidence))


def widened(run: Array, count: int, ordered: bool) -> Array:
    return np.arange(max(run[0] - OVERLAP, 0), min(run[-1] + 1 + OVERLAP, count)) if ordered else run


def _added(first: Evidence, second: Evidence) -> Evidence:
    if first.totals is not None and second.totals is not None:
        first = replace(first, totals=first.totals + second.totals)
    return replace(first, linear=first.linear + second.linear, precision=first.precision + second.precision)


def gathered(parts: Sequence[Posterior], runs: Sequence[Array]) -> Posterior:
    count = sum(map(len, runs))

    def placed(arrays: Sequence[Array]) -> Array:
        whole = np.empty((count, *arrays[0].shape[1:]))
        for run, array in zip(runs, arrays, strict=True):
            whole[run] = array
        return whole

    covariances = [part.covariance for part in parts]
    if sum(map(len, covariances)) == count:
        covariance = placed(covariances)
    else:
        covariance = np.average(covariances, axis=0, weights=[len(run) for run in runs])
    inner = [part.inner for part in parts if part.inner is not None]
    return Posterior(
        placed([part.mean for part in parts]),
        covariance,
        placed([part.log_evidence for part in parts]),
        gathered(inner, runs) if inner else None,
    )
