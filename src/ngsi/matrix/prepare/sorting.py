"""Measures the order of the rows and columns, so that the Judge can tell time from an accident of storage.

A table that is sorted by a column, or stored group by group, explains its own order. What counts is whether
any order is left once that is known.
"""

from __future__ import annotations

import calendar
import re
import warnings
from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.lazy import DENSE, Dense
from ngsi.matrix.observe.sample import runs_of
from ngsi.matrix.outcome import Diagnostics, diagnostics
from ngsi.matrix.prepare.neighbours import Neighbours, block_means
from ngsi.matrix.prepare.prepared import Prepared

MOST_COLUMNS, MOST_RESTARTS = 60, 25
FEWEST_ROWS, MOST_ROWS = 12, 50_000
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_QUESTIONS = re.compile(r"(?i)\W*(q|qu|question|item|it|test|rater|task|scale|gene|sample)[\W_]*")
_CALENDAR = [
    [name.lower()[:3] for name in names if name] for names in (calendar.month_abbr, calendar.day_abbr)
]


def names_are_ordered(labels: pd.Index, answers: bool) -> bool:
    """Years, wavelengths, pixels and bare positions are. Numbered ``answers``, such as Q1 and Q2, are not."""
    names = [str(label).strip() for label in labels]
    stems = {_NUMBER.sub("", name).replace("-", "") for name in names}
    if len(stems) == 1:
        numbers = [tuple(map(float, _NUMBER.findall(name))) for name in names]
        stem = stems.pop()
        if stem and (answers or _QUESTIONS.fullmatch(stem)):
            return False
        if numbers in (sorted(numbers), sorted(numbers, reverse=True)) or not stem:
            return True
    if any({name.lower()[:3] for name in names} <= set(cycle) for cycle in _CALENDAR):
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(pd.Index(names[:200]), format="mixed", utc=True)
    except (ValueError, OverflowError):
        return False
    return not dates.hasnans and bool(dates.is_monotonic_increasing or dates.is_monotonic_decreasing)


def measure_order(
    prepared: Prepared, names: pd.Index, labels: pd.Index, aside: pd.DataFrame, placed: bool
) -> tuple[Diagnostics, str]:
    """What the Judge is told of both axes' order, and words for the sorting that best explains the rows'.

    Rows that are ``placed`` have given positions, which no sorting explains. The words are empty if
    neighbouring rows are not alike.
    """
    answers = bool(prepared.types.where(lambda kind: kind.is_item).all())
    found: Diagnostics = {"columns_in_order": names_are_ordered(names[prepared.columns], answers)}
    if placed or not isinstance(prepared.values, DENSE) or len(prepared.rows) < FEWEST_ROWS:
        return found, ""
    rows, some, scores, seen = _sampled(prepared)
    cells, neighbours = prepared.values[np.ix_(rows, some)], Neighbours(scores, seen)
    repeats = _repeats(cells)
    order = neighbours.diagnostics() | {
        "rows": len(rows),
        "columns": len(some),
        "columns_in_order": found["columns_in_order"],
        "discrete_share": prepared.types.is_discrete.mean(),
        "period": prepared.periods.lengths[0] if len(prepared.periods.lengths) else 0,
        "lexicographic": _is_lexicographic(cells),
        "named_rows": _are_names(labels[prepared.rows[rows]]),
        "repeats": repeats.max(),
        "mean_repeats": repeats.mean(),
    }
    keys = list(_sort_keys(prepared.values))
    order["sorted_columns"] = len(keys)
    left = {"stored with like beside like": neighbours.correlation / 2}

    def explain(kind: str, how: str, residuals: Array, kept: Array | slice = slice(None)) -> None:
        left[how] = own = neighbours.correlation_of(residuals, kept)
        order[f"left_by_{kind}"] = least = min(own, order.get(f"left_by_{kind}", own))
        order[f"share_left_by_{kind}"] = least / max(neighbours.correlation, 0.01)

    for column, runs in keys[:3] if len(some) > 1 else ():
        own = np.unique(runs[rows], return_inverse=True)[1]
        rest = _given_value(_within(scores[:, some != column], own), prepared.values[rows, column], own)
        how = f"sorted by {str(names[prepared.columns[column]])!r}" + " within blocks" * bool(runs[-1])
        explain("column", how, rest, some != column)
    for name, column in aside.items():
        groups = pd.factorize(column.iloc[prepared.rows[rows]], use_na_sentinel=False)[0]
        in_blocks = 0 < groups[-1] < len(groups) / 3 and (np.diff(groups) >= 0).all()
        if in_blocks and not pd.api.types.is_datetime64_any_dtype(column):
            explain("label", f"stored in blocks of {str(name)!r}", _within(scores, groups))
    explain("trend", "sorted by something that the columns follow", _given_value(scores, rows, rows * 0))
    explain("blocks", f"stored in {neighbours.blocks[-1] + 1} blocks", _within(scores, neighbours.blocks))
    how = "sorted by one column after another" if order["lexicographic"] else _best(left)
    found["order"] = diagnostics(**order)
    return found, how * neighbours.are_alike


