"""Columns that are tied by a sum: the 0/1 dummies of one category, and shares of a total.

A category is modelled as a run of yes-or-no questions, rarest value first: is it ``a``? if not, is it ``b``?
A question that is never reached is a gap. Each is a probit column, so any structure applies.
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


@dataclass
class Choice(Saved, saved_as="choice"):
    columns: list[int]
    """Input columns, in the order of the questions."""
    complete: bool
    """Whether every value has a column. The last is then not modelled."""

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

    def to_questions(self, rows: Array) -> None:
        cells = rows[:, self.columns]
        chosen = cells == 1
        cells[np.isnan(cells) & chosen.any(axis=1, keepdims=True)] = 0
        cells[np.cumsum(chosen, axis=1) - chosen > 0] = np.nan
        rows[:, self.columns] = cells

    def chances(self, rows: Array) -> Array:
        """From the chance of a yes to each question to that of each value."""
        yes = rows[:, self.columns].clip(0, 1)
        if self.complete:
            yes[:, -1] = 1
        reached = np.cumprod(np.column_stack([np.ones(len(yes)), 1 - yes[:, :-1]]), axis=1)
        return yes * reached

    def settle(self, filled: Array, gaps: Array) -> None:
        """Turn the chances in the gaps into the likeliest value that the observed dummies allow."""
        cells, open_ = filled[:, self.columns], gaps[:, self.columns]
        chances = np.where(open_, cells, -1)
        taken = ((cells == 1) & ~open_).any(axis=1)
        if not self.complete:
            taken |= 1 - np.where(open_, cells, 0).sum(axis=1) > chances.max(axis=1)
        chosen = (np.arange(len(self.columns)) == chances.argmax(axis=1)[:, None]) & ~taken[:, None]
        filled[:, self.columns] = np.where(open_ & ~np.isnan(cells), chosen, cells)


def dummy_groups(values: Dense, free: Array) -> list[Array]:
    """Runs of neighbouring 0/1 columns of which no row has two. The ``free`` ones lie from 0 to 1."""
    if values.shape[1] > MOST_COLUMNS:
        return []
    sample = sample_rows(values)
    binary = free & ~((sample % 1 > 0).any(axis=0))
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


def share_out(filled: Array, gaps: Array, total: float) -> None:
    """Rescale each row's fills, in place, so that it keeps the total."""
    guessed = np.where(gaps, np.nan_to_num(filled), 0).sum(axis=1, keepdims=True)
    left = np.maximum(total - np.where(gaps, 0, filled).sum(axis=1, keepdims=True), 0)
    filled[gaps] = (np.where(gaps, filled, 0) / np.maximum(guessed, 1e-300) * left)[gaps]
