"""The scale on which each prepared column mixes: the input's, whatever scale it is fitted on."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.observe.link import Link
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.prepare.encoding import Encoding

SOFTEST, HARDEST = 0.05, 0.002
STEP = 0.01


def link_of(encoding: Encoding, margins: Observation | None) -> Link | None:
    """None where the cells are Gaussian as they stand, and on the input's scale."""
    types, width = encoding.types, len(encoding.columns)
    power = types.power * (encoding.log_shift is None)
    if margins is None and (power == 1).all():
        return None
    margins = (margins or Observation.gaussian(np.zeros(width), np.ones(width))).for_average_rows(2)
    origin, counted = margins.offsets, types.has_log_link
    level = encoding.centre / encoding.scale + origin
    stretch = np.select(
        [counted | (power == 1), power == 0], [1, 1 / encoding.scale], power * level.clip(0.1)
    )
    # The taper must lie below the smallest amounts that the column can tell apart.
    rates = np.exp(origin * counted)
    softness = np.where(counted, 0.1 / rates, 0.15 * np.exp(-2.5 * np.sqrt(margins.noise) / stretch))

    low, high = (types.limits.T - encoding.centre) / encoding.scale
    bounded = types.is_discrete & ~counted & np.isfinite(high - low)
    low, span = np.where(bounded, low, 0), np.where(bounded, high - low, 1)
    below, above = (margins.moments(origin + [[-STEP], [STEP]])[0] - low) / span
    usual = np.where(bounded, ((below + above) / 2).clip(1e-4, 1 - 1e-4), 1)
    return Link(
        origin,
        np.where(bounded, 2 * STEP / np.maximum(above - below, 1e-9), stretch),
        np.select([bounded, counted], [-1, 0], power),
        usual,
        np.where(bounded, SOFTEST * np.minimum(usual, 1 - usual), softness.clip(HARDEST, SOFTEST)),
        low,
        np.select([bounded, counted], [span, rates], 0),
    )
