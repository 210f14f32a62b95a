"""Factor analysis of a block: its noise levels, its rank and its leading singular vectors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.noise import NoisePrior
from ngsi.matrix.algebra.spectrum import (
    Gram,
    is_near_detection,
    noise_edge,
    supported_rank,
    visible_rank,
)
from ngsi.matrix.algebra.stacks import in_pieces, summed
from ngsi.matrix.observe.cells import Cells

MOST_ROUNDS, ANY_RANK = 16, 10**6

GAPPY_WORK = 2.5e10
"""The most that one EM iteration on a block with gaps may cost. It binds only past about 100 factors."""


def affordable_rank(block: Cells, work: float) -> int:
    """The most factors whose EM iteration costs no more than this. Without gaps, any number is cheap."""
    if block.weights is None:
        return ANY_RANK
    return int((iteration_work(block.shape, np.arange(1, min(block.shape) + 1)) <= work).sum())


def iteration_work(shape: tuple[int, int], rank: Array | int) -> Any:
    """Roughly the multiplications in an EM iteration, if gaps give each row and column its own precision."""
    rows, columns = shape
    return rank**2 * (rows * columns + 4.0 * rank * (rows + columns))


@dataclass(frozen=True)
class Spectrum:
    """An SVD of the centred block with each column divided by its noise level."""

    left: Array
    """Unit vectors, (rows, components). A few more than ``rank`` are kept."""
    values: Array
    noise: Array
    rank: int
    filled: Array
    """The centred block with its gaps filled."""
    observed_share: float
    means: Array | float = 0.0
    """What the centring took away."""
    data: Cells | None = None
    """The cells as they were observed."""
    row_weights: Array | None = None
    """Each row's precision against the average row's, where rows differ in their noise."""

    @property
    def is_near_detection(self) -> bool:
        """Whether even the strongest component barely stands out, so that others must lie hidden."""
        return is_near_detection(self.values[0] ** 2, *self.filled.shape)

    @property
    def has_low_snr(self) -> bool:
        """Whether the strongest component is weak enough for its fellows to lie hidden."""
        return is_near_detection(self.values[0] ** 2, len(self.filled), len(self.noise), policy.LOW_SNR)

    @property
    def prominence(self) -> float:
        """The strongest component's variance over the most that noise reaches."""
        return float(self.values[0] ** 2 / noise_edge(*self.filled.shape))

    @property
    def white(self) -> Array:
        """The filled block with unit noise."""
        return self.filled / np.sqrt(self.noise * self.observed_share)

    def points(self, by_column: bool) -> tuple[Array, int]:
        """Coordinates of the rows or columns with unit noise, and how many dimensions they leave out."""
        rows, columns = self.filled.shape
        count = min(columns, rows - 1) if min(rows, columns) < policy.NARROW else max(self.rank, 1)
        count = min(count, len(self.values))
        if by_column:
            points = self.filled.T @ self.left[:, :count] * np.sqrt(self.observed_share / self.noise.mean())
            return points, max(rows - 1 - count, 0)
        if count == columns <= 8:
            # So few columns cannot tell their own noise levels.
            return self.filled / np.sqrt(self.noise.mean()), 0
        return self.left[:, :count] * self.values[:count], columns - count


def decompose(block: Cells, least: int = 0, most: int = ANY_RANK) -> Spectrum:
    """Factor analysis: alternate the SVD, the noise levels and the gaps. ``least`` components are kept.

    The noise starts at each column's whole variance and comes down as factors are admitted. From below, a
    noisy column would take a factor of its own, and then seem to have no noise.
    """
    rows, columns = block.shape
    filled = centred = block.centred()
    shares = np.maximum(block.counts, 1) / rows
    gappy, freedom = 1 - float(shares.mean()), np.maximum(block.counts - 1, 1)
    # Noise levels that are wrong by less than this leave no trace in the spectrum.
    slack = np.sqrt(columns / rows)
    whole = np.maximum(block.spreads / freedom, block.floor)
    noise = np.median(whole).clip(whole / (1 + slack), whole * (1 + slack))
    rank, tried = 0, set()
    for _ in range(MOST_ROUNDS):
        # A filled gap holds no noise.
        white = filled / np.sqrt(noise * shares)
        gram = Gram(white)
        squares = np.maximum(gram.squares, 1e-14 * gram.squares[0] + 1e-200)
        # Filling gaps from a component inflates it, so one kept by mistake would look real for good.
        tested = np.sort(np.r_[squares[:rank] * (1 - gappy) ** 2, squares[rank:]])[::-1]
        earlier, evident = rank, min(_evident_rank(tested, block, gappy), most)
        certain = int((tested > noise_edge(max(rows - 1 - rank, 1), max(columns - rank, 1))).sum())
        if gappy >= 0.01 and certain > rank:
            # Unfilled gaps in strong components pass for weak ones, so the strongest are admitted first.
            certain = min(certain, int((tested > tested[rank] / 4).sum()))
        kept = len(squares) if len(squares) < policy.NARROW else min(max(evident + 3, least, 8), len(squares))
        values = np.sqrt(squares[:kept])
        left, right = gram.sides(values)
        # Weak factors that are still in the noise hide each other. They are tried once the rest have settled.
        for rank in sorted({min(evident, max(certain, earlier)), evident}):
            errors = _squared_errors(block, white, left[:, :rank] * values[:rank], right[:, :rank])
            updated = _noise_step(errors * shares, right[:, :rank], noise, block)
            ratios = np.log(updated / noise)
            changes = (ratios - np.median(ratios)) * (1 - dot_rows(right[:, :rank], right[:, :rank]))
            settled = np.abs(changes).max() < 0.05 + slack / 2 and (gappy < 0.01 or rank == earlier)
            if not settled or evident in tried:
                break
        values, noise = values / np.exp(ratios.mean() / 2), updated
        if block.weights is not None:
            level = np.sqrt(noise * shares)
            filled = _refill(block, filled / level, centred / level, left[:, :rank]) * level
        if settled:
            break
        tried.add(rank)
    means = block.means - block.masked(filled).sum(axis=0) / np.maximum(block.counts, 1)
    return Spectrum(
        np.ascontiguousarray(left), values * np.sqrt(1 - gappy), noise, rank, filled, 1 - gappy, means, block
    )


