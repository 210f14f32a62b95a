"""Extends factors from a sample to every row and column. A long axis keeps the sample's prior."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.models.emission import Lines
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.tiles import GapValues, Tiles, keeps_covariances
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.progress import steps

OVERLAP = 100
"""A run of a chain also sees this many neighbours on each side, so that no seam shows."""

VISITED_CELLS = 75_000_000
"""A likelihood must visit a sparse matrix's zeros too, so past this many, rows go by the fullest columns."""


def extend(
    sampled: Factorisation, structure: Structure, tiles: Tiles, hurry: bool
) -> tuple[Factors, Array | None]:
    """The factors of the whole matrix, and the variance of each gap.

    With constant sites a pass is cheap, and EM gets a full iteration. Other sites cost so much that each
    cell is visited once.
    """
    passes, factors = _Passes(tiles, ordered_axes(structure)), sampled.factors()
    rows, columns = tiles.rows_of(sampled.block), sampled.block.columns
    whole = factors if len(columns) == len(tiles.columns) else passes.columns(factors, rows)
    if whole.emission.has_constant_sites:
        if not hurry:
            whole, gaps = passes.rows(whole, tiles.columns, last=len(rows) == len(tiles.rows))
            whole = passes.columns(whole, tiles.rows)
            if len(rows) == len(tiles.rows):
                return whole, gaps
        return passes.rows(whole, tiles.columns)
    # The sampled columns bring each row near its answer, so that one visit to the rest is enough.
    near, gaps = passes.rows(factors, columns)
    if whole is factors:
        return near, gaps
    most = len(tiles.columns) if tiles.dense else max(VISITED_CELLS // len(tiles.rows), len(columns))
    return passes.rows(whole, np.sort(np.argsort(-whole.offsets, kind="stable")[:most]), near)


class _Passes:
    """Over all the lines of one axis, a run at a time."""

    def __init__(self, tiles: Tiles, ordered: Collection[str]) -> None:
        self.tiles, self.ordered = tiles, ordered

    def rows(
        self, factors: Factors, columns: Array, near: Factors | None = None, last: bool = True
    ) -> tuple[Factors, Array | None]:
        """From these columns. Only the ``last`` pass over all of them gives the variances of the gaps."""
        tiles, ordered, gappy = self.tiles, "row" in self.ordered, self.tiles.gaps_by_row > 0
        own = factors if len(columns) == len(factors.offsets) else factors.in_columns(columns)
        gaps = GapValues(tiles) if last and len(columns) == len(tiles.columns) and gappy.any() else None

        def fit(run: Array) -> Lines:
            rows = _widened(run, len(tiles.rows), ordered)
            found = _within(own.emission.fit_rows(own, tiles, rows, columns, near), rows, run)
            if gaps is not None and found.gap_variances is not None:
                gaps.put(run, np.isnan(tiles.cells(run, columns)), found.gap_variances)
            elif gaps is not None and gappy[run].any():
                for some in tiles.pieces(columns, len(rows), own.size):
                    gaps.put(run, np.isnan(tiles.cells(run, some)), own.cell_variance(found.posterior, some))
            return found._replace(gap_variances=None)

        runs = own.emission.row_runs(tiles, len(columns), own.size, ordered)
        left, codes, parameters, _ = self._joined(fit, runs, own)
        emission = factors.emission.with_rows(tiles, parameters)
        return replace(
            factors, left=left, codes=codes, emission=emission
        ), None if gaps is None else gaps.values

    def columns(self, factors: Factors, rows: Array) -> Factors:
        """From these rows, whose codes the factors hold."""
        tiles, ordered, emission = self.tiles, "column" in self.ordered, factors.emission

        def fit(run: Array) -> Lines:
            columns = _widened(run, len(tiles.columns), ordered)
            return _within(emission.fit_columns(factors, tiles, rows, columns), columns, run)

        runs = emission.column_runs(tiles, len(rows), factors.size, ordered)
        right, loadings, parameters, _ = self._joined(fit, runs, factors)
        emission = emission.with_columns(tiles, parameters[:, 1:])
        return replace(factors, right=right, loadings=loadings, offsets=parameters[:, 0], emission=emission)

    def _joined(self, fit: Callable[[Array], Lines], runs: Sequence[Array], factors: Factors) -> Lines:
        # Only a full iteration of EM needs each line's own covariance.
        each = factors.emission.has_constant_sites and bool(self.tiles.gaps_by_row.any())
        each = each and keeps_covariances(sum(map(len, runs)), factors.size)
        parts = [found._replace(posterior=_kept(found.posterior, each)) for found in map(fit, steps(runs))]
        posterior = _gathered([part.posterior for part in parts], runs)
        return Lines(parts[0].prior, posterior, _placed([part.parameters for part in parts], runs))


def _widened(run: Array, count: int, ordered: bool) -> Array:
    return np.arange(max(run[0] - OVERLAP, 0), min(run[-1] + 1 + OVERLAP, count)) if ordered else run


def _within(found: Lines, lines: Array, run: Array) -> Lines:
    """Without the neighbours that widened the run."""
    if len(lines) == len(run):
        return found
    own = np.searchsorted(lines, run)
    return Lines(found.prior, found.posterior.take(own), found.parameters[own])


def _kept(posterior: Posterior, each: bool) -> Posterior:
    count, size = posterior.mean.shape
    slim = posterior.slim(not each)
    return replace(slim, covariance=np.broadcast_to(slim.covariance, (count if each else 1, size, size)))


def _placed(arrays: Sequence[Array], runs: Sequence[Array]) -> Array:
    whole = np.empty((sum(map(len, runs)), *arrays[0].shape[1:]))
    for run, array in zip(runs, arrays, strict=True):
        whole[run] = array
    return whole


def _gathered(parts: Sequence[Posterior], runs: Sequence[Array]) -> Posterior:
    covariances = [part.covariance for part in parts]
    if sum(map(len, covariances)) == sum(map(len, runs)):
        covariance = _placed(covariances, runs)
    else:
        covariance = np.average(covariances, axis=0, weights=[len(run) for run in runs])
    inner = [part.inner for part in parts if part.inner is not None]
    return Posterior(
        _placed([part.mean for part in parts], runs),
        covariance,
        _placed([part.log_evidence for part in parts], runs),
        _gathered(inner, runs) if inner else None,
    )
