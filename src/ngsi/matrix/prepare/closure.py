"""Columns that are tied by a sum: the 0/1 dummies of one category, and shares of a total.

A category is modelled by stick-breaking indicators, rarest value first: is it ``a``? if not, is it ``b``?
An indicator that is never reached is a gap. Each is a probit column, so any structure applies.
Where one category lies within another, as stores do in regions, each region has its own run for its stores.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.io.files.scratch import allocate
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import Dense, row_blocks
from ngsi.matrix.prepare.screening import sample_rows
from ngsi.saved import Saved

MOST_COLUMNS = 3000
MISSING_OVERLAPS = 12
"""Dummies that leave one value out must lack at least this many overlaps that chance would have given."""
STRAYS = 0.01
"""The share of rows that may break a nesting, as slips of typing do."""
BISECTIONS = 45
NESTING_EVIDENCE = 15.0
"""In nats, against a table in which the two categories are independent."""


@dataclass
class Choice(Saved, saved_as="choice"):
    columns: list[int]
    """Input columns, in the order of the indicators."""
    complete: bool
    """Whether every value has a column. The last is then not modelled."""
    within: list[int] | None = None
    """A 0/1 column, and its value in the only rows that can have one of these. Its own choice comes first."""

    @classmethod
    def of(cls, values: Dense, columns: Array) -> Choice:
        complete, totals = True, np.zeros(len(columns))
        for block in row_blocks(values, len(columns)):
            cells = values[block, columns]
            complete, totals = complete and bool(cells.sum(axis=1).all()), totals + np.nansum(cells, axis=0)
        return cls(columns[np.argsort(totals, kind="stable")].tolist(), complete)

    @property
    def asked(self) -> list[int]:
        return self.columns[:-1] if self.complete else self.columns

    def to_indicators(self, rows: Array) -> None:
        cells = rows[:, self.columns]
        chosen = cells == 1
        cells[np.isnan(cells) & chosen.any(axis=1, keepdims=True)] = 0
        if self.within is not None:
            column, value = self.within
            rows[chosen.any(axis=1) & np.isnan(rows[:, column]), column] = value
            cells[(cells == 0).all(axis=1)] = np.nan
        cells[np.cumsum(chosen, axis=1) - chosen > 0] = np.nan
        rows[:, self.columns] = cells

    def chances(self, rows: Array) -> Array:
        """From the chance of each indicator to that of each value."""
        yes = rows[:, self.columns].clip(0, 1)
        if self.complete:
            yes[:, -1] = 1
        reached = np.cumprod(np.column_stack([np.ones(len(yes)), 1 - yes[:, :-1]]), axis=1)
        return yes * reached * self._chance_within(rows)[:, None]

    def _chance_within(self, rows: Array) -> Array:
        if self.within is None:
            return np.ones(len(rows))
        column, value = self.within
        return np.asarray(1 - np.abs(rows[:, column] - value).clip(max=1))

    def settle(self, filled: Array, gaps: Array) -> None:
        """Turn the chances in the gaps into the likeliest value that the observed dummies allow."""
        cells, open_ = filled[:, self.columns], gaps[:, self.columns]
        chances = np.where(open_, cells, -1)
        taken = ((cells == 1) & ~open_).any(axis=1) | (self._chance_within(filled) < 0.5)
        if not self.complete:
            taken |= 1 - np.where(open_, cells, 0).sum(axis=1) > chances.max(axis=1)
        chosen = (np.arange(len(self.columns)) == chances.argmax(axis=1)[:, None]) & ~taken[:, None]
        filled[:, self.columns] = np.where(open_ & ~np.isnan(cells), chosen, cells)


def nested(values: Dense, choices: list[Choice], flags: Array) -> list[Choice]:
    """Each choice split by the finest other one, or 0/1 column of the ``flags``, that it determines."""
    whole = sorted((choice for choice in choices if choice.complete), key=lambda choice: len(choice.columns))
    if not whole or len(whole) + len(flags) < 2:
        return choices
    sample = sample_rows(values)
    outer = [[[int(at), 0], [int(at), 1]] for at in flags if not (sample[:, at] % 1 > 0).any()]
    found = [choice for choice in choices if not choice.complete]
    for choice in whole:
        own, parts = np.array(choice.columns), [choice]
        for tests in outer:
            columns, wanted = np.transpose(tests)
            counts = (sample[:, own] == 1).T @ (sample[:, columns] == wanted).astype(float)
            if _is_nesting(counts):
                homes = counts.argmax(axis=1)
                parts = [Choice(own[homes == at].tolist(), True, test) for at, test in enumerate(tests)]
        found += parts
        outer.append([[at, 1] for at in choice.columns])
    return found if any(choice.within for choice in found) else choices


def _is_nesting(counts: Array) -> bool:
    """From the rows that have each inner value (a line) together with each outer one."""
    homes, at_home = counts.argmax(axis=1), counts.max(axis=1)
    if not at_home.all() or len(set(homes)) < counts.shape[1] or at_home.sum() < (1 - STRAYS) * counts.sum():
        return False
    surprises = -np.log(counts.sum(axis=0) / counts.sum())
    # The first row of each inner value only says where its home is. A stray takes back what its like gave.
    strays = counts.sum() - at_home.sum()
    return bool((at_home - 1) @ surprises[homes] - strays * np.log(counts.sum()) > NESTING_EVIDENCE)


def dummy_groups(values: Dense, free: Array) -> list[Array]:
    """Runs of neighbouring 0/1 columns of which no row has two. The ``free`` ones lie from 0 to 1."""
    if values.shape[1] > MOST_COLUMNS or free.sum() < 2:
        return []
    sample = sample_rows(values)
    binary = free & ~((sample > 0) & (sample < 1)).any(axis=0)
    may_pair = binary[1:] & binary[:-1] & ~((sample[:, 1:] == 1) & (sample[:, :-1] == 1)).any(axis=0)
    binary &= np.append(may_pair, False) | np.append(False, may_pair)
    # One pass leaves a byte for each cell, with -1 for a gap, in a form that can be read column by column.
    columns, places = np.flatnonzero(binary), np.cumsum(binary) - 1
    marks = allocate((len(values), len(columns)), np.int8, "F")
    for block in row_blocks(marks) if len(columns) else ():
        cells = values[block, columns]
        binary[columns] &= ~((cells > 0) & (cells < 1)).any(axis=0)
        marks[block] = np.where(np.isnan(cells), -1, cells)
    groups, start = [], 0
    while start < len(binary):
        if not binary[start]:
            start += 1
            continue
        end, taken, whole = start, np.zeros(len(values), bool), np.ones(len(values), bool)
        while end < len(binary) and binary[end] and not (taken & (marks[:, places[end]] > 0)).any():
            taken, whole = taken | (marks[:, places[end]] > 0), whole & (marks[:, places[end]] >= 0)
            end += 1
        totals = np.array([np.count_nonzero(marks[:, at] > 0) for at in places[start:end]], float)
        complete = whole.sum() >= 12 and taken[whole].all()
        overlaps = (totals.sum() ** 2 - totals @ totals) / 2 / len(values)
        if end - start > 1 and (complete or overlaps > MISSING_OVERLAPS):
            groups.append(np.arange(start, end))
            start = end
        else:
            start += 1
    return groups


def constant_total(values: Dense) -> tuple[float | None, float]:
    """What the complete rows sum to, if the columns are shares of it, and their rounding error."""
    sample = sample_rows(values)
    sample = sample[~np.isnan(sample).any(axis=1)]
    if len(sample) < 8 or sample.shape[1] < 3 or sample.min() < 0 or sample.max() > 1e300:
        return None, 0.0
    totals = sample.sum(axis=1)
    total, wander = float(np.median(totals)), float(np.quantile(np.abs(totals - np.median(totals)), 0.95))
    if (
        total == 0
        or wander > 0.025 * total
        or wander > 0.2 * total * np.sqrt((sample / total).var(axis=0).sum())
    ):
        return None, 0.0
    typed = float(f"{total:.2g}")
    total = typed if abs(typed - total) <= max(wander, 1e-9 * total) else total
    return total, float(total * np.sqrt(np.mean((totals / total - 1) ** 2)))


def given_sum(mean: Array, variance: Array, left: Array, error: float) -> tuple[Array, Array]:
    """The moments of amounts once each row's sum is seen, with this error, to be ``left``.

    Each is taken as a Gamma variable, so that it stays positive. Conditioning then tilts its density by
    ``exp(slope * x)``, with the one slope for the row that gives the sum.
    """
    mean = np.maximum(mean, 0)
    scales = np.where(mean > 0, variance / np.maximum(mean, 1e-300), 0)
    top = scales.max(axis=1, keepdims=True).clip(1e-300)
    low, high = np.full(top.shape, -30.0), np.full(top.shape, 30.0)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        growth = 1 / (1 + np.expm1(middle) * (scales / top))
        missed = (mean * growth).sum(axis=1, keepdims=True) - np.expm1(middle) * (error**2 / top)
        low, high = np.where(missed > left[:, None], [middle, high], [low, middle])
    # A sum that is far from the expected one is no reason to be surer of its parts.
    variance = variance * np.maximum(growth, 1) ** 2
    whole = variance.sum(axis=1, keepdims=True)
    return mean * growth, variance * (whole - variance + error**2) / (whole + error**2).clip(1e-300)


def share_out(filled: Array, gaps: Array, total: float, slack: float = 0.0) -> None:
    """Rescale each row's fills, in place, so that it misses the total by at most ``slack``."""
    own = np.where(gaps, np.nan_to_num(filled), 0)
    guessed = own.sum(axis=1, keepdims=True)
    left = total - np.nansum(np.where(gaps, 0, filled), axis=1, keepdims=True)
    left = np.clip(guessed, left - slack, left + slack).clip(0)
    filled[gaps] = (np.where(gaps, filled, 0) / np.maximum(guessed, 1e-300) * left)[gaps]


def round_shares(filled: Array, gaps: Array, decimals: Array) -> None:
    """Round the fills to each column's decimals, in place, and keep their sum: by largest remainders."""
    gaps = gaps & ~np.isnan(decimals) & ~np.isnan(filled)
    if not gaps.any():
        return
    units = 10.0 ** np.nan_to_num(decimals)
    cells = np.where(gaps, filled, 0) * units
    whole, finest = np.floor(cells), units[gaps.any(axis=0)].max()
    whole = np.where(units < finest, np.rint(cells), whole)
    short = np.rint((cells - whole) @ (finest / units))
    ranks = np.where(gaps & (units == finest), whole - cells, np.inf).argsort(axis=1).argsort(axis=1)
    filled[gaps] = ((whole + ((ranks < short[:, None]) & (units == finest))) / units)[gaps]
