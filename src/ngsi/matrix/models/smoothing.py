"""Summaries of ``G``, ``s(·)`` and root chains, which have no factors, made a tile at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.noise import NoisePrior
from ngsi.matrix.grammar.structure import Product, Structure
from ngsi.matrix.models.chained import shared_chain
from ngsi.matrix.models.tiles import GapValues, Tiles, as_slice, cut
from ngsi.matrix.observe.cells import NOISE_FLOOR
from ngsi.matrix.outcome import Side, Summary
from ngsi.matrix.priors.markov import regimes_of

SERIES_CELLS = 400_000


def independent(structure: Structure, tiles: Tiles) -> Summary:
    return codeless(
        structure,
        tiles.values.shape,
        tiles.margins.means,
        _variances(tiles.margins.spreads, tiles, tiles.floor),
    )


def codeless(structure: Structure, shape: tuple[int, ...], offsets: Array, variances: Array) -> Summary:
    rows, columns = (Side("none", np.zeros((count, 0))) for count in shape)
    return Summary(structure, rows, columns, offsets, variances, {})


def _variances(squares: Array, tiles: Tiles, floor: Array) -> Array:
    freedom = np.maximum(tiles.margins.counts - 1, 0)
    return NoisePrior.estimate(squares, freedom, floor).variances(squares, freedom, floor)


class _Series(NamedTuple):
    """A few whole series, laid as in the matrix, each cell beside what the rest of its series predicts."""

    rows: Array
    place: tuple[Array | slice, Array | slice]
    gaps: Array
    expected: Array
    errors: Array
    spread: Array


def smoothed(
    structure: Structure, down: bool, tiles: Tiles, summarise: Callable[[Array, Structure], Summary]
) -> Summary:
    """A root chain. The one array that it needs holds the surprises first, and in the end the signal."""
    if not tiles.dense:
        raise InputError(
            f"{structure} would make this large sparse matrix dense. Pass a dense array to fit it."
        )
    steps, means = structure.children[down], tiles.margins.means

    def turn(cells: Array) -> Array:
        return cells if down else cells.T

    values, offsets = turn(tiles.values), turn(np.broadcast_to(means, tiles.values.shape))
    positions = tiles.positions if down else tiles.columns

    def centred(index: tuple[Array | slice, ...]) -> tuple[Array, Array]:
        cells = np.asfortranarray(values[index] - offsets[index])
        gaps = np.isnan(cells)
        cells[gaps] = 0
        return cells, 1.0 - gaps if gaps.any() else np.ones((len(cells), 1))

    chain = shared_chain(centred, values.shape, positions, down)[0]

    groups = list(cut(np.arange(values.shape[1]), SERIES_CELLS // len(values)))
    strips = [(slice(None), as_slice(some)) for some in groups]

    def pieces() -> Iterator[_Series]:
        for some, index in zip(groups, strips, strict=True):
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
    along, across = ("row", "column") if down else ("column", "row")
    switching = None
    if inner is not None and f"{along}_transitions" in inner.extras:
        # A lasting drift cancels out of a surprise that saw both sides, so regimes are read from the steps.
        for index in strips:
            cells, weights = centred(index)
            errors = chain.innovations(cells, weights, positions)[0]
            turn(signal)[index] = np.where(weights == 0, np.nan, errors)
        switching = summarise(signal, steps)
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
        inner = codeless(
            steps, tiles.values.shape, tiles.margins.means, _variances(squares, tiles, np.array(NOISE_FLOOR))
        )
    gaps.values *= _by_gap(inner.noise_variance, tiles) if inner.gap_variance is None else inner.gap_variance
    summary = codeless(structure, tiles.values.shape, tiles.margins.means, inner.noise_variance * chain.noise)
    summary.dense_signal, summary.gap_variance = signal, gaps.values if len(gaps.values) else None
    # Clusters or features across the chain are real groups of series; along it they are only steps.
    own, found = summary.side(across), inner.side(across)
    own.memberships, own.features = found.memberships, found.features
    summary.sizes = {key: size for key, size in inner.sizes.items() if key == "rank" or _is_of(key, across)}
    summary.extras = {f"{along}_persistence": np.atleast_1d(chain.persistence)}
    if "rank" in inner.sizes and found.codes.shape[1]:
        summary.extras[f"{along}_chain_loadings"] = found.codes
    if switching is not None:
        summary.side(along).memberships = switching.side(along).memberships
        summary.sizes[regimes_of(along)] = switching.sizes[regimes_of(along)]
        summary.extras[f"{along}_transitions"] = switching.extras[f"{along}_transitions"]
    return summary


def _by_gap(by_column: Array, tiles: Tiles) -> Array:
    """Like ``Summary.variance_of_gaps``, without a mask as large as the matrix."""
    found = GapValues(tiles)
    for rows in tiles.pieces(tiles.rows[tiles.gaps_by_row > 0], len(tiles.columns), 1):
        found.put(rows, np.isnan(tiles.cells(rows, tiles.columns)), by_column)
    return found.values


def _is_of(size_name: str, axis: str) -> bool:
    return size_name.startswith("column") == (axis == "column")
