"""What the picked structure adds to a forecast: signals that the columns share, and regimes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, normalise
from ngsi.matrix.algebra.markov import stationary
from ngsi.matrix.series.blend import Forecaster, Mood, Trial, blend, smoothed

MOST_SIGNALS = 8


def through_signals(trial: Trial, rank: int, noise: Array) -> Forecaster:
    """Forecast the leading signals, which stand far above the noise, apart from what each column has left."""
    series = trial.series
    seen, rank = ~np.isnan(series), min(rank, MOST_SIGNALS, series.shape[2] - 1)
    centre = np.nansum(series, axis=0) / np.maximum(seen.sum(axis=0), 1)
    white = np.nan_to_num((series - centre) / noise)
    flat = white.reshape(-1, series.shape[2])
    directions = np.linalg.svd(flat[-2000:], full_matrices=False)[2][:rank]
    for _ in range(10 * (not seen.all())):
        white = np.where(seen, white, white @ directions.T @ directions)
    signals = np.where(seen.mean(axis=2, keepdims=True) >= 0.5, white @ directions.T, np.nan)
    parts = replace(
        trial, series=np.concatenate([signals, np.where(seen, white - signals @ directions, np.nan)], 2)
    )
    found, back = blend(parts, smoothed(parts)[0]), np.vstack([directions, np.eye(len(noise))]) * noise
    errors = np.nan_to_num(found.past - parts.truth)[:, 0]
    shares = (errors**2).mean(axis=(0, 1))[:, None] * back**2 + 1e-100
    return Forecaster(
        found.past @ back + centre, found.future @ back + centre, found.growth @ shares / shares.sum(axis=0)
    )


def through_regimes(trial: Trial, memberships: Array, transitions: Array) -> tuple[Forecaster, Mood]:
    """``E[row t + h] = filtered[t] @ transitions ** h @ centres``; and the variances that go with it.

    ``memberships`` (steps, units, regimes) saw both sides, so they only give each regime's mean and spread.
    """
    seen, values = ~np.isnan(trial.series), np.nan_to_num(trial.series)
    memberships = np.nan_to_num(memberships)
    counts = np.einsum("tuk,tuc->kc", memberships, seen) + 1e-9
    centres = np.einsum("tuk,tuc->kc", memberships, values) / counts
    squares = (values[:, :, None] - centres) ** 2 * seen[:, :, None]
    sums = np.einsum("tuk,tukc->kc", memberships, squares)
    spreads = (sums + 2 * sums.sum(axis=0) / counts.sum(axis=0)) / (counts + 2) + 1e-100
    likelihoods = normalise(-0.5 * (squares / spreads + seen[:, :, None] * np.log(spreads)).sum(axis=3))[0]
    filtered, chances = [], stationary(transitions)
    for likelihood in likelihoods:
        chances = chances @ transitions * likelihood
        filtered.append(chances := chances / chances.sum(axis=1, keepdims=True))
    powers = [transitions]
    while len(powers) < max(trial.horizon, trial.reach):
        powers.append(powers[-1] @ transitions)
    past = np.einsum("ouk,hkj->ohuj", np.array(filtered)[trial.origins[:-1]], powers[: trial.reach])
    future = np.einsum("uk,hkj->huj", filtered[-1], powers)

    def variance(chances: Array) -> Array:
        return np.asarray(chances @ (spreads + centres**2) - (chances @ centres) ** 2)

    usual = variance(np.einsum("k,hkj->hj", stationary(transitions), powers)) - np.einsum(
        "k,hkc->hc",
        stationary(transitions),
        (np.array(powers) @ centres - stationary(transitions) @ centres) ** 2,
    )
    found = Forecaster(past @ centres, future @ centres, (usual / usual[0])[:, None])
    return found, Mood(variance(past) / usual[: trial.reach, None], variance(future) / usual[:, None])
