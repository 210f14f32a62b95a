"""Rows' depths, told apart from what their codes say of them."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ngsi.matrix.algebra.arrays import evenly
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.generative.totals import Totals
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.typed_emission import TypedEmission
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sites import FREE_EXPOSURE

Fitted = TypeVar("Fitted", bound=Factors)

SAMPLE_CELLS, FEWEST_ROWS, MOST_DRAWS = 2_000_000, 400, 2000
"""Of the sample from which the totals are learnt."""


def row_model_with_depths(factors: Factors) -> RowModel:
    """For new rows, whose depths go with their codes as those of the fitted rows do."""
    level = with_depths_detrended(factors)
    model, observation = level.row_model(), _with_depths(factors)
    if observation is None or observation.exposure_spread >= FREE_EXPOSURE:
        return model
    count = max(SAMPLE_CELLS // len(level.offsets), FEWEST_ROWS)
    codes = level.codes.take(rows := evenly(len(level.codes.mean), count))
    signal, variance = level.latent(codes)
    drawn = model.prior.unordered().draw(min(count, MOST_DRAWS), np.random.default_rng(0))[0]
    assert isinstance(left := level.emission.likelihoods, Observation)
    totals = Totals.fit(
        replace(observation, exposure=left.exposure[rows]),
        (codes.mean, signal + variance / 2),
        (drawn, drawn @ model.loadings.T + level.offsets),
    )
    return replace(model, totals=totals)


def _with_depths(factors: Factors) -> Observation | None:
    """Its likelihoods, if the cells cannot tell the rows' depths from the signal."""
    found = factors.emission.likelihoods
    return found if isinstance(found, Observation) and found.link is None and found.exposed.any() else None


def with_depths_detrended(factors: Fitted) -> Fitted:
    """The same latent values, with the regression of the depths on the codes moved into the loadings.

    The cells cannot tell a change in every column's loadings from one in the depths, and EM leaves it with
    the depths. But a new row's depth is independent of its code, and profiles are shown at the average one.
    """
    if (observation := _with_depths(factors)) is None:
        return factors
    assert isinstance(emission := factors.emission, TypedEmission)
    (depths, variances), codes = observation.exposure.T, factors.codes.mean - factors.centre
    # The slopes have the prior of any column's loadings.
    prior = factors.right.moments()[1]
    system = codes.T @ codes @ prior + (depths.var() + variances.mean()) * np.eye(factors.size)
    slopes = prior @ np.linalg.solve(system, codes.T @ depths)
    depths, spread = depths - codes @ slopes, observation.exposure_spread
    if spread < FREE_EXPOSURE:
        spread = min(spread, float(depths @ depths / max(len(depths) - factors.size, 1) + variances.mean()))
    observation = replace(observation, exposure=np.column_stack([depths, variances]), exposure_spread=spread)
    return replace(
        factors,
        loadings=replace(
            factors.loadings, mean=factors.loadings.mean + np.outer(observation.exposed, slopes)
        ),
        offsets=factors.offsets - observation.exposed * (factors.centre @ slopes),
        emission=emission.of(replace(emission.sites, observation=observation)),
    )
