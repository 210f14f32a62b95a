"""Finds whether rows have a scale of their own, as in a multivariate t.

Rows of high variance would pass for further factors, so each row is divided by its likeliest scale.
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc, polygamma

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.autoregression import lag_correlations
from ngsi.matrix.algebra.lazy import Dense
from ngsi.matrix.algebra.sources import sphere
from ngsi.matrix.generative.row_scale import RowScale
from ngsi.matrix.prepare.scale import factor_fit
from ngsi.matrix.prepare.screening import sample_rows

FEWEST_ROWS, FEWEST_COLUMNS, MOST_COLUMNS = 50, 4, 1000
ROUNDS = 3
DEGREES = np.geomspace(1.5, 20, 40)


def find_row_scale(matrix: Dense) -> RowScale | None:
    """None unless a row's noise and its factors swell together."""
    if len(matrix) < FEWEST_ROWS or not FEWEST_COLUMNS <= matrix.shape[1] <= MOST_COLUMNS:
        return None
    sample = sample_rows(matrix)
    sizes = np.nansum(np.abs(sample), axis=1) / (~np.isnan(sample)).sum(axis=1).clip(1)
    scale, found = (sizes + 0.2 * np.median(sizes)) / (1.2 * np.median(sizes) + 1e-300), None
    if np.log(scale + 1e-9).std() < policy.LEAST_ROW_SCALE:
        return None
    # High variance that comes in spells is a finding about time, and is left for the structure.
    logs = np.log(np.nan_to_num(scale, nan=1.0) + 1e-9)[:, None]
    if lag_correlations(logs, 3)[0] * np.sqrt(3 * len(logs)) > policy.SPELLS:
        return None
    for _ in range(ROUNDS):
        spectrum = factor_fit(sample / scale[:, None])[0]
        if not spectrum.rank:
            return None
        noise_std = np.sqrt(spectrum.noise)
        directions = (
            (spectrum.filled / noise_std).T @ spectrum.left[:, : spectrum.rank] / np.sqrt(len(sample))
        )
        variance = _shared_scale(np.nan_to_num(sample) / noise_std, ~np.isnan(sample), directions)
        if variance < policy.LEAST_ROW_SCALE**2:
            return None
        degrees = DEGREES[np.abs(polygamma(1, DEGREES / 2) / 4 - variance).argmin()]
        found = RowScale(directions, noise_std, np.array([degrees]))
        scale = found.of(sample)
    return None if _is_skewed(np.nan_to_num(sample) / noise_std / scale[:, None] @ directions) else found


def _is_skewed(codes: Array) -> bool:
    """Mardia's test. Outlying groups swell too, but each in a direction of its own."""
    white = sphere(codes, min(codes.shape[1], 8))
    size = white.shape[1]
    skew = (np.einsum("ia,ib,ic->abc", white, white, white) ** 2).sum() / len(white) / 6
    return bool(chdtrc(size * (size + 1) * (size + 2) / 6, skew) < 1e-4)


def _shared_scale(white: Array, seen: Array, directions: Array) -> float:
    """The variance of the log-scale that codes and residuals share; 0 if that is not their pattern."""
    basis = np.linalg.qr(directions)[0]
    codes = white @ basis
    residuals = np.abs(white - codes @ basis.T) * seen
    codes = codes / (np.median(np.abs(codes), axis=0) + 1e-12)
    of_codes, *halves = (
        np.log(part + 0.05 * np.median(part) + 1e-12)
        for part in (
            np.abs(codes).mean(axis=1),
            *(residuals[:, at::2].sum(axis=1) / seen[:, at::2].sum(axis=1).clip(1) for at in (0, 1)),
        )
    )
    covariance = np.cov([of_codes, sum(halves) / 2, *halves])
    shared, of_noise = covariance[0, 1], covariance[2, 3]
    clear = shared > 4 * np.sqrt(covariance[0, 0] * covariance[1, 1] / len(white))
    # Groups that differ in spread may be far out too, but their codes do not have heavy tails.
    lengths = (sphere(codes, codes.shape[1]) ** 2).sum(axis=1)
    heavy = np.mean(lengths**2) > 1.2 * codes.shape[1] * (codes.shape[1] + 2)
    return float(shared) if clear and heavy and shared > 0.5 * of_noise > 0 else 0.0
