"""Formulas that the columns of every row obey, and the gaps that follow from them.

A sum is ``weights @ x = constant``, and a product or a ratio is the same in logarithms. A column
that is the logarithm of another is the same with only that other in logarithms.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.saved import Saved

NEWTON_STEPS = 8
CANCELLED = 1e-14
"""A smaller share of its terms is all that arithmetic leaves of a sum that is 0."""


@dataclass(frozen=True)
class Formula(Saved, saved_as="formula"):
    columns: Array
    """Its sources, and last the result that is worked out from them."""
    weights: Array
    constant: float
    logged: bool
    errors: Array
    """By how much rounding makes each column miss the value that the others give it. Infinite where
    they do not give it, as a square does not give a sign."""
    decimals: Array
    """Those to which that value is rounded, where that gives the column's own. Otherwise NaN."""
    one_way: bool = False
    """Whether the result says nothing of a gap, as with a spreadsheet's total, which skips the gaps."""
    is_logarithm: bool = False
    """Whether the result is a logarithm already, and so enters a ``logged`` formula as it is."""
    rough: tuple[int, ...] = ()
    """The sources of a sum that it gives so roughly that its answer must be weighed against a guess."""

    @classmethod
    def exact(cls, columns: Array, weights: Array, constant: float, logged: bool = False) -> Formula:
        return cls(columns, weights, constant, logged, np.zeros(len(columns)), np.full(len(columns), np.nan))

    @property
    def logs(self) -> Array:
        """Which of its columns enter by their logarithms."""
        return np.append(np.full(len(self.columns) - 1, self.logged), self.logged and not self.is_logarithm)

    @property
    def tolerance(self) -> float:
        """By how much a sum may be missed. 0 where that is too little to tell in any column."""
        rough = np.isin(self.columns, self.rough)
        return float(np.abs(self.errors[rough] * self.weights[rough]).max(initial=0))

    def terms(self, cells: Array) -> Array:
        if self.logged:
            cells = np.where(self.logs, np.log(cells if self.is_logarithm else np.abs(cells)), cells)
        return np.asarray(cells * self.weights)

    def slopes(self, cells: Array) -> Array:
        """Of the sum of the terms."""
        return np.asarray(self.weights / np.where(self.logs, cells, 1))

    def solved(self, cells: Array, at: Array | int) -> Array:
        """What the other cells of each row give its cell ``at``. NaN if they leave it open, as 0 / 0 does."""
        own = np.arange(len(self.columns)) == np.reshape(at, (-1, 1))
        terms = np.where(own, 0, self.terms(cells))
        left = self.constant - terms.sum(axis=1)
        found = np.where(np.abs(left) < CANCELLED * np.abs(terms).sum(axis=1), 0, left) / self.weights[at] + 0
        if self.is_logarithm:
            found = np.where(self.logs[at], np.exp(found), found)
        elif self.logged:
            signs = np.where(~own & (cells < 0) & (self.weights % 2 == 1), -1, 1).prod(axis=1)
            found = np.exp(found) * np.where(self.weights[at] % 2 == 1, signs, 1)
        return np.where(np.isfinite(found), rounded(found, self.decimals[at]), np.nan)

    def settle(self, values: Array, spreads: Array, open_: Array) -> bool:
        """Fill and close each cell that is its row's only open one, in place. Whether there was any."""
        unknown = open_[:, self.columns]
        rows = np.flatnonzero((unknown.sum(axis=1) == 1) & (unknown[:, -1] | (not self.one_way)))
        own, at = np.ix_(rows, self.columns), unknown[rows].argmax(axis=1)
        cells, lone = values[own], unknown[rows]
        cells[lone] = found = self.solved(cells, at)
        slopes = np.abs(self.slopes(cells))
        passed = np.hypot.reduce(np.nan_to_num(np.where(lone, 0, slopes * spreads[own])), axis=1)
        errors, passed = self.errors[at], passed / slopes[lone]
        if self.rough:
            # Such a cell stays open until it has a guess. Then each counts by its precision.
            rough, guesses = np.isin(self.columns[at], self.rough), values[own][lone]
            trust = np.where(rough, 1 / (1 + (errors / spreads[own][lone]) ** 2), 1)
            found = np.where(rough, guesses + trust * (found - guesses), found)
            errors, passed = np.sqrt(trust) * errors, trust * passed
        spread = np.where(self.logs[at] & (found == 0), 0, np.hypot(errors, passed))
        done = ~np.isnan(found) & ~np.isinf(spread)
        own = rows[done], self.columns[at[done]]
        values[own], spreads[own], open_[own] = found[done], np.fmin(spreads[own], spread[done]), False
        return bool(done.any())


def rounded(values: Array, decimals: Array) -> Array:
    """NaN decimals leave a value as it is."""
    units = 10.0**decimals
    return np.where(np.isnan(units), values, np.rint(values * units) / units)


def settle(formulas: Sequence[Formula], values: Array, spreads: Array, open_: Array) -> None:
    """One formula's answer may leave another with a lone gap."""
    with np.errstate(all="ignore"):
        while sum(formula.settle(values, spreads, open_) for formula in formulas):
            pass


