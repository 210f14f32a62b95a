"""The main factors of a result: their loadings and scores, and the axes on which its own codes are shown."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ngsi.errors import InputError, whole_number
from ngsi.matrix.algebra.arrays import Array, evenly, scatter
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.explain.correlations import degrees_of_freedom
from ngsi.matrix.explain.factors import completed_axes, eigenvalues, principal_axes, standardised
from ngsi.matrix.explain.maximum import Estimate
from ngsi.matrix.explain.rotation import ROTATIONS, rotated
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.outcome import Diagnostics, Summary
from ngsi.matrix.rules.base import FactorRule
from ngsi.matrix.rules.registry import LOW_RANK, RULES, code_noun, code_part, has_factors
from ngsi.progress import stage
from ngsi.record.correlations import cells_of, correlations
from ngsi.record.memory import remembered
from ngsi.record.record import Record
from ngsi.record.window import Window, some_rows

COUNTED_CELLS, COUNTED_SHORT_SIDE = 400_000, 500
MOST_REFITTED_CELLS = 2_000_000
USUAL_ROTATION = "oblimin"
LEAST_HELD = 0.25
"""The share of each main factor's scores that the pick's codes must hold, to be shown along those factors."""


class Unrotated(NamedTuple):
    loadings: Array
    """Standardised, of the prepared columns, on principal axes."""
    scores: Callable[[Array], Array]
    """Of some prepared rows."""
    estimate: Estimate | None = None
    """On the same axes, where the factors were fitted to correlations."""


@stage("Counting the main factors")
def measure_eigenvalues(record: Record) -> Diagnostics:
    rows, columns = record.prepared.values.shape
    kept = evenly(columns, max(COUNTED_SHORT_SIDE, COUNTED_CELLS // rows))
    lines = some_rows(rows, COUNTED_CELLS // len(kept))
    scores = Window(record.prepared, record.summary, lines, kept).normal_scores()
    return eigenvalues(scores, np.random.default_rng([0, *b"parallel"]))


@remembered
def main_factors(record: Record) -> int:
    if "eigenvalues" not in record.statistics:
        record.statistics |= measure_eigenvalues(record)
    return Judge().main_factors(record.sizes, record.statistics)


def checked_count(record: Record, k: int | None, rotation: str | None) -> int:
    """The number of factors that a user's request stands for."""
    if rotation is not None and (not isinstance(rotation, str) or rotation not in ROTATIONS):
        raise InputError(f"rotation must be 'oblimin', 'varimax' or None, not {rotation!r}.")
    if k is None and not main_factors(record):
        warnings.warn(
            "The evidence for factors is weak: none stands above what shuffled columns give. "
            "These are the loadings of the strongest.",
            UserWarning,
            stacklevel=3,
        )
    k, (rows, columns) = (
        usual_count(record) if k is None else whole_number("k", k),
        record.prepared.values.shape,
    )
    if k > (most := min(rows - 1, columns)):
        raise InputError(f"k={k} is more than the {most} factors that this table can have.")
    return k


def usual_count(record: Record) -> int:
    return 1 if record.sizes.get("rank") == 1 else max(main_factors(record), 1)


@remembered
@stage("Rotating the factors")
def pattern(record: Record, k: int, rotation: str | None) -> tuple[Array, Array]:
    """The loadings of the prepared columns, and the correlations of the factors.

    Where the pick has factors on axes of its own, each takes the number and the sign of the most like those.
    """
    found, codes = unrotated(record, k), record.summary.rows.codes
    loadings, between = rotated(found.loadings, rotation)
    if not has_own_axes(record) or rotation is None or codes.shape[1] < k:
        return loadings, between
    rows = _some_rows(record)
    scores = found.scores(rows) @ _onto(loadings, found.loadings)
    alike = np.nan_to_num(np.corrcoef(codes[rows, :k].T, scores.T)[:k, k:])
    order = linear_sum_assignment(np.abs(alike), maximize=True)[1]
    turn = np.eye(k)[:, order] * np.where(alike[np.arange(k), order] < 0, -1, 1)
    return loadings @ turn, turn.T @ between @ turn


def scores(record: Record, k: int, rotation: str | None, rows: Array) -> Array:
    """Of some prepared rows. The main factors are read from the pick's codes, as the Model reads them."""
    loadings, found = pattern(record, k, rotation)[0], unrotated(record, k)
    if not has_free_axes(record) or k != usual_count(record) or main_axes(record) is None:
        return found.scores(rows) @ _onto(loadings, found.loadings)
    usual = shown(record).rows.codes[rows, :k]
    if rotation == USUAL_ROTATION:
        return usual
    return usual @ _onto(loadings, pattern(record, k, USUAL_ROTATION)[0])


