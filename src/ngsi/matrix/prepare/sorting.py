"""Measures how far the order of the rows or columns is an accident, which a chain would otherwise explain.

A table that is sorted by a column, or stored group by group, explains its own order. What counts is whether
any order is left once that is known.
"""

from __future__ import annotations

import calendar
import re
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import cast

import numpy as np
import pandas as pd

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly
from ngsi.matrix.algebra.lazy import DENSE, Dense
from ngsi.matrix.observe.sample import runs_of
from ngsi.matrix.outcome import Diagnostics, diagnostic
from ngsi.matrix.prepare.prepared import Prepared

MOST_COLUMNS, MOST_DIRECTIONS, MOST_BLOCKS = 60, 10, 25
FEWEST_ROWS, MOST_ROWS = 12, 50_000
SHORTEST_BLOCKS = 18
"""Runs that are shorter on average can trace any curve."""
_ALL = slice(None)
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
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dates = pd.to_datetime(pd.Index(names[:200]), errors="coerce", format="mixed", utc=True)
    return not dates.hasnans and bool(dates.is_monotonic_increasing or dates.is_monotonic_decreasing)


def measure_order(
    prepared: Prepared, names: pd.Index, labels: pd.Index, aside: pd.DataFrame, placed: bool, dated: bool
) -> tuple[Diagnostics, dict[str, str]]:
    """What the Judge is told of both axes' order, and the words for each diagnostic that is of a sorting.

    Rows that are ``placed`` have given positions, which no sorting explains. ``dated`` ones are a series.
    """
    answers = bool(prepared.types.where(lambda kind: kind.is_item).all())
    found: Diagnostics = {
        "tests_order": True,
        "columns_in_order": names_are_ordered(names[prepared.columns], answers),
        "dated": dated,
        "leading_order": 0.0,
    }
    if (placed and dated) or not isinstance(prepared.values, DENSE):
        return found, {}
    rows, some, scores, seen = _sampled(prepared)
    leading = scores @ np.linalg.eigh(scores.T @ scores)[1][:, -1]
    found["leading_order"] = diagnostic(leading[1:] @ leading[:-1] / (leading[1:] @ leading[1:] + 1e-300))
    if placed or len(prepared.rows) < FEWEST_ROWS:
        return found, {}
    order, tolerance = _order(scores, seen), 2 / np.sqrt(len(scores) * min(len(some), 3))
    found |= {
        "row_order": diagnostic(order),
        "row_order_tolerance": diagnostic(tolerance),
        "lexicographic": _is_lexicographic(prepared.values[np.ix_(rows, some)]),
        "named_rows": _are_names(labels[prepared.rows[rows]]),
    }
    words = {
        "lexicographic": "sorted by one column after another",
        "named_rows": "labelled by names, and stored with like beside like",
    }

    def note(name: str, how: str, residuals: Array, kept: Array | slice = _ALL) -> None:
        found[name], words[name] = diagnostic(_order(residuals, seen[:, kept])), how

    keys = list(_sort_keys(prepared.values))
    # Several columns that only ever rise are trends.
    for column, runs in keys if len(keys) < 3 else ():
        own = np.unique(runs[rows], return_inverse=True)[1]
        left = _given_value(_within(scores[:, some != column], own), prepared.values[rows, column], own)
        how = f"sorted by {str(names[prepared.columns[column]])!r}" + " within blocks" * bool(runs[-1])
        note(f"order_left_by_column_{column}", how, left, some != column)
    for at, (name, column) in enumerate(aside.items()):
        groups = pd.factorize(column.iloc[prepared.rows[rows]], use_na_sentinel=False)[0]
        in_blocks = 0 < groups[-1] < len(groups) / 3 and (np.diff(groups) >= 0).all()
        if in_blocks and not pd.api.types.is_datetime64_any_dtype(column):
            note(f"order_left_by_label_{at}", f"stored in blocks of {str(name)!r}", _within(scores, groups))
    if order > tolerance and (groups := _blocks(scores)) is not None:
        how = f"stored in {groups[-1] + 1} blocks, each of which comes once"
        note("order_left_by_blocks", how, _within(scores, groups))
    return found, words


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
    texts = [str(label) for label in labels]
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
        if steps[3:-3].any() and not is_clock and falls <= min(len(rises) / 15, MOST_BLOCKS):
            yield int(column), np.cumsum(np.append(0, steps < 0))


