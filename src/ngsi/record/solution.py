"""Some rotated factors of a result, with all that is reported of them, as labelled tables."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.wording import counted, listed
from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.explain.correlations import Correlations, degrees_of_freedom
from ngsi.matrix.explain.maximum import Estimate
from ngsi.matrix.explain.reliability import alpha, in_one_unit, omega
from ngsi.matrix.rules.registry import has_factors, ordered_axes
from ngsi.progress import stage
from ngsi.record import factors, tables
from ngsi.record.correlations import MOST_CELLS, correlations
from ngsi.record.record import Record
from ngsi.record.window import Window, some_rows

MOST_ITEMS = 300
"""Of a factor's columns, so many give their mean covariance."""
SAME_FACTOR = 0.9

Answer = TypeVar("Answer")


class Solution:
    def __init__(self, record: Record, k: int, rotation: str | None) -> None:
        self._record, self._k, self._rotation = record, k, rotation
        self._pattern, self._between = factors.pattern(record, k, rotation)
        self._estimate = factors.unrotated(record, k).estimate
        self._shared = (self._pattern @ self._between * self._pattern).sum(axis=1)
        self._names = [f"factor_{at}" for at in range(k)]

    @cached_property
    def loadings(self) -> pd.DataFrame:
        """Columns by factors. Each column's latent value, and each factor, has the variance 1."""
        found = self._by_column(self._pattern)
        for column, sources, weights, _ in self._record.prepared.derived.formulas():
            if len(sources) == 1:
                found.iloc[column] *= np.sign(weights[0])
        return found

    @cached_property
    def stderr(self) -> pd.DataFrame:
        """The standard error of each loading. ``InputError`` says why a table has none."""
        table, estimate = self._tested("standard errors", 0)
        return self._by_column(_quietly(lambda: table.stderr(estimate, self._pattern, self._rotation)))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Rows by factors: each factor's expected value, given the row."""
        record = self._record.unedited()
        rows, labels = np.arange(len(record.prepared.rows)), record.table.row_labels
        found = _quietly(lambda: factors.scores(record, self._k, self._rotation, rows))
        return tables.labelled(found, record.prepared.row_index, labels, "factor")

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """Factors by factors."""
        return pd.DataFrame(self._between, self._names, self._names, copy=True)

    @cached_property
    def communalities(self) -> pd.Series:
        """The share of each column's variance that the factors explain."""
        return self._by_column(self._shared[:, None]).iloc[:, 0].rename("communality")

    @cached_property
    def reliability(self) -> pd.DataFrame:
        """Cronbach's alpha and McDonald's omega of the columns that load most on each factor."""
        found = pd.DataFrame(np.nan, self._names, ["alpha", "omega"])
        for factor, (own, covariance) in self._scales.items():
            found.iloc[factor] = (
                alpha(covariance, len(own)),
                omega(self._pattern[own, factor], self._shared[own]),
            )
        # Columns that go against each other are no scale, and their alpha has no lower bound.
        return found.where(found >= 0)

    @cached_property
    def fit(self) -> dict[str, float]:
        """chi2, df, rmsea, cfi, tli and srmr. ``InputError`` says why a table has none."""
        table, estimate = self._tested("fit indices", 1)
        return _quietly(lambda: table.fit_indices(estimate))

    @property
    def notes(self) -> list[str]:
        """What a reader needs to know, to trust these numbers and to get them again."""
        return [*self.doubts(), *self._remarks(), *self.other_axes()]

    def _tested(self, what: str, least_df: int) -> tuple[Correlations, Estimate]:
        if obstacle := self._obstacle(least_df):
            raise InputError(f"There are no {what}, since {obstacle}.")
        table = correlations(self._record)
        assert self._estimate is not None and not isinstance(table, str)
        return table, self._estimate

    def _obstacle(self, least_df: int) -> str:
        width = len(self._pattern)
        if degrees_of_freedom(width, self._k) < least_df:
            most = sum(degrees_of_freedom(width, k) > 0 for k in range(1, self._k))
            way = f"at most {counted(most, 'factor')} can be tested" if most else "a test takes 4 columns"
            verb = "leaves" if self._k == 1 else "leave"
            return f"{counted(self._k, 'factor')} of {width} columns {verb} no degrees of freedom ({way})"
        return table if isinstance(table := correlations(self._record), str) else ""

    def _by_column(self, values: Array) -> pd.DataFrame:
        record = self._record
        return tables.labelled(
            values, record.prepared.shared_column_index, record.modelled.column_labels, "factor"
        )

    @cached_property
    @stage("Factors")
    def _scales(self) -> dict[int, tuple[Array, Array]]:
        """By factor: its prepared columns, and the covariances of some, reversed where negative."""
        homes, found = np.abs(self._pattern).argmax(axis=1), {}
        scales = {at: own for at in range(self._k) if len(own := np.flatnonzero(homes == at)) > 1}
        if not scales:
            return {}
        read = np.sort(np.concatenate([own[evenly(len(own), MOST_ITEMS)] for own in scales.values()]))
        items = self._items(read) * np.where(self._pattern[read, homes[read]] < 0, -1, 1)
        for factor, own in scales.items():
            cells = items[:, homes[read] == factor]
            found[factor] = own, pd.DataFrame(cells / np.nanmax(np.abs(cells))).cov().to_numpy()
        return found

    @cached_property
    def _taken_out(self) -> list[str]:
        """What was fitted apart from the factors, and so is not in their loadings."""
        prepared, margins = self._record.prepared, self._record.prepared.observation
        has_level = margins is not None and margins.exposed.any()
        has_effects = prepared.season is not None or (margins is not None and len(margins.effects) > 0)
        level = "depth (its overall level of counts)" if prepared.total is None else "total"
        return [f"each row's {level}"] * int(has_level) + ["covariates or seasons"] * has_effects

    def _items(self, columns: Array) -> Array:
        """Some prepared columns, in the input's units if nothing was taken out. What is not fitted is NaN."""
        record, prepared = self._record.unedited(), self._record.prepared
        width = record.modelled.shape[1]
        rows = some_rows(len(prepared.rows), MOST_CELLS // width)
        if self._taken_out:
            window = Window(prepared, record.summary, rows, columns)
            return np.where(np.isnan(window.values), np.nan, window.normal_scores())
        cells = np.vstack(
            [
                prepared.known(record.modelled.values[prepared.rows[rows[block]]])[
                    :, prepared.columns[columns]
                ]
                for block in row_blocks(rows, width)
            ]
        )
        lines = pd.Index(prepared.rows[rows]).get_indexer(prepared.outliers[:, 0])
        places = pd.Index(prepared.columns[columns]).get_indexer(prepared.outliers[:, 1])
        inside = (lines >= 0) & (places >= 0)
        cells[lines[inside], places[inside]] = np.nan
        return cells

    @property
    def _count(self) -> int:
        """The rows that the loadings are fitted to."""
        return len(self._record.prepared.rows) if self._estimate is None else self._tested("", 0)[0].count

    @property
    def _method(self) -> str:
        if self._estimate is None:
            return "variational Bayes, with each column's own likelihood"
        return self._tested("", 0)[0].method

    def doubts(self) -> list[str]:
        """What makes the loadings themselves unsafe."""
        if degrees_of_freedom(len(self._pattern), self._k) < 0:
            return ["With so many factors for so few columns, other loadings would fit the data as well."]
        if self._estimate is None:
            return []
        found = []
        if self._estimate.heywood.any():
            found.append(
                f"Heywood case: no unique variance is left in {self._named(self._estimate.heywood)}, so read "
                "the standard errors and the test with care. Try fewer factors, or drop a near copy."
            )
        return found + ["The fit had not converged when it stopped."] * (not self._estimate.converged)

    def _remarks(self) -> list[str]:
        """What else a reader needs to know, to get the same numbers."""
        prepared, found = self._record.prepared, []
        if self._count < len(prepared.rows):
            found.append(f"The rows are a random sample of the table's {len(prepared.rows):,}.")
        if self._taken_out:
            found.append(
                f"The loadings and alpha are of what is left once {' and '.join(self._taken_out)} "
                "had been taken out."
            )
        if prepared.log_shift is not None:
            found.append("The columns were taken as logarithms.")
        for power in np.unique(prepared.types.power[prepared.types.warped]):
            scale = f"to the power {power:g}" if power else "as logarithms"
            found.append(f"Skewed columns were taken {scale}: {self._named(prepared.types.power == power)}.")
        if len(prepared.outliers):
            found.append(f"{counted(len(prepared.outliers), 'cell outlier')} counted as missing.")
        if unlike := [self._names[at] for at, own in self._scales.items() if not in_one_unit(own[1])]:
            found.append(f"Alpha is standardised for {', '.join(unlike)}, whose columns differ in unit.")
        if against := [self._names[at] for at in self._scales if np.isnan(self.reliability.iloc[at, 0])]:
            found.append(f"There is no alpha for {', '.join(against)}, whose columns do not go together.")
        if self._estimate is not None and "row" in ordered_axes(self._record.structure):
            found.append(
                "The rows are a series, but the standard errors and the test take them as independent."
            )
        if obstacle := self._obstacle(1):
            lacking = "standard errors or fit indices" if self._obstacle(0) else "fit indices"
            found.append(f"There are no {lacking}, since {obstacle}.")
        return found

    def other_axes(self) -> list[str]:
        """A note, if the pick's own factors have the same names and are not the same."""
        record = self._record
        is_shown = factors.has_free_axes(record) and factors.main_axes(record) is not None
        if is_shown or not (factors.has_own_axes(record) or "rank" in record.sizes):
            return []
        if has_factors(record.structure) and record.summary.rows.codes.shape[1] >= self._k:
            rows = some_rows(len(record.prepared.rows), 0)
            own = factors.scores(record, self._k, self._rotation, rows)
            alike = _quietly(lambda: np.corrcoef(own.T, record.summary.rows.codes[rows, : self._k].T))
            if np.diagonal(alike, self._k).min() > SAME_FACTOR:
                return []
        return [
            f"row_factors and column_factors are the own factors of {record.structure}, on other axes "
            "than the rotated ones."
        ]

    def _named(self, columns: Array) -> str:
        return listed(self._record.modelled.column_labels[self._record.prepared.columns[columns]])

    def parts(self) -> dict[str, pd.DataFrame]:
        """All the tables that there are but the scores, by attribute."""
        found = {
            "loadings": self.loadings,
            "correlations": self.correlations,
            "reliability": self.reliability,
        }
        found["communalities"] = self.communalities.to_frame()
        if not self._obstacle(0):
            found["stderr"] = self.stderr
        if not self._obstacle(1):
            found["fit"] = pd.DataFrame([self.fit])
        return found

    def to_dict(self) -> dict[str, Any]:
        """All but the scores, as values that strict JSON can hold. What a table cannot give is None."""
        found = {
            name: {str(key): dict(zip(map(str, own.index), own, strict=True)) for key, own in frame.items()}
            for name, frame in self.parts().items()
        }
        whole = {
            "method": self._method,
            "rotation": self._rotation,
            "rows": self._count,
            **found,
            "stderr": found.get("stderr"),
            "communalities": found["communalities"]["communality"],
            "fit": self.fit if "fit" in found else None,
            "notes": self.notes,
        }
        # Rounded, since a loaded result prepares its cells again, perhaps on another machine.
        return json.loads(
            json.dumps(whole), parse_constant=lambda _: None, parse_float=lambda x: round(float(x), 6)
        )


def _quietly(work: Callable[[], Answer]) -> Answer:
    with stage("Factors"), one_thread(), np.errstate(all="ignore"):
        return work()


def main_solution(record: Record) -> Solution | None:
    """The main factors, if the search was finished, its pick has any structure, and there are some."""
    if record.complete and record.sizes and (k := factors.main_factors(record)):
        return Solution(record, k, factors.USUAL_ROTATION)
    return None
