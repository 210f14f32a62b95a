"""The leading singular vectors of a block, and how many stand above its noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.arrays import Array, dot_rows
from ngsi.matrix.block import Block
from ngsi.matrix.noise import NoisePrior

GAPPY_WORK = 1.5e10
"""The most that one sweep over a block with gaps may cost. It binds only past about 100 factors."""


def sweep_work(shape: tuple[int, int], rank: Array) -> Array:
    """Roughly the multiplications in a sweep, when gaps give each row and column its own precision."""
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

    def row_points(self, count: int) -> Array:
        """Coordinates of the rows in which the noise has variance 1."""
        return self.left[:, :count] * self.values[:count]

    def column_points(self, count: int) -> Array:
        return self.filled.T @ self.left[:, :count] * np.sqrt(self.observed_share / self.noise.mean())


def visible_rank(squares: Array, rows: int, columns: int, cells: float = np.inf) -> int:
    """The last component that is larger than noise of the remaining size would make it.

    The test is the Marchenko-Pastur edge plus a Tracy-Widom margin, with the noise level taken from the
    smaller components, so a slowly falling spectrum is followed far past its gap.
    """
    short = min(rows, columns)
    before = np.arange(short - 1)
    # A nearly square remainder has too few cells to tell its own noise level.
    before = before[((rows - before - 1) * (columns - before - 1) >= min(60, rows * columns / 3))]
    before = before[(before + 1) * (rows + columns - before - 1) <= cells]
    if not len(before):
        return 0
    tall, wide = rows - before, columns - before
    tails = np.cumsum(squares[:short][::-1])[::-1]
    noise = np.maximum(tails[before + 1] / ((tall - 1) * (wide - 1)), 1e-13 * squares[0])
    root = np.sqrt(tall) + np.sqrt(wide)
    edge = root**2 + 2.5 * root * np.cbrt(1 / np.sqrt(tall) + 1 / np.sqrt(wide))
    # With very many rows, slightly uneven noise would pass that test, yet predict nothing.
    edge = np.maximum(edge, 1.3 * np.maximum(tall, wide))
    passes = squares[before] > noise * edge
    # A lone pass far down the spectrum is chance, so it must make up for the failures before it.
    balance = np.cumsum(np.log(np.maximum(squares[before] / (noise * edge), 1e-9)) + 0.1)
    kept = np.flatnonzero(passes & (balance >= np.maximum.accumulate(balance) - 0.3))
    return int(kept[-1]) + 1 if len(kept) else 0


def supported_rank(squares: Array, rows: int, columns: int) -> int:
    """The rank with the best evidence, by the closed form of variational Bayes for a noisy low-rank matrix.

    A real spectrum falls so slowly that nearly every component is visible, yet most would not pay their way.
    """
    short, long = sorted((rows, columns))
    squares, ratio = squares[:short] / long, short / long
    crossing = 2.5129 * np.sqrt(ratio)
    threshold = (1 + crossing) * (1 + ratio / crossing)
    noise = np.geomspace(max(squares[short // 2 :].min(), 1e-13 * squares[0]), squares.mean(), 64)
    strengths = squares / noise[:, None]
    excess = np.maximum(strengths, threshold) - 1 - ratio
    signal = (excess + np.sqrt(excess**2 - 4 * ratio)) / 2
    explained = np.log1p(signal) + ratio * np.log1p(signal / ratio) - signal
    kept = strengths > threshold
    return int(
        kept[
            (np.where(kept, strengths + explained, strengths).sum(axis=1) + short * np.log(noise)).argmin()
        ].sum()
    )


def decompose(block: Block, least: int = 0) -> Spectrum:
    """Alternate between the SVD, the noise levels and the gaps. ``least`` components are always kept."""
    rows, columns = block.shape
    filled = block.centred()
    noise, rank = np.ones(columns), 0
    observed = float(block.counts.sum())
    gappy = 1 - observed / (rows * columns)
    for _ in range(6 if gappy < 0.01 else 16):
        white = filled / np.sqrt(noise)
        tall = rows > columns
        squares, vectors = np.linalg.eigh(white.T @ white if tall else white @ white.T)
        squares = np.maximum(squares[::-1], 1e-14 * squares[-1] + 1e-200)
        # Filling gaps from a component inflates it, so one kept by mistake would look real for good.
        tested = np.sort(np.r_[squares[:rank] * (1 - gappy) ** 2, squares[rank:]])[::-1]
        earlier, visible = (
            rank,
            visible_rank(tested, rows - 1, columns, 0.7 * observed if gappy > 0.01 else np.inf),
        )
        rank = min(visible, supported_rank(tested, max(rows - 1, 1), columns) + (2 if gappy < 0.05 else 0))
        if block.weights is not None:
            rank = min(rank, int((sweep_work(block.shape, np.arange(1, rank + 1)) <= GAPPY_WORK).sum()))
        if gappy >= 0.01 and rank > earlier:
            # Unfilled gaps in strong components pass for weak ones, so the strongest are admitted first.
            rank = min(rank, int((tested > tested[earlier] / 4).sum()))
        kept = min(max(rank + 3, least, 8), len(squares))
        everything = vectors[:, ::-1]
        values, vectors = np.sqrt(squares[:kept]), everything[:, :kept]
        left = white @ vectors / values if tall else np.ascontiguousarray(vectors)
        loadings = filled.T @ left[:, :rank]
        signal = left[:, :rank] @ loadings.T
        residual = block.masked(filled - signal)
        leverage = (loadings**2 / squares[:rank]).sum(axis=1) / noise
        freedom = np.maximum(block.counts - 1 - rank, 1)
        sums = dot_rows(residual.T, residual.T) / np.maximum(1 - leverage, 0.05)
        if rows > 2 * columns and rank:
            # In a tall table a noisy column takes a factor of its own, and its residual then says nothing.
            # What the other columns cannot predict of it still does.
            ridge = 0.02 * squares[rank:].mean()
            unpredicted = noise / (everything**2 @ (1 / (squares + ridge)))
            shape = unpredicted * np.maximum(1 - leverage, 0.6 * (1 - rank / columns))
            sums = shape * np.median(sums / shape)
        updated = NoisePrior.estimate(sums, freedom, block.floor).variances(sums, freedom, block.floor)
        ratios = np.log(updated / noise)
        values, noise = values / np.exp(ratios.mean() / 2), updated
        if block.weights is not None:
            filled = _refill(block, signal + residual, left[:, :rank])
        if ratios.std() < min(0.15, 2 * np.sqrt(columns / rows) / 3) and (gappy < 0.01 or rank == earlier):
            break
    return Spectrum(left, values * np.sqrt(1 - gappy), noise, rank, filled, 1 - gappy)


def _refill(block: Block, filled: Array, left: Array) -> Array:
    """A few cheap power steps between SVDs, since filling gaps converges slowly."""
    assert block.weights is not None
    observed, gaps = block.centred(), 1 - block.weights
    misfit = np.inf
    for step in range(60):
        offsets = filled.mean(axis=0)
        centred = filled - offsets
        left = np.linalg.qr(centred @ (centred.T @ left))[0]
        signal = left @ (left.T @ centred) + offsets
        filled = observed + gaps * signal
        # At low noise, what is left of the filling error would pass for further factors.
        before, misfit = misfit, float(((filled - signal) ** 2).sum())
        if step >= 2 and misfit > 0.95 * before:
            break
    return filled - filled.mean(axis=0)
