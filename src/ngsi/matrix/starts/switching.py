"""Regimes under autocorrelated noise, where levels alone would only cut a drift into slices."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows, scatter
from ngsi.matrix.algebra.switching import SwitchingFit, fit_switching
from ngsi.matrix.starts.regimes import WINDOW, drift_gain, split

FEWEST_ROWS, MOST_REGIMES = 30, 6
JUMP = 5.0
"""Times the median step. About one Gaussian step in 1,300 is as large."""
APART = 2.0
"""Standard deviations of the drifting noise. A walk's largest steps are no regimes: it strays far further."""


def find_switching(cells: Array, positions: Array, guess: Array, size: int | None) -> SwitchingFit | None:
    """None unless they beat one regime, and a chain. ``guess`` has the memberships under white noise."""
    if len(cells) < max(FEWEST_ROWS, 5 * cells.shape[1]) or size == 1:
        return None
    single = best = latest = fit_switching(cells, positions, np.ones((len(cells), 1)), 6)
    for tried in range(2, (size or MOST_REGIMES) + 1):
        rough = [fit_switching(cells, positions, start, 3) for start in _starts(cells, latest, guess)]
        latest = max(rough, key=lambda found: found.evidence)
        if size or latest.evidence > best.evidence - policy.ORDER_EVIDENCE:
            latest = fit_switching(cells, positions, latest.memberships, 15)
        if size in (None, tried) and _improves(cells, latest, best):
            best = latest
        # Jumps that are left over show as heavy tails, and it may take two more regimes to account for them.
        elif not size and tried > best.size + np.isfinite(best.model.degrees):
            break
    if best is single:
        return None
    # A slow level seen through noise is no autoregression, and can be mimicked by regimes of one.
    white = (
        -0.5
        * len(cells)
        * (np.linalg.slogdet(scatter(cells) + 1e-9 * np.eye(len(cells.T)))[1] + len(cells.T))
    )
    return best if size or best.evidence + single.cost - white > drift_gain(cells) else None


def _improves(cells: Array, more: SwitchingFit, fewer: SwitchingFit) -> bool:
    centres, lasting = more.model.centres, more.model.transitions.diagonal().min() > 0.5
    noise = scatter(cells - more.memberships @ centres) + 1e-6 * np.eye(cells.shape[1])
    gaps = np.subtract(*centres[np.array(np.triu_indices(len(centres), 1))])
    apart = dot_rows(gaps @ np.linalg.inv(noise), gaps).min() > APART**2
    return bool(lasting and apart and more.evidence > fewer.evidence + policy.ORDER_EVIDENCE)


def _starts(cells: Array, last: SwitchingFit, guess: Array) -> Iterator[Array]:
    """With one regime more: split by level, or by the side to which the latest large jump went."""
    rests = cells - last.memberships @ last.model.centres
    if guess.shape[1] == last.size + 1:
        yield guess
    else:
        yield split(last.memberships, uniform_filter1d(rests, WINDOW, axis=0))
    along = _along_the_largest(np.diff(rests, axis=0), last.model.scatter)
    jumps = np.append(0, np.sign(along) * (np.abs(along) >= np.sort(np.abs(along))[-3] / 2))
    jumps[0] = -jumps[np.abs(jumps).argmax()]
    yield split(last.memberships, jumps[np.maximum.accumulate(np.arange(len(jumps)) * (jumps != 0)), None])


def jumps_to_and_fro(cells: Array) -> bool:
    """Whether a few steps stand far out, and mostly go up and down in turn, with a stay between."""
    if len(cells) < max(FEWEST_ROWS, 5 * cells.shape[1]):
        return False
    steps = np.diff(cells, axis=0)
    along = _along_the_largest(steps, scatter(steps) + 1e-9 * np.eye(cells.shape[1]))
    jumps = np.flatnonzero(np.abs(along) > JUMP * np.median(np.abs(along)))
    turns = (along[jumps[1:]] * along[jumps[:-1]] < 0) & (np.diff(jumps) >= policy.SHORTEST_REGIME)
    return bool(turns.sum() >= max(3, 0.6 * len(turns)))


def _along_the_largest(steps: Array, noise: Array) -> Array:
    """Each step's size in the direction that the largest ones share."""
    steps = steps @ np.linalg.inv(np.linalg.cholesky(noise)).T
    lengths = np.sqrt(dot_rows(steps, steps)) + 1e-12
    largest = np.argsort(-lengths)[: max(len(steps) // 40, 4)]
    direction = np.linalg.svd(steps[largest] / np.sqrt(lengths[largest, None]), full_matrices=False)[2][0]
    return np.asarray(steps @ direction)
