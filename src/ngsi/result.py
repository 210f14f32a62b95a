"""The result of ``discover``, ``fit`` and ``load``."""

from __future__ import annotations

import os
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, Generic, TypeVar, cast

import pandas as pd

from ngsi.backtesting import ORIGINS, backtest
from ngsi.errors import InputError
from ngsi.io.files.atomic import check_writable
from ngsi.io.wording import listed
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.select.sizes import SizeScore
from ngsi.model.filling import Kind
from ngsi.model.future import Question
from ngsi.model.model import Model
from ngsi.options import one_of
from ngsi.progress import stage
from ngsi.record import factors, forecasting, odd, sizes, tables
from ngsi.record.export import export
from ngsi.record.filling import drawn, imputed
from ngsi.record.profile import profile
from ngsi.record.record import Record
from ngsi.record.stability import stabilities
from ngsi.report.factor_table import FactorTable
from ngsi.report.terminal import plain_summary
from ngsi.store.file import write

FilePath = str | os.PathLike[str]
Value = TypeVar("Value")


class _Recorded(Generic[Value]):
    """An attribute of a result that lives in its record."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, result: Result, owner: type) -> Value:
        return cast(Value, self if result is None else getattr(result._record, self.name))

    def __set__(self, result: Result, value: Value) -> None:
        setattr(result._record, self.name, value)


class Result:
    """The picked structure, its fit to the whole table, and the evidence for it.

    Results come from ``discover``, ``fit`` and ``load``; the constructor is not public.
    """

    notes = _Recorded[list[str]]()
    """What was set aside, rescaled, subsampled or doubtful."""
    complete = _Recorded[bool]()
    """False after a time limit or Ctrl-C."""
    seconds = _Recorded[float]()

    def __init__(self, record: Record) -> None:
        self._record = record

    @property
    def structure(self) -> Structure:
        """The pick. ``str()`` gives its printed form."""
        return self._record.structure

    @property
    def name(self) -> str:
        """What the finding is called, such as "co-clustering", or for one series "trend and seasons"."""
        return self._record.name

    @property
    def sizes(self) -> dict[str, int]:
        """The pick's rank and its numbers of clusters and features, as far as it has them."""
        return self._record.sizes

    @property
    def confidence(self) -> float | None:
        """The probability that the headline is right in its family and main size. None if not searched."""
        return self._record.confidence

    @property
    def answers(self) -> pd.DataFrame:
        """The likeliest distinct findings, the pick first, each with its probability."""
        return pd.DataFrame(self._record.answer_rows(), columns=["structure", "name", "sizes", "probability"])

    @property
    def model(self) -> Model:
        """The fit without the table, for new rows."""
        return self._record.unedited().model

    @property
    def types(self) -> pd.Series:
        """How each modelled column was taken: continuous, positive, binary, ordinal, category or count."""
        return self._record.types

    @property
    def periods(self) -> list[float]:
        """The lengths of the seasons in steps, the strongest first; empty if there are none."""
        return self._record.periods

    @property
    def candidates(self) -> pd.DataFrame:
        """Every structure that was fitted, best score first."""
        return pd.DataFrame(self._record.candidate_rows())

    @property
    def size_scores(self) -> pd.DataFrame:
        """The pick's held-out score at other sizes. They are fitted on the first request."""
        return pd.DataFrame(sizes.size_scores(self._record.unedited()), columns=SizeScore._fields)

    @property
    def stability(self) -> pd.DataFrame | None:
        """After ``repeats``, each structure that some seed picked, commonest first; otherwise None."""
        return pd.DataFrame(self._record.stability_rows()) if self._record.picks else None

    @property
    def components(self) -> dict[str, pd.DataFrame]:
        """The parts of the fit as labelled tables, by role, such as "row_factors" or "cluster_centres"."""
        record = self._record
        with stage("Gathering the components"):
            return tables.components(record, factors.shown(record))

    @property
    def row_clusters(self) -> Array | None:
        """The pick's cluster for each input row (-1 if set aside), or None if it has no row clusters."""
        return self._record.own_labels("rows")

    @property
    def column_clusters(self) -> Array | None:
        """The same for each column of the numeric matrix."""
        return self._record.own_labels("columns")

    def clusters(self, axis: str = "rows", *, k: int | None = None) -> Array:
        """Labels from the best structure that clusters this axis, even if it was not picked.

        Fits one if need be, with ``k`` clusters if given, and warns when the evidence for clusters is weak.
        Without ``k``, a very large number of clusters gives way to fewer that predict nearly as well.
        """
        return tables.labels(self._record.memberships(axis, k), self._record.index(axis))

    def memberships(self, axis: str = "rows", *, k: int | None = None) -> pd.DataFrame:
        """The probabilities behind ``clusters(axis, k=k)``, labelled, with a column for each cluster."""
        memberships = self._record.memberships(axis, k)
        labels = self._record.table.row_labels if axis == "rows" else self._record.modelled.column_labels
        return tables.labelled(memberships, self._record.index(axis), labels, "cluster")

    def profile(self, k: int | None = None) -> pd.DataFrame:
        """A row for each cluster of ``clusters(k=k)``: its size, its stability and its typical values.

        The stability is its mean Jaccard overlap with its best match in refits on resampled rows, which are
        made on the first request. Under 0.75 a cluster is unstable. A commonest word has its share beside it.
        """
        record = self._record.unedited()
        memberships = record.memberships("rows", k)
        return profile(
            record, tables.labels(memberships, record.index("rows")), stabilities(record, memberships)
        )

    def loadings(self, k: int | None = None, rotation: str | None = "oblimin") -> pd.DataFrame:
        """The standardised loading of each column on the main factors, or on ``k`` factors.

        ``rotation`` is "oblimin", "varimax" or None. Fits factors if the pick has none, or not that many.
        """
        record = self._record.unedited()
        return FactorTable(record, factors.checked_count(record, k, rotation), rotation).loadings

    def factors(self, k: int | None = None, rotation: str | None = "oblimin") -> FactorTable:
        """The same factors, with all that a paper reports of them. Printing gives its table.

        It has ``loadings``, ``stderr``, ``scores``, ``correlations``, ``communalities``, ``reliability`` and
        ``fit``. The main factors are also the first of ``model.transform`` and of ``row_factors``.
        """
        record = self._record.unedited()
        found = FactorTable(record, factors.checked_count(record, k, rotation), rotation)
        for doubt in found.doubts():
            warnings.warn(doubt, UserWarning, stacklevel=2)
        return found

    def odd_rows(self) -> pd.Series:
        """The surprise of each row in nats, by its label, the most surprising first."""
        return odd.odd_rows(self._record.unedited())

    def odd_cells(self, n: int = 100) -> pd.DataFrame:
        """The ``n`` cells that are most surprising given the rest of their row, with what was expected."""
        return odd.odd_cells(self._record.unedited(), n)

    def sample(self, n: int, seed: int = 0, *, given: Mapping[Hashable, Any] | None = None) -> Any:
        """``n`` new rows, in the input's kind, units and types. ``given`` fixes some of their columns."""
        return self.model.sample(n, seed, given=given)

    def reconstruct(self) -> Any:
        """Each cell's expected value under the fit, in the input's units, type and labels."""
        record = self._record
        return record.coding.like_input(record.table, tables.signal(record.prepared, record.summary))

    def impute(
        self,
        *,
        draws: int | None = None,
        seed: int | None = None,
        return_std: bool = False,
        values: str = "expected",
        refine: bool = True,
    ) -> Any:
        """The input with its gaps filled and its observed cells untouched, in its own types if they can be.

        To analyse the filled table, ask for ``draws``: a list of that many tables, whose fills are drawn with
        the parameters' uncertainty too. Analyse each, and combine the answers with ``ngsi.pool``. ``seed`` is
        by default the fit's. One table of expected values would bias slopes and make intervals too narrow.

        A wholly empty column stays NaN, and so does such a row, unless it has neighbours in time.
        With ``return_std``, returns a pair whose second part
        has the same form and holds each filled cell's standard deviation, and 0 for observed cells.
        ``values="likeliest"`` gives whole numbers and scale points, where the column has only those.
        After a search, ``refine`` blends the model's fills with those of similar rows, regressions and trees,
        if a trial on hidden cells clearly favours that. Without it they are the model's own.
        """
        one_of("values", values, ("expected", "likeliest"))
        if self._record.table.dropped and self._record.dropped is None:
            lost = listed(self._record.table.dropped)
            warnings.warn(
                f"A saved result does not hold dropped values, so the filled table lacks those of {lost}. "
                "Its rows are in the input's order: take them from there.",
                UserWarning,
                stacklevel=2,
            )
        if draws is None:
            if seed is not None:
                raise InputError("seed is for draws. Without them, the fills are expected values.")
            with stage("Filling the gaps"):
                return imputed(self._record.unedited(), return_std, cast(Kind, values), refine)
        if return_std:
            raise InputError("draws show the uncertainty themselves, so they come without return_std.")
        with stage("Drawing fills"):
            return list(drawn(self._record.unedited(), draws, seed))

    def forecast(
        self, steps: int, return_std: bool = False, *, level: float | None = None, future: Any = None
    ) -> Any:
        """The rows to come, in the input's kind and units, indexed by date, and in a panel by unit and date.

        With ``level``, such as 90, returns them and the lower and upper ends of that interval. With
        ``return_std``, returns a pair whose second part holds the standard deviations. ``future`` has the
        covariates' values for the steps to come. Where the rows have no order, every step is each column's
        distribution, and a warning says so.
        """
        question = Question(steps, return_std, level, future)
        with stage("Forecasting"):
            found = forecasting.forecast_of(self._record.unedited(), question)
            return found.answer(self._record.table, question)

    def backtest(self, steps: int, origins: int = ORIGINS) -> pd.DataFrame:
        """How forecasts of the last rows would have done, by column: "mase", "naive_mase" and "coverage".

        At each origin the analysis is done again on the earlier rows alone. "naive_mase" is the error of the
        seasonal naive forecast, and "coverage" the share of the values within the 90% interval.
        """
        return backtest(self._record.unedited(), steps, origins)

    def to_dict(self) -> dict[str, Any]:
        """The findings as values that strict JSON can hold."""
        return self._record.unedited().to_dict()

    def export(self, folder: FilePath) -> None:
        """Write the components, the candidates and the answers to ``folder``, as a CSV file each."""
        for note in export(self._record.unedited(), folder):
            warnings.warn(note, UserWarning, stacklevel=2)

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page."""
        from ngsi.report.page import write_report

        check_writable(path, inputs=self._record.table.paths)
        write_report(self._record.unedited(), path)

    def save(self, path: FilePath) -> None:
        """Write the whole result, with the data but no dropped value, to a file that ``ngsi.load`` opens."""
        write(self._record.unedited(), path, inputs=self._record.table.paths)

    def __repr__(self) -> str:
        rows, columns = self._record.table.shape
        state = "" if self.complete else ", incomplete"
        return f"<ngsi.Result {self.structure} ({self.name}), {rows} x {columns}{state}>"

    def __str__(self) -> str:
        with stage("Summing up"):
            return plain_summary(self._record.unedited())

    def _repr_html_(self) -> str:
        from ngsi.report.page import notebook_html

        return notebook_html(self._record.unedited())
