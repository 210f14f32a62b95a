"""What a table settles by itself: the formulas of its rows, and the values that a unit keeps throughout."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ngsi.io.table import Table, is_sparse
from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.prepare.encoding import Encoding
from ngsi.matrix.prepare.formulas import EVIDENCE, find_formulas, skips_gaps, with_errors, with_rough_sources
from ngsi.matrix.prepare.relations import Formula, settle
from ngsi.model.coding import Coding
from ngsi.model.time_keys import Key, data_key, keys_of
from ngsi.saved import Saved

SAMPLED_ROWS, WIDEST = 500, 500
KEYED_CELLS, MOST_KEYS, LEADING_COLUMNS = 2_000_000, 12, 3
CHANGING_UNITS = 0.01
"""The share of units that may have two values, as slips of typing give them."""

Constants = list[tuple[Array, Array]]
"""Each row's unit under some key, or -1, and the columns that are constant within those units."""


@dataclass(frozen=True)
class Relations(Saved, saved_as="relations"):
    formulas: list[Formula] = field(default_factory=list)
    constants: dict[tuple[str, ...], Array] = field(default_factory=dict)
    """By the names of some keys, the columns that are constant within their units. No value is kept."""

    @classmethod
    def of(
        cls,
        table: Table,
        coding: Coding,
        modelled: Table,
        encoding: Encoding,
        decimals: Array,
        unit: Key | None,
    ) -> Relations:
        count, width = modelled.shape
        rows = encoding.known(
            modelled.values[evenly(count, max(min(SAMPLED_ROWS, KEYED_CELLS // width), 20))]
        )
        formulas = [
            _as_rounded(
                Formula.exact(np.append(sources, column), np.append(-weights, 1), intercept), rows, decimals
            )
            for column, sources, weights, intercept in encoding.derived.formulas()
        ]
        if width > WIDEST or is_sparse(modelled.values):
            return cls(formulas)
        # Dummies and shares have sums of their own, and a scale in words has no arithmetic.
        plain = np.arange(width) < table.shape[1] * (encoding.total is None)
        plain[[at for choice in encoding.choices for at in choice.columns]] = False
        derived = np.isin(np.arange(width), encoding.derived.columns)
        found = find_formulas(np.where(plain, rows, np.nan), decimals)
        # The derived columns' own sums, in whatever combination, are known already.
        formulas += [
            with_rough_sources(own, rows) for own in found if own.logged or not derived[own.columns].any()
        ]
        head, constants = encoding.known(modelled.values[: max(KEYED_CELLS // width, 20)]), {}
        words: dict[tuple[int, ...], Array] = {(coded.position,): span for coded, span in coding.spans(table)}
        for keys in _candidates(table, unit):
            positions = tuple(at for key in keys for at in key.positions)
            keyed = words.get(positions, np.flatnonzero(np.isin(table.data_positions, positions)))
            if len(columns := np.setdiff1d(_constant_columns(head, _units(keys)[: len(head)]), keyed)):
                constants[tuple(map(_name, keys))] = columns
            if positions in words and len(keyed) > 1:
                formulas += filter(None, (_by_level(head, keyed, at) for at in columns[plain[columns]]))
        return cls(formulas, constants)

    def units(self, table: Table) -> Constants:
        """Those of the keys that these rows have."""
        keys = _keys(table) if self.constants else {}
        found = ((names, own) for names, own in self.constants.items() if keys.keys() >= set(names))
        return [(_units([keys[name] for name in names]), own) for names, own in found]

    def within_units(self, constants: Constants, width: int) -> Array:
        """Whether all formulas of each column are among a unit's constants, so that its rows move alike."""
        found = np.ones(width, bool)
        for formula in self.formulas:
            found[formula.columns] &= any(np.isin(formula.columns, own).all() for _, own in constants)
        return found

    def settled(self, numbers: Array, among: Array) -> Array:
        """The rows with each gap filled that is the one unknown of a formula with one of these results."""
        numbers, formulas = numbers.copy(), [own for own in self.formulas if own.columns[-1] in among]
        if formulas:
            settle(formulas, numbers, np.zeros(numbers.shape), np.isnan(numbers))
        return numbers

    def settle(self, values: Array, spreads: Array, gaps: Array, constants: Constants) -> None:
        """Fill and close the gaps that follow from the known cells, in place."""
        for from_formulas in (False, True) if constants else ():
            known, errors = values.copy(), spreads.copy()
            if from_formulas:
                settle(self.formulas, known, errors, gaps.copy())
            for units, columns in constants:
                by_unit = _grouped(known[:, columns], units)
                # Rounding lets each row's formula give a slightly different value.
                found = by_unit.transform("median").where((by_unit.transform("nunique") == 1) | from_formulas)
                if from_formulas:
                    found = found.where(_grouped(np.isnan(values[:, columns]), units).transform("all"))
                rows, at = np.nonzero(gaps[:, columns] & found.notna().to_numpy())
                own = rows, columns[at]
                error = _grouped(errors[:, columns], units).transform("min").to_numpy()[rows, at]
                values[own], spreads[own], gaps[own] = found.to_numpy()[rows, at], error, False
        for block in row_blocks(values) if self.formulas else ():
            settle(self.formulas, values[block], spreads[block], gaps[block])


def _as_rounded(formula: Formula, rows: Array, decimals: Array) -> Formula:
    """A derived column's formula, with the errors that the rows show beyond those of arithmetic."""
    whole = rows[:, formula.columns]
    whole = whole[~np.isnan(whole).any(axis=1)]
    with np.errstate(all="ignore"):
        terms = formula.terms(whole)
        if np.abs(terms.sum(axis=1) - formula.constant).max(initial=0) > 1e-12 * np.abs(terms).max(initial=0):
            formula = with_rough_sources(with_errors(formula, whole, decimals[formula.columns]), rows)
    return replace(formula, one_way=skips_gaps(formula, rows))


def equalise(values: Array, gaps: Array, constants: Constants, averaged: Array) -> Array:
    """Give a unit that has no known value one guess throughout, and say in which cells.

    That is the mean of its rows' guesses in the ``averaged`` columns, and elsewhere the first.
    """
    done = np.zeros(gaps.shape, bool)
    for units, columns in constants:
        unknown = _grouped(gaps[:, columns] * 1.0, units).transform("min").to_numpy() == 1
        by_unit = _grouped(values[:, columns], units)
        found = np.where(averaged[columns], by_unit.transform("mean"), by_unit.transform("first"))
        values[:, columns] = np.where(unknown, found, values[:, columns])
        done[:, columns] |= unknown
    return done


def _grouped(cells: Array, units: Array) -> pd.api.typing.DataFrameGroupBy:
    """A row without a unit stands alone."""
    return pd.DataFrame(cells).groupby(np.where(units < 0, -1 - np.arange(len(units)), units))


def _keys(table: Table) -> dict[str, Key]:
    """By name: the numbers in front, which may be a code, the labels and the set-aside columns."""
    leading = table.data_positions[: LEADING_COLUMNS * (table.is_frame and not is_sparse(table.values))]
    keys = (*(data_key(table, int(at)) for at in leading), *keys_of(table))
    return {_name(key): key for key in keys}


def _name(key: Key) -> str:
    return "" if key.name is None else str(key.name)


def _candidates(table: Table, unit: Key | None) -> list[list[Key]]:
    """Fractions are measurements, and name no unit."""
    measured = {(at,) for at in table.data_positions.tolist()}
    found = [
        [key] for key in _keys(table).values() if key.cells.dtype.kind != "f" or key.positions not in measured
    ]
    return [*([unit.sources] if unit and unit.parts else []), *found[:MOST_KEYS]]


def _units(keys: list[Key]) -> Array:
    """-1 where a key is missing."""
    cells = (
        key.cells.astype(str).where(key.cells.notna()) if key.cells.dtype.kind in "OV" else key.cells
        for key in keys
    )
    codes = np.column_stack([pd.factorize(own)[0] for own in cells])
    joined = np.unique(codes, axis=0, return_inverse=True)[1].ravel() if len(keys) > 1 else codes[:, 0]
    return np.where((codes < 0).any(axis=1), -1, joined)


def _constant_columns(rows: Array, units: Array) -> Array:
    """Those whose values recur within units far more than their frequencies explain."""
    if np.bincount(units + 1, minlength=2)[1:].max() < 2:
        return np.empty(0, int)
    # Copied rows agree in everything, and show nothing about any one column.
    frame = pd.DataFrame(rows).assign(unit=units)[units >= 0].drop_duplicates()
    by_unit = frame.groupby("unit")
    counts, distinct, firsts, found = by_unit.count(), by_unit.nunique(), by_unit.first(), []
    for at in np.flatnonzero((distinct > 1).sum() <= CHANGING_UNITS * (counts > 1).sum()):
        steady = distinct[at] == 1
        surprises = -np.log(firsts[at][steady].map(frame[at].value_counts(normalize=True)))
        strays = (distinct[at] > 1).sum() * np.log(len(frame))
        if surprises @ (counts[at][steady] - 1) - strays > EVIDENCE + np.log(rows.shape[1]):
            found.append(at)
    return np.array(found, int)


def _by_level(rows: Array, dummies: Array, column: int) -> Formula | None:
    """A modelled category is in new and drawn rows too, so its values are kept, as its dummies' weights."""
    values = np.array([pd.Series(rows[rows[:, at] == 1, column]).median() for at in dummies])
    formula = Formula.exact(np.append(dummies, column), np.append(-values, 1), 0.0)
    return None if np.isnan(values).any() else replace(formula, one_way=True)