def agree(
    formulas: Sequence[Formula], values: Array, spreads: Array, open_: Array, ends: Array, decimals: Array
) -> None:
    """Make the guesses in the open cells obey the formulas, in place, within their columns' ``ends``.

    Sources are fixed one at a time, at their ``decimals``, so that the last cell of a formula makes it exact.
    """
    results = [int(formula.columns[-1]) for formula in formulas]
    sources = dict.fromkeys(int(at) for formula in formulas for at in formula.columns if at not in results)
    open_, binding = open_.copy(), [formula for formula in formulas if not formula.one_way]
    rough = [(open_[:, at].copy(), at) for formula in formulas for at in formula.rough]
    for formula in formulas:
        if formula.is_logarithm:
            _make_positive(formula, values, open_)
    # Only a known result constrains its sources, or one that they would take past an end.
    trial, is_result = values.copy(), np.isin(np.arange(values.shape[1]), results)
    settle(binding, trial, spreads.copy(), open_ & is_result)
    past = open_ & is_result & ((trial < ends[0]) | (trial > ends[1]))
    values[past], open_[past] = trial.clip(*ends)[past], False
    bound = np.zeros(len(values), bool)
    for formula in binding:
        bound |= ~open_[:, formula.columns[-1]] & open_[:, formula.columns].any(axis=1)
    open_[np.ix_(~bound, np.fromiter(sources, int))] = False
    settle(formulas, values, spreads, open_)
    for column in (*sources, *results):
        if not len(rows := np.flatnonzero(open_[:, column])):
            continue
        for block in row_blocks(rows, values.shape[1] * len(binding)) if binding else ():
            some = rows[block]
            values[some], left = _projected(binding, values[some], spreads[some], open_[some], ends)
            spreads[some, column] = left[:, column]
        values[rows, column], open_[rows, column] = rounded(values[rows, column], decimals[column]), False
        settle(formulas, values, spreads, open_)
    for gaps, column in rough:
        values[gaps, column] = rounded(values[gaps, column].clip(*ends[:, column]), decimals[column])


def _make_positive(formula: Formula, values: Array, open_: Array) -> None:
    """A guess that has no logarithm gives way to the guess at its logarithm."""
    source = formula.columns[0]
    rows = (open_ & ~np.isnan(values))[:, formula.columns].all(axis=1) & (values[:, source] <= 0)
    with np.errstate(all="ignore"):
        found = formula.solved(values[rows][:, formula.columns], 0)
    values[rows, source] = np.fmax(found, 10.0 ** -formula.decimals[0])


def _projected(
    formulas: Sequence[Formula], values: Array, spreads: Array, open_: Array, ends: Array
) -> tuple[Array, Array]:
    """The nearest rows that obey the formulas, where each cell is as movable as it is uncertain."""
    unguessed, sizes = open_ & np.isnan(values), np.where(open_, np.nan_to_num(spreads), 0)
    with np.errstate(all="ignore"):
        # A derived column has no guess of its own, and follows its sources freely.
        trial, loose = values.copy(), np.where(unguessed, np.nan, sizes)
        settle(formulas, trial, loose, unguessed.copy())
        values, sizes = trial, np.where(unguessed, 1e3 * np.nan_to_num(loose), sizes)
        ties, misses = (
            np.zeros((len(values), len(formulas), values.shape[1])),
            np.zeros((len(values), len(formulas))),
        )
        logged = np.isin(np.arange(values.shape[1]), [at for own in formulas for at in own.columns[own.logs]])
        # Rounding takes its share of a miss, as one more open cell of the formula would.
        tolerances, forgiven = np.array([own.tolerance for own in formulas]), np.zeros(misses.shape)
        for _ in range(NEWTON_STEPS):
            for at, formula in enumerate(formulas):
                cells = values[:, formula.columns]
                misses[:, at] = formula.constant - formula.terms(cells).sum(axis=1)
                ties[:, at, formula.columns] = formula.slopes(cells) * sizes[:, formula.columns]
            lengths = np.hypot(np.hypot.reduce(np.abs(ties), axis=2), tolerances)
            usable = np.isfinite(misses) & np.isfinite(lengths) & (lengths > 0)
            unit = np.where(usable[..., None], ties / lengths[..., None], 0)
            shares = np.where(usable, tolerances / lengths, 0) ** 2
            wanted = np.where(usable, (misses - forgiven) / lengths, 0)
            system = unit @ unit.mT + (shares[..., None] + 1e-10) * np.eye(len(formulas))
            answers = np.linalg.solve(system, np.dstack([unit, wanted]))
            gains, pulls = answers[..., :-1], answers[..., -1]
            steps = sizes * dot_rows(gains.mT, wanted[:, None])
            forgiven += np.where(usable, shares * pulls * lengths, 0)
            # A factor of a product keeps its sign.
            moved = np.where(logged & (steps / values < -2 / 3), values / 3, values + steps)
            values = np.where(open_, moved.clip(*ends), values)
            left = sizes * np.sqrt(np.maximum(1 - (gains * unit).sum(axis=1), 0))
            sizes = np.where(values == moved, sizes, 1e-3 * sizes)
    return values, np.where(sizes < spreads, spreads, left)
