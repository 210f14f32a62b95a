"""Clusters whose directions mostly lie under the noise, by approximate message passing (Lesieur et al. 2016).

Plain EM lets each row pull its own centre toward itself, which in a wide, noisy table outweighs all that the
other rows say. Here each half-step takes that echo out. With unit noise, memberships ``u`` and centres ``v``,

    v = (Y' u - v cov(u)) inv(u' u + I / spread),    u ∝ weights * exp(Y v - echo - |v|² / 2).
"""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.cluster.hierarchy import linkage

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, normalise
from ngsi.matrix.algebra.mixture import centres_of, closeness
from ngsi.matrix.starts.clusters import ward_cut

STEPS, SETTLED = 25, 0.01
SIZES = (3, 5, 7, 10, 14, 20)


def weak_clusters(cells: Array, points: Array) -> Array:
    """Memberships for centred cells with unit noise, from cuts of Ward's tree over leading ``points``."""
    tree = linkage(points, "ward")

    @cache
    def attempt(size: int) -> tuple[Array, float]:
        memberships, gain = _pass_messages(cells, ward_cut(tree, size) / 2 + 0.5 / size)
        return memberships, gain - size * policy.WEAK_CLUSTER_SHARE * abs(gain)

    best = 2
    for size in SIZES:
        if size <= 2 * best + 1:
            best = max(best, size, key=lambda size: attempt(size)[1])
    return attempt(max(range(max(best - 1, 2), best + 2), key=lambda size: attempt(size)[1]))[0]


def hidden_evidence(cells: Array, points: Array) -> float:
    """Standard errors by which clusters cut from the visible ``points`` also differ in the rest of the cells.

    Pieces of a cloud that has only those dimensions would not, however it is shaped.
    """
    count, rank = points.shape
    if count < 4 * (rank + 2):
        return 0.0
    tree, visible = linkage(points, "ward"), np.column_stack([np.ones(count), points])
    rest = cells - visible @ np.linalg.lstsq(visible, cells, rcond=None)[0]
    level, errors = np.sum(rest**2) / (count - rank - 1), []
    for size in (rank + 2, 2 * rank + 2):
        members = normalise(closeness(points, centres_of(points, ward_cut(tree, size))))[0]
        further = np.linalg.qr(np.column_stack([visible, members[:, 1:]]))[0][:, rank + 1 :]
        ratio = np.sum((further.T @ rest) ** 2) / max(further.shape[1], 1) / level
        errors.append((ratio - 1) * np.sqrt(further.shape[1] * cells.shape[1] / 2))
    return float(np.mean(errors))


def _pass_messages(cells: Array, memberships: Array) -> tuple[Array, float]:
    """Better memberships for centred cells with unit noise, and the gain of each row given all the others."""
    width, size = cells.shape[1], memberships.shape[1]
    centres, code_covariance, spread, gains = (
        np.zeros((width, size)),
        np.zeros((size, size)),
        0.1,
        np.zeros(1),
    )
    for _ in range(STEPS):
        shares = memberships.mean(axis=0)
        codes = memberships - shares
        covariance = np.linalg.inv(codes.T @ codes + np.eye(size) / spread)
        centres = (cells.T @ codes - centres @ code_covariance) @ covariance
        centres -= (centres @ shares)[:, None]
        echo = width * codes @ covariance
        log_weights = np.log((shares + 1 / size) / 2)
        before = memberships
        memberships, gains = normalise(closeness(cells, centres.T) - echo + log_weights)
        if np.abs(memberships - before).mean() * size < SETTLED:
            break
        code_covariance = np.diag(memberships.sum(axis=0)) - memberships.T @ memberships
        spread = float(np.mean(centres**2) + covariance.diagonal().mean())
    return memberships, float(gains.sum())