def _given_value(scores: Array, key: Array, runs: Array) -> Array:
    key = np.nan_to_num(key - np.nanmean(key))
    ranks = pd.Series(key).rank().to_numpy()
    basis = _within(np.column_stack([np.vander(x / (np.abs(x).max() or 1), 4) for x in (key, ranks)]), runs)
    return scores - basis @ np.linalg.lstsq(basis, scores, rcond=1e-6)[0]


def _within(scores: Array, groups: Array) -> Array:
    return scores - _means(scores, groups)[groups]


def _means(scores: Array, groups: Array) -> Array:
    return np.add.reduceat(scores, np.flatnonzero(np.diff(groups, prepend=-1))) / np.bincount(groups)[:, None]


def _order(scores: Array, seen: Array) -> float:
    """The columns' typical correlation between neighbouring rows. A second sort key or two must not count."""
    earlier, later = (own * (seen[1:] & seen[:-1]) for own in (scores[:-1], scores[1:]))
    each = 2 * (earlier * later).sum(axis=0) / ((earlier**2 + later**2).sum(axis=0) + 1e-9)
    return float(np.sort(each)[: len(each) - (len(each) + 2) // 5].mean())


def _blocks(scores: Array) -> Array | None:
    """Runs of rows, by binary segmentation, if each begins with a jump and none is like an earlier one."""
    count, steps = len(scores), np.diff(scores, axis=0)
    variances, axes = np.linalg.eigh(steps.T @ steps / (2 * count))
    white = (scores - scores.mean(axis=0)) @ (axes / np.sqrt(variances + 0.1 * variances.mean() + 1e-12))
    points = white @ np.linalg.eigh(white.T @ white)[1][:, -MOST_DIRECTIONS:]
    totals = np.vstack([np.zeros(points.shape[1]), np.cumsum(points, axis=0)])

    def best_cut(start: int, end: int) -> tuple[float, int]:
        if end - start < 6:
            return 0.0, start
        before = np.arange(3, end - start - 2)
        excess = (
            totals[start + before]
            - totals[start]
            - np.outer(before / (end - start), totals[end] - totals[start])
        )
        gains = dot_rows(excess, excess) * (end - start) / (before * (end - start - before))
        # A cut must be significant, and part runs whose means lie well apart.
        gains *= gains > policy.BLOCKS_APART**2 * before * (end - start - before) / (end - start)
        return float(gains.max()), start + int(before[gains.argmax()])

    ends = [0, count]
    while (best := max(best_cut(*run) for run in pairwise(ends)))[0] > 2 * (
        white.shape[1] + 3 * np.log(count)
    ):
        if len(ends) > MOST_BLOCKS:
            return None
        ends = sorted([*ends, best[1]])
    if len(ends) == 2 or count / (len(ends) - 1) < SHORTEST_BLOCKS:
        return None
    groups, cuts = np.repeat(np.arange(len(ends) - 1), np.diff(ends)), np.array(ends[1:-1])
    means = _means(points, groups)
    changes, jumps = np.diff(means, axis=0), (totals[cuts + 3] - 2 * totals[cuts] + totals[cuts - 3]) / 3
    abrupt = (changes * jumps).sum() > policy.ABRUPT * (changes * changes).sum()
    first, second = np.triu_indices(len(means), 2)
    sampling = points.shape[1] * (1 / np.diff(ends)[first] + 1 / np.diff(ends)[second])
    recurs = (((means[first] - means[second]) ** 2).sum(axis=1) - sampling < policy.BLOCKS_APART**2 / 2).any()
    # Regimes that come and go within the runs leave order behind, in the very directions that part the runs.
    whole, left = (np.vdot(x[1:], x[:-1]) for x in (points @ means.T, (points - means[groups]) @ means.T))
    return groups if abrupt and not recurs and left < policy.ORDER_IN_BLOCKS * whole else None
