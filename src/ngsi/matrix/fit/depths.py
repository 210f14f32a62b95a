"""Rows' depths, told apart from what their codes say of them."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.typed_emission import TypedEmission
from ngsi.matrix.observe.sites import FREE_EXPOSURE

Fitted = TypeVar("Fitted", bound=Factors)


def with_depths_detrended(factors: Fitted) -> Fitted:
    """The same latent values, with the regression of the depths on the codes moved into the loadings.

    The cells cannot tell a change in every column's loadings from one in the depths, and EM leaves it with
    the depths. But a new row's depth is independent of its code, and profiles are shown at the average one.
    """
    emission = factors.emission
    if not isinstance(emission, TypedEmission):
        return factors
    observation = emission.likelihoods
    if observation.link is not None or not observation.exposed.any():
        return factors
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
