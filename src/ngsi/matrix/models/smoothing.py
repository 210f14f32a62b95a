"""Summaries of ``G``, ``s(·)`` and root chains, which have no factors, made a tile at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ngsi.errors import InputError
from ngsi.io.files.scratch import allocate
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import as_slice
from ngsi.matrix.algebra.noise import NoisePrior
from ngsi.matrix.grammar.structure import Product, Structure
from ngsi.matrix.models.chained import shared_chain
from ngsi.matrix.models.tiles import GapValues, Tiles, cut
from ngsi.matrix.observe.cells import NOISE_FLOOR
from ngsi.matrix.outcome import Side, Summary, transitions_key
from ngsi.matrix.priors.markov import regimes_of

SERIES_CELLS = 400_000
LONGEST_RUN, OVERLAP = 20_000, 500
"""Longer series are smoothed in runs. Even under the strongest noise, a chain forgets within the overlap."""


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
    """A run of a few series, laid as in the matrix, each cell beside what the rest of its series predicts."""

    rows: Array
    place: tuple[Array | slice, Array | slice]
    gaps: Array
    expected: Array
    errors: Array
    spread: Array


def smoothed(
    structure: Structure, down: bool, tiles: Tiles, summarise: Callable[[Array, Structure], Summary]
) -> Summary:
    """A root chain. The one array that it needs holds the innovations first, and in the end the signal."""
    if not tiles.dense:
        raise InputError(
            f"{structure} would make this large sparse matrix dense. Pass a dense array to fit it."
        )
    steps, means = structure.children[down], tiles.margins.means

    def turn(cells: Array) -> Array:
        return cells if down else cells.T

    def placed(along: Array, across: Array) -> tuple[Array, Array]:
        return (along, across) if down else (across, along)

    (lines, series), positions = placed(tiles.rows, tiles.columns), tiles.positions if down else tiles.columns

    def centred(along: Array, across: Array) -> tuple[Array, Array]:
        rows, columns = placed(along, across)
        cells = np.asfortranarray(turn(tiles.cells(rows, columns) - means[columns]))
        gaps = np.isnan(cells)
        cells[gaps] = 0
        return cells, 1.0 - gaps if gaps.any() else np.ones((len(cells), 1))

    shape = len(lines), len(series)
    chain = shared_chain(lambda index: centred(lines[index[0]], index[1]), shape, positions, down)[0]

    def pieces(predict: Callable[..., tuple[Array, Array]] = chain.bridge) -> Iterator[_Series]:
        for run in cut(lines, LONGEST_RUN):
            along = lines[max(run[0] - OVERLAP, 0) : run[-1] + 1 + OVERLAP]
            own = slice(run[0] - along[0], run[-1] + 1 - along[0])
            for some in cut(series, SERIES_CELLS // len(along)):
                cells, weights = centred(along, some)
                mean, variance = (x[own] for x in predict(cells, weights, positions[along]))
                (rows, columns), cells, weights = placed(run, some), cells[own], weights[own]
                yield _Series(
                    rows,
                    (as_slice(rows), as_slice(columns)),
                    turn(np.broadcast_to(weights == 0, cells.shape)),
                    turn(mean) + means[columns],
                    turn((cells - mean) * weights),
                    turn(np.sqrt(variance + chain.noise)),
                )

    def of_innovations(found: Iterator[_Series]) -> Summary:
        for piece in found:
            signal[piece.place] = np.where(piece.gaps, np.nan, piece.errors / piece.spread)
        return summarise(signal, steps)

    along, across = ("row", "column") if down else ("column", "row")
    signal, gaps = allocate(tiles.values.shape), GapValues(tiles)
    inner, chained = of_innovations(pieces()) if isinstance(steps, Product) else None, transitions_key(along)
    # A lasting drift cancels out of an innovation that saw both sides, so regimes are read from the steps.
    switching = of_innovations(pieces(chain.forecast)) if inner and chained in inner.extras else None
    squares = np.zeros(len(means))
    for piece in pieces():
        common = 0.0 if inner is None else piece.spread * inner.signal(*piece.place)
        # An observed cell keeps the share of its own innovation that is not white noise.
        own = (1 - chain.noise / piece.spread**2) * (piece.errors - common) * ~piece.gaps
        signal[piece.place] = piece.expected + common + own
        squares[piece.place[1]] += ((piece.errors / piece.spread) ** 2).sum(axis=0)
        if len(gaps.values):
            gaps.put(piece.rows, piece.gaps, piece.spread**2)
    if inner is None:
        inner = codeless(
            steps, tiles.values.shape, tiles.margins.means, _variances(squares, tiles, np.array(NOISE_FLOOR))
        )
    if inner.gap_variance is not None:
        gaps.values *= inner.gap_variance
    else:
        for own_gaps, columns in tiles.gap_columns():
            gaps.values[own_gaps] *= inner.noise_variance[columns]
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
        summary.extras[chained] = switching.extras[chained]
    return summary


def _is_of(size_name: str, axis: str) -> bool:
    return size_name.startswith("column") == (axis == "column")
