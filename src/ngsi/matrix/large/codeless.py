"""Summaries of ``G``, ``s(·)`` and root chains, which have no factors to extend."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ngsi.matrix.arrays import Array
from ngsi.matrix.block import NOISE_FLOOR
from ngsi.matrix.large.tiles import GapValues, Tiles, as_slice, cut
from ngsi.matrix.models.base import codeless_summary
from ngsi.matrix.models.chained import chain_summary, shared_chain
from ngsi.matrix.noise import NoisePrior
from ngsi.matrix.outcome import Summary
from ngsi.matrix.structure import C, Product, Structure

SERIES_CELLS = 400_000


def independent(structure: Structure, tiles: Tiles) -> Summary:
    margins = tiles.margins
    return codeless_summary(structure, tiles.values.shape, margins.means, _variances(margins.spreads, tiles))


def _variances(squares: Array, tiles: Tiles, floor: Array | None = None) -> Array:
    freedom, floor = np.maximum(tiles.margins.counts - 1, 0), tiles.floor if floor is None else floor
    return NoisePrior.estimate(squares, freedom, floor).variances(squares, freedom, floor)


class _Series(NamedTuple):
    """A few whole series, laid as in the matrix, each cell beside what the rest of its series predicts."""

    rows: Array
    place: tuple[Array | slice, Array | slice]
    gaps: Array
    expected: Array
    errors: Array
    spread: Array


def smoothed(structure: Structure, tiles: Tiles, summarise: Callable[[Array, Structure], Summary]) -> Summary:
    """A root chain. The one array that it needs holds the surprises first, and in the end the signal."""
    down = structure.children[0] == C
    steps, means = structure.children[down], tiles.margins.means

    def turn(cells: Array) -> Array:
        return cells if down else cells.T

    values, offsets = turn(tiles.values), turn(np.broadcast_to(means, tiles.values.shape))
    positions = np.arange(len(values))

    def centred(index: tuple[Array | slice, ...]) -> tuple[Array, Array]:
        cells = np.asfortranarray(values[index] - offsets[index])
        gaps = np.isnan(cells)
        cells[gaps] = 0
        return cells, 1.0 - gaps if gaps.any() else np.ones((len(cells), 1))

    chain = shared_chain(centred, values.shape, positions, down)[0]

    def pieces() -> Iterator[_Series]:
        for some in cut(np.arange(values.shape[1]), SERIES_CELLS // len(values)):
            index = slice(None), as_slice(some)
            cells, weights = centred(index)
            mean, variance = chain.bridge(cells, weights, positions)
            found = (
                np.broadcast_to(weights == 0, cells.shape),
                mean + offsets[index],
                (cells - mean) * weights,
                np.sqrt(variance + chain.noise),
            )
            yield _Series(tiles.rows if down else some, index if down else index[::-1], *map(turn, found))

    signal, gaps, inner = np.empty(tiles.values.shape), GapValues(tiles), None
    if isinstance(steps, Product):
        for piece in pieces():
            signal[piece.place] = np.where(piece.gaps, np.nan, piece.errors / piece.spread)
        inner = summarise(signal, steps)
    squares = np.zeros(len(means))
    for piece in pieces():
        common = 0.0 if inner is None else piece.spread * inner.signal(*piece.place)
        # An observed cell keeps the share of its own surprise that is not white noise.
        own = (1 - chain.noise / piece.spread**2) * (piece.errors - common) * ~piece.gaps
        signal[piece.place] = piece.expected + common + own
        squares[piece.place[1]] += ((piece.errors / piece.spread) ** 2).sum(axis=0)
        if len(gaps.values):
            gaps.put(piece.rows, piece.gaps, piece.spread**2)
    if inner is None:
        inner = codeless_summary(steps, signal.shape, means, _variances(squares, tiles, NOISE_FLOOR))
    gaps.values *= _by_gap(inner.noise_variance, tiles) if inner.gap_variance is None else inner.gap_variance
    return chain_summary(structure, chain, means, signal, gaps.values if len(gaps.values) else None, inner)


def _by_gap(by_column: Array, tiles: Tiles) -> Array:
    """Like ``Summary.variance_of_gaps``, without a mask as large as the matrix."""
    found = GapValues(tiles)
    for rows in tiles.pieces(tiles.rows[tiles.gaps_by_row > 0], len(tiles.columns), 1):
        found.put(rows, np.isnan(tiles.cells(rows, tiles.columns)), by_column)
    return found.values