def has_free_axes(record: Record) -> bool:
    """Whether the data fix the pick's factors only as a set."""
    if not has_factors(record.structure) or "rank" not in record.sizes:
        return False
    return not any(RULES[side.kind].names_the_factors for side in (record.fitted.rows, record.fitted.columns))


def has_own_axes(record: Record) -> bool:
    """Whether the pick's structure says where each of its factors lies, as a chain or sparse codes do."""
    kind = record.fitted.rows.kind
    are_factors = has_factors(record.structure) and code_noun(kind) == FactorRule.noun and not code_part(kind)
    return are_factors and not has_free_axes(record)


@remembered
def main_axes(record: Record) -> Array | None:
    """The weights that turn the pick's codes into the main factors, and then into the weak ones."""
    if record.keeps_its_axes or not has_free_axes(record):
        return None
    summary, rows, k = record.summary, _some_rows(record), usual_count(record)
    found, codes = unrotated(record, k), summary.rows.codes[rows]
    wanted = found.scores(rows) @ _onto(pattern(record, k, USUAL_ROTATION)[0], found.loadings)
    weights = np.linalg.lstsq(codes - codes.mean(axis=0), wanted, rcond=1e-9)[0]
    held = np.linalg.eigvals(np.linalg.pinv(scatter(wanted)) @ scatter(codes @ weights)).real
    axes = completed_axes(weights, codes, summary.columns.codes)
    return axes if held.min() > LEAST_HELD and np.linalg.matrix_rank(axes) == len(axes) else None


@remembered
def shown(record: Record) -> Summary:
    """The final fit on those axes. Its signal is the same."""
    summary = record.summary
    if (axes := main_axes(record)) is None:
        return summary
    rows, columns = summary.rows.codes @ axes, summary.columns.codes @ np.linalg.inv(axes).T
    return replace(
        summary, rows=replace(summary.rows, codes=rows), columns=replace(summary.columns, codes=columns)
    )


@remembered
def unrotated(record: Record, k: int) -> Unrotated:
    prepared = record.prepared
    if degrees_of_freedom(len(prepared.columns), k) < 0 or isinstance(table := correlations(record), str):
        return _with_priors(record, k)
    fitted = table.fitted(k)
    spreads = np.sqrt(np.diag(fitted.covariance))[:, None]
    estimate = fitted._replace(loadings=fitted.loadings @ principal_axes(fitted.loadings / spreads))

    def scores(rows: Array) -> Array:
        blocks = row_blocks(rows, len(prepared.columns) + k**2)
        return np.vstack([table.scores(estimate, cells_of(prepared, rows[block])) for block in blocks])

    return Unrotated(estimate.loadings / spreads, scores, estimate)


def _with_priors(record: Record, k: int) -> Unrotated:
    """The engine's usual fit, which takes any table."""
    prepared, summary = record.prepared, record.summary
    rank, (rows, columns) = record.sizes.get("rank", 0) * has_factors(record.structure), prepared.values.shape
    # With weak factors beside them, the main ones differ a little from a fit of just that many.
    if not (
        (rank == k and record.structure == LOW_RANK) or (rank >= k and rows * columns > MOST_REFITTED_CELLS)
    ):
        summary = fit_whole(
            prepared.values, LOW_RANK, seed=record.options.seed, sizes={"rank": k}, **prepared.setting
        ).summary
    precision = Window(prepared, summary, _some_rows(record)).precisions().mean(axis=0)
    # A count's noise is its sampling as well as its dispersion.
    noise = np.where(prepared.types.has_log_link, 1 / np.maximum(precision, 1e-12), summary.noise_variance)
    codes = summary.rows.codes
    found, weights = (
        np.pad(own[:, :k], ((0, 0), (0, max(k - own.shape[1], 0))))
        for own in standardised(codes, summary.columns.codes, precision, noise)
    )
    return Unrotated(found, lambda rows: (codes[rows] - codes.mean(axis=0)) @ weights)


def _some_rows(record: Record) -> Array:
    rows, columns = record.prepared.values.shape
    return some_rows(rows, COUNTED_CELLS // columns)


def _onto(wanted: Array, given: Array) -> Array:
    """The weights that turn scores for the ``given`` loadings into scores for the ``wanted`` ones."""
    return np.linalg.lstsq(wanted, given, rcond=1e-9)[0].T