def _best(left: dict[str, float]) -> str:
    """A sorting that the table names, if it halves the order; else the one that leaves least."""
    vague, *others = left
    named = [how for how in others if "'" in how and left[how] < left[vague]]
    return min(named or left, key=left.__getitem__)


def _sampled(prepared: Prepared) -> tuple[Array, Array, Array, Array]:
    """Some rows, some columns, their cells as standard scores, and which of those were observed."""
    some = evenly(len(prepared.columns), MOST_COLUMNS)
    rows = runs_of(len(prepared.rows), MOST_ROWS, np.random.default_rng(0))
    values = cast(Dense, prepared.values)[np.ix_(rows, some)]
    if prepared.observation is not None:
        values = prepared.observation.take(rows, some).pseudo_observations(values)
    return rows, some, _standardised(values), ~np.isnan(values)


def _are_names(labels: pd.Index) -> bool:
    """Whether each row has a word of its own. A number in a label may count time."""
    texts = [] if labels.dtype.kind in "iu" else [str(label) for label in labels]
    return len(set(texts)) == len(texts) > 12 and sum(map(bool, map(_NUMBER.search, texts))) < len(texts) / 2


def _is_lexicographic(values: Array) -> bool:
    """Whether each column in turn never turns back among the rows that tie in those before it."""
    steps, keys = np.sign(np.nan_to_num(np.diff(values, axis=0))), 0
    while len(steps) >= FEWEST_ROWS and steps.size:
        steady = np.abs(steps.sum(axis=0)) == np.abs(steps).sum(axis=0)
        if not steady.any():
            return False
        keys += steps[:, steady].any()
        steps = steps[~steps[:, steady].any(axis=1)][:, ~steady]
    return bool(keys >= 3 and steps.shape[1] <= 1)


def _standardised(values: Array) -> Array:
    """Gaps take their neighbours' values, since the column's mean would stand out from a trend."""
    filled = (
        pd.DataFrame(values).interpolate(limit_direction="both").to_numpy()
        if np.isnan(values).any()
        else values
    )
    scores = np.nan_to_num(filled - filled.mean(axis=0))
    return (scores / (scores.std(axis=0) + 1e-12)).clip(-4, 4)


def _sort_keys(values: Dense) -> Iterator[tuple[int, Array]]:
    """Columns that never turn back, but for a few fresh starts, and the run that each row is in."""
    probes = np.diff(values[:200], axis=0)
    turns = np.minimum((probes > 0).sum(axis=0), (probes < 0).sum(axis=0))
    for column in np.flatnonzero(turns <= len(probes) / 30)[:20]:
        steps = np.diff(pd.Series(values[:, column]).ffill().bfill())
        steps = steps if (steps > 0).sum() > (steps < 0).sum() else -steps
        rises, falls = steps[steps > 0], (steps < 0).sum()
        # A counter with even steps is a clock, and a rare value may come last by chance.
        is_clock = len(rises) > len(steps) / 2 and np.ptp(rises) < 0.01 * rises.max()
        if steps[3:-3].any() and not is_clock and falls <= min(len(rises) / 15, MOST_RESTARTS):
            yield int(column), np.cumsum(np.append(0, steps < 0))


def _repeats(cells: Array) -> Array:
    """For each column, how much more often a cell equals the one above it than the one half a table away."""
    return np.mean(cells[1:] == cells[:-1], axis=0) - np.mean(
        cells == np.roll(cells, len(cells) // 2, 0), axis=0
    )


def _given_value(scores: Array, key: Array, runs: Array) -> Array:
    key = np.nan_to_num(key - np.nanmean(key))
    ranks = pd.Series(key).rank().to_numpy()
    basis = _within(np.column_stack([np.vander(x / (np.abs(x).max() or 1), 4) for x in (key, ranks)]), runs)
    return scores - basis @ np.linalg.lstsq(basis, scores, rcond=1e-6)[0]


def _within(scores: Array, groups: Array) -> Array:
    return scores - block_means(scores, groups)[groups]
