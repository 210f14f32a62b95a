"""A period belongs to the observation, as a covariate does, and is kept out of the structure."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, evenly, scatter
from ngsi.matrix.algebra.autoregression import bridged, lag_correlations
from ngsi.matrix.algebra.lazy import DENSE
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.series.periods import CHAIN_ROWS, MOST_COLUMNS, MOST_ROWS, find_periods
from ngsi.matrix.series.season import fit_season, waves
from ngsi.matrix.starts.regimes import OrderedPoints, find_regimes


def find_seasons(
    prepared: Prepared, cycles: Sequence[float], dated: bool, typed: bool, may_be_series: bool
) -> Array:
    """Record the periods, and take their shape out of Gaussian cells. Typed ones get it as covariates."""
    values, positions = prepared.values, prepared.positions
    assert positions is not None and isinstance(values, DENSE)
    some, recent = evenly(values.shape[1], MOST_COLUMNS), positions[-MOST_ROWS:]
    sample = values[-MOST_ROWS:, some]
    counts = prepared.types.has_log_link[some]
    sample[:, counts] = np.log1p(sample[:, counts])
    prepared.periods = periods = find_periods(sample, recent, cycles)
    design = np.zeros((len(values), 0))
    if not len(periods.lengths):
        return design
    lengths = " and ".join(f"{length:.5g}" for length in periods.lengths)
    found = f"The rows repeat with {'periods' if len(periods.lengths) > 1 else 'a period'} of {lengths} steps"
    if not dated and not (
        may_be_series and _drifts(sample - fit_season(sample, recent, periods.frequencies).at(recent), recent)
    ):
        # Rows that take their turns, as the arms of an experiment do, are groups and not a season.
        prepared.notes.append(f"{found}. As nothing else says that they are a series, it was left in.")
        return design
    if not dated and _regimes_explain_it(sample[-CHAIN_ROWS:], recent[-CHAIN_ROWS:]):
        prepared.notes.append(f"{found}. As a few recurring states account for that, it was left in.")
        return design
    prepared.notes.append(f"{found}. The seasonal shape was fitted apart from the structure.")
    if typed:
        design = waves(periods.frequencies, positions)
        design = design[:, design.std(axis=0) > 1e-3]
        return np.asarray((design - design.mean(axis=0)) / design.std(axis=0))
    prepared.season = fit_season(values, positions, periods.frequencies)
    prepared.remove_season()
    return design


def _drifts(values: Array, positions: Array) -> bool:
    """Whether neighbours are alike, in the columns on average or in any one."""
    scores = lag_correlations(bridged(values, positions), 3) * np.sqrt(3 * len(values))
    return bool(scores.max() > policy.SPELLS + 0.5 or scores.mean() > policy.HINT_OF_ORDER)


def _regimes_explain_it(values: Array, positions: Array) -> bool:
    """Whether they leave neither a period nor a drift, where the season leaves a drift.

    Visits of much the same length pass for a period, and to take its waves out would blur their jumps.
    """
    cells = bridged(values, positions)
    cells = (cells - cells.mean(axis=0)) / (np.diff(cells, axis=0).std(axis=0) / np.sqrt(2) + 1e-12)
    points = cells @ np.linalg.eigh(scatter(cells))[1][:, -policy.NARROW :]
    regimes, unsupported = find_regimes(OrderedPoints(points, np.zeros(len(points))), None)
    rests = points - regimes.memberships @ regimes.mixture.centres
    return not (unsupported or _drifts(rests, positions) or len(find_periods(rests, positions).lengths))