def _squared_errors(block: Cells, white: Array, codes: Array, loadings: Array) -> Array:
    """Each column's sum."""

    def piece(rows: slice) -> tuple[Array]:
        errors = codes[rows] @ loadings.T
        errors -= white[rows]
        if block.weights is not None:
            errors *= block.weights[rows]
        return (dot_rows(errors.T, errors.T),)

    return summed(piece, *white.shape)[0]


def _evident_rank(squares: Array, block: Cells, gappy: float) -> int:
    rows, columns = block.shape
    # A column far quieter than its floor, as the steps of a panel's fixed trait are, leaves a direction
    # without noise. Measured against that one, all the others would be factors.
    noisy = int((block.spreads > 0.5 * block.floor * (block.counts - 1)).sum())
    columns = noisy if noisy > 1 else columns
    rank = min(
        visible_rank(squares, rows - 1, columns, 0.7 * block.counts.sum() if gappy > 0.01 else np.inf),
        supported_rank(squares, max(rows - 1, 1), columns) + (2 if gappy < 0.05 else 0),
    )
    return min(rank, affordable_rank(block, GAPPY_WORK))


def _noise_step(squares: Array, directions: Array, noise: Array, block: Cells) -> Array:
    """A Fisher scoring step for the noise variances, from the whitened residuals' sums of squares.

    With ``P = I - V V'`` for the factors' directions ``V``, the residual variances are ``(P * P) @ u``,
    where ``u`` is the true noise over the present. EM would need hundreds of steps to solve that.
    """
    freedom = np.maximum(block.counts - 1 - directions.shape[1], 1)
    free = np.maximum(1 - dot_rows(directions, directions), 0.02)
    ratios = squares / freedom / free
    if free.min() < 0.85 and len(free) <= 300:
        overlap = (np.eye(len(free)) - directions @ directions.T) ** 2
        inverse = np.linalg.inv(overlap + 0.02 * np.eye(len(free)))
        typical = np.median(ratios)
        ratios = (typical + inverse @ (free * (ratios - typical))).clip(ratios / 3, ratios * 3)
        freedom = freedom / np.maximum(inverse.diagonal(), 1)
    sums = noise * ratios * freedom
    return NoisePrior.estimate(sums, freedom, block.floor).variances(sums, freedom, block.floor)


def _refill(block: Cells, white: Array, observed: Array, left: Array) -> Array:
    """Cheap power steps between SVDs, since filling gaps converges slowly. They overwrite ``observed``."""
    assert block.weights is not None
    (count, width), gaps, misfit = white.shape, np.flatnonzero(block.weights == 0), np.inf
    filling, white = white.take(gaps), np.ascontiguousarray(observed)
    white.put(gaps, filling)

    def with_means(left: Array) -> Array:
        """Times the cells, these give the loadings and then the offsets."""
        return np.column_stack([left - left.mean(axis=0), np.full(count, 1 / count)])

    def along(rows: slice) -> tuple[Array]:
        return (white[rows] @ sums[:-1].T,)

    def across(rows: slice) -> tuple[Array]:
        return (codes[rows].T @ white[rows],)

    def fill(rows: slice) -> tuple[Array, Array]:
        signal, first = shrunk[rows] @ sums, rows.start * width
        own = gaps[slice(*gaps.searchsorted([first, first + signal.size]))] - first
        white[rows].put(own, signal.take(own))
        signal -= white[rows]
        return np.asarray(np.vdot(signal, signal)), *across(rows)

    codes = with_means(left)
    (sums,) = summed(across, count, width)
    for step in range(60):
        (scores,) = in_pieces(along, count, width)
        codes = with_means(left := np.linalg.qr(scores - scores.mean(axis=0))[0])
        (sums,) = summed(across, count, width)
        shrink = np.maximum(1 - count / np.maximum(dot_rows(sums[:-1], sums[:-1]), 1e-100), 0)
        shrunk = np.column_stack([left * shrink, np.ones(count)])
        squares, sums = summed(fill, count, width)
        # At low noise, what is left of the filling error would pass for further factors.
        before, misfit = misfit, float(squares)
        if step >= 2 and misfit > 0.95 * before:
            break
    white -= sums[-1]
    return white
