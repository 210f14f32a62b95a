"""The leading singular vectors of a block, and how many stand above its noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.arrays import Array, dot_rows
from ngsi.matrix.block import Block
from ngsi.matrix.noise import NoisePrior

MOST_ROUNDS = 16
NARROW = 24
"""In fewer dimensions, what passes for noise may be groups that differ in every direction."""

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


def _noise_edge(rows: Array, columns: Array) -> Array:
    """The square of a singular value that unit noise seldom reaches."""
    root = np.sqrt(rows) + np.sqrt(columns)
    edge = root**2 + 2.5 * root * np.cbrt(1 / np.sqrt(rows) + 1 / np.sqrt(columns))
    # With very many rows, slightly uneven noise would pass that test, yet predict nothing.
    return np.maximum(edge, 1.3 * np.maximum(rows, columns))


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
    edge = _noise_edge(tall, wide)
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
    """Factor analysis: alternate the SVD, the noise levels and the gaps. ``least`` components are kept.

    The noise starts at each column's whole variance and comes down as factors are admitted. From below, a
    noisy column would take a factor of its own, and then seem to have no noise.
    """
    rows, columns = block.shape
    filled, shares = block.centred(), np.maximum(block.counts, 1) / rows
    gappy, freedom = 1 - float(shares.mean()), np.maximum(block.counts - 1, 1)
    # Noise levels that are wrong by less than this leave no trace in the spectrum.
    slack = np.sqrt(columns / rows)
    whole = np.maximum(block.spreads / freedom, block.floor)
    noise = np.median(whole).clip(whole / (1 + slack), whole * (1 + slack))
    rank, tried = 0, set()
    for _ in range(MOST_ROUNDS):
        # A filled gap holds no noise.
        white = filled / np.sqrt(noise * shares)
        tall = rows > columns
        squares, vectors = np.linalg.eigh(white.T @ white if tall else white @ white.T)
        squares = np.maximum(squares[::-1], 1e-14 * squares[-1] + 1e-200)
        # Filling gaps from a component inflates it, so one kept by mistake would look real for good.
        tested = np.sort(np.r_[squares[:rank] * (1 - gappy) ** 2, squares[rank:]])[::-1]
        earlier, most = rank, _evident_rank(tested, block, gappy)
        certain = int((tested > _noise_edge(max(rows - 1 - rank, 1), max(columns - rank, 1))).sum())
        if gappy >= 0.01 and certain > rank:
            # Unfilled gaps in strong components pass for weak ones, so the strongest are admitted first.
            certain = min(certain, int((tested > tested[rank] / 4).sum()))
        kept = len(squares) if len(squares) < NARROW else min(max(most + 3, least, 8), len(squares))
        values, vectors = np.sqrt(squares[:kept]), vectors[:, ::-1][:, :kept]
        left, right = (white @ vectors / values, vectors) if tall else (vectors, white.T @ vectors / values)
        # Weak factors that are still in the noise hide each other. They are tried once the rest have settled.
        for rank in sorted({min(most, max(certain, rank)), most}):
            residual = block.masked(white - (left[:, :rank] * values[:rank]) @ right[:, :rank].T)
            updated = _noise_step(dot_rows(residual.T, residual.T) * shares, right[:, :rank], noise, block)
            ratios = np.log(updated / noise)
            changes = (ratios - np.median(ratios)) * (1 - dot_rows(right[:, :rank], right[:, :rank]))
            settled = np.abs(changes).max() < 0.05 + slack / 2 and (gappy < 0.01 or rank == earlier)
            if not settled or most in tried:
                break
        values, noise = values / np.exp(ratios.mean() / 2), updated
        if block.weights is not None:
            level = np.sqrt(noise * shares)
            filled = _refill(block, filled / level, block.centred() / level, left[:, :rank]) * level
        if settled:
            break
        tried.add(rank)
    return Spectrum(np.ascontiguousarray(left), values * np.sqrt(1 - gappy), noise, rank, filled, 1 - gappy)


def _evident_rank(squares: Array, block: Block, gappy: float) -> int:
    rows, columns = block.shape
    rank = min(
        visible_rank(squares, rows - 1, columns, 0.7 * block.counts.sum() if gappy > 0.01 else np.inf),
        supported_rank(squares, max(rows - 1, 1), columns) + (2 if gappy < 0.05 else 0),
    )
    if block.weights is None:
        return rank
    return int((sweep_work(block.shape, np.arange(1, rank + 1)) <= GAPPY_WORK).sum())


def _noise_step(squares: Array, directions: Array, noise: Array, block: Block) -> Array:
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


def _refill(block: Block, white: Array, observed: Array, left: Array) -> Array:
    """A few cheap power steps between SVDs, since filling gaps converges slowly."""
    assert block.weights is not None
    gaps, misfit = 1 - block.weights, np.inf
    for step in range(60):
        offsets = white.mean(axis=0)
        centred = white - offsets
        left = np.linalg.qr(centred @ (centred.T @ left))[0]
        loadings = left.T @ centred
        shrink = np.maximum(1 - len(white) / np.maximum(dot_rows(loadings, loadings), 1e-100), 0)
        signal = (left * shrink) @ loadings + offsets
        white = observed + gaps * signal
        # At low noise, what is left of the filling error would pass for further factors.
        before, misfit = misfit, float(((white - signal) ** 2).sum())
        if step >= 2 and misfit > 0.95 * before:
            break
    return white - white.mean(axis=0)
