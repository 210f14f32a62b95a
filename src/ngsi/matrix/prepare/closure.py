"""Columns that are tied by a sum: the 0/1 dummies of one category, and shares of a total.

A category is modelled as a run of yes-or-no questions, rarest value first: is it ``a``? if not, is it ``b``?
A question that is never reached is a gap. Each is a probit column, so any structure applies.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.prepare.screening import sample_rows

MOST_COLUMNS = 3000
MISSING_OVERLAPS = 12
"""Dummies that leave one value out must lack at least this many overlaps that chance would have given."""


@dataclass
class Choice:
    columns: list[int]
    """Input columns, in the order of the questions."""
    complete: bool
    """Whether every value has a column. The last is then not modelled."""

    @classmethod
    def of(cls, values: Array, columns: Array) -> Choice:
        cells = values[:, columns]
        complete = bool((cells.sum(axis=1) != 0).all())
        return cls(columns[np.argsort(np.nansum(cells, axis=0), kind="stable")].tolist(), complete)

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


def dummy_groups(values: Array, free: Array) -> list[Array]:
    """Runs of neighbouring 0/1 columns of which no row has two."""
    if values.shape[1] > MOST_COLUMNS:
        return []
    binary = free & ~((sample_rows(values) % 1 > 0).any(axis=0))
    binary[binary] = [
        np.isin(np.nan_to_num(values[:, column]), (0, 1)).all() for column in np.flatnonzero(binary)
    ]
    groups, start = [], 0
    while start < len(binary):
        end, taken = start, np.zeros(len(values))
        while end < len(binary) and binary[end] and not (taken * values[:, end] > 0).any():
            taken, end = taken + np.nan_to_num(values[:, end]), end + 1
        cells = values[:, start:end]
        totals = np.nansum(cells, axis=0)
        whole_rows = cells[~np.isnan(cells).any(axis=1)]
        complete = len(whole_rows) >= 12 and (whole_rows.sum(axis=1) == 1).all()
        overlaps = (totals.sum() ** 2 - totals @ totals) / 2 / len(values)
        if end - start > 1 and (complete or overlaps > MISSING_OVERLAPS):
            groups.append(np.arange(start, end))
            start = end
        else:
            start += 1
    return groups


def constant_total(values: Array) -> float | None:
    """What every complete row sums to, but for rounding, if the columns are shares of it."""
    sample = sample_rows(values)
    sample = sample[~np.isnan(sample).any(axis=1)]
    if len(sample) < 8 or sample.shape[1] < 3 or sample.min() < 0 or sample.max() > 1e100:
        return None
    totals = sample.sum(axis=1)
    total, wander = float(np.median(totals)), float(np.quantile(np.abs(totals - np.median(totals)), 0.95))
    if wander > 0.025 * total or wander > 0.2 * np.sqrt(sample.var(axis=0).sum()):
        return None
    typed = float(f"{total:.2g}")
    return typed if abs(typed - total) <= max(wander, 1e-9 * total) else total


def share_out(filled: Array, gaps: Array, total: float) -> None:
    """Rescale each row's fills, in place, so that it keeps the total."""
    guessed = np.where(gaps, np.nan_to_num(filled), 0).sum(axis=1, keepdims=True)
    left = np.maximum(total - np.where(gaps, 0, filled).sum(axis=1, keepdims=True), 0)
    filled[gaps] = (filled * left / np.maximum(guessed, 1e-300))[gaps]
