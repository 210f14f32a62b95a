"""The public ``Model``."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.table import ColumnNames, Table, as_names
from ngsi.io.wording import counted
from ngsi.limits import check_memory
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.grammar.structure import Product, Structure
from ngsi.matrix.rules.registry import ordered_axes, root_rule
from ngsi.model import sampling
from ngsi.model.coding import gaps_of
from ngsi.model.distribution import Distribution
from ngsi.model.filling import Kind, filled
from ngsi.model.forecast import Forecast
from ngsi.model.forecasting import Dynamics
from ngsi.model.future import Question
from ngsi.model.odd import Usual
from ngsi.model.reading import Reading
from ngsi.model.schema import NewRows, Schema
from ngsi.options import one_of
from ngsi.progress import stage
from ngsi.saved import Saved
from ngsi.store.file import write

_NOTHING = np.empty(0, int)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Saved, saved_as="model"):
    """A fitted structure, ready for new rows. It holds no rows, no row labels and no set-aside columns.

    Every method conditions the same distribution on what is known of each row. ``rows`` is anything that
    ``discover`` takes, down to one row. Frames are matched by column name, and their other columns are
    ignored. NaN is unknown; so is an absent column or an unseen category, with a warning.

    Models come from ``Result.model`` and ``load``; the constructor is not public.
    """

    structure: Structure
    sizes: dict[str, int]
    _name: str
    _schema: Schema
    _distribution: Distribution
    _reading: Reading
    _dynamics: Dynamics
    _usual: Usual

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state)
        schema, distribution = model._schema, model._distribution
        parts = (
            len(schema.encoding.columns),
            len(distribution.row_model.loadings),
            len(model._reading.loadings),
        )
        if len(set(parts)) > 1 or len(schema.floors) != len(schema.labels):
            raise ValueError("the parts of the model do not match")
        return model

    @property
    def types(self) -> pd.Series:
        """How each modelled column is taken: continuous, positive, binary, ordinal, category or count."""
        return self._schema.coding.types(self._schema.blank, self._schema.encoding)

    def transform(self, rows: Any) -> Any:
        """Each row's factor scores, memberships, features, shares or position; failing those, its signal."""
        read = self._schema.read(rows)
        return read.labelled(self._transformed(read), self._code_names)

    def clusters(self, rows: Any) -> Any:
        """Each row's likeliest cluster, numbered as in the result's ``row_clusters``; -1 for an empty row."""
        read = self._schema.read(rows)
        return read.series(self._labels(read, self._memberships(read)), "cluster")

    def memberships(self, rows: Any) -> Any:
        """The probabilities behind ``clusters``. A regime is judged by the unit's neighbouring times too."""
        read = self._schema.read(rows)
        found = self._memberships(read)
        return read.labelled(found, [f"cluster_{at}" for at in range(found.shape[1])])

    def impute(self, rows: Any, *, return_std: bool = False, values: str = "expected") -> Any:
        """The rows with their gaps filled and all else untouched. See ``Result.impute`` for the options."""
        one_of("values", values, ("expected", "likeliest"))
        schema, read = self._schema, self._schema.read(rows)
        table = read.table
        check_memory(8 * 4 * table.shape[0] * len(schema.floors), "The filled-in table")
        with _working("Filling the gaps"):
            fills = filled(self._distribution, read, _NOTHING, cast(Kind, values))
        coded = [own.position for own in schema.coding.words if own.position in read.places]
        words = {read.places[at]: column for at, column in schema.columns(fills.values, coded).items()}
        words = {at: _with_words(table.set_aside[at], own, gaps_of(table, at)) for at, own in words.items()}
        answer = table.filled(fills.values[:, read.numeric], words)
        if not return_std:
            return answer
        spreads = schema.columns(fills.spreads, coded, spreads=True)
        aside = {
            read.places[at]: pd.Series(own * gaps_of(table, read.places[at])) for at, own in spreads.items()
        }
        return answer, replace(table, set_aside=table.set_aside | aside).like_input(
            fills.spreads[:, read.numeric]
        )

    def predict(self, rows: Any, columns: ColumnNames, *, return_std: bool = False) -> Any:
        """The expected values of some columns given the others, or their likeliest words.

        The rows' own values in those columns are ignored. With ``return_std``, returns a pair whose second
        part holds the standard deviations.
        """
        schema = self._schema
        if not (positions := schema.positions(as_names(columns), "predict", schema.spans)):
            raise InputError("columns must name at least one column to predict.")
        read = schema.read(rows, expected=[at for at in schema.used if at not in positions])
        with _working("Predicting"):
            fills = filled(
                self._distribution, read, np.concatenate([schema.spans[at] for at in positions]), "expected"
            )
        mean, std = (
            read.labelled(pd.DataFrame(found), list(schema.blank.all_columns[list(found)]))
            for found in (
                schema.columns(fills.values, positions),
                schema.columns(fills.spreads, positions, spreads=True),
            )
        )
        return (mean, std) if return_std else mean

    def score_samples(self, rows: Any) -> Any:
        """The log density of each row's known cells, in the input's units.

        A discrete cell, or one on a floor, on a ceiling or below a limit, counts with its probability.
        """
        read = self._schema.read(rows)
        return read.series(self._log_densities(read), "log_density")

    def odd_rows(self, rows: Any) -> pd.Series:
        """Each row's surprise in nats, by its label, the most surprising first. An empty row has NaN."""
        read = self._schema.read(rows)
        found = pd.Series(self._surprises(read), read.table.row_labels, name="surprise")
        return found.sort_values(ascending=False, kind="stable")

    def sample(self, n: int, seed: int = 0, *, given: Mapping[Hashable, Any] | None = None) -> Any:
        """``n`` new rows, in the input's kind, units and types. ``given`` fixes some of their columns."""
        with _working("Drawing rows"):
            return sampling.sample(self._schema, self._distribution, n, seed, given)

    def forecast(
        self,
        steps: int,
        history: Any = None,
        *,
        return_std: bool = False,
        level: float | None = None,
        future: Any = None,
    ) -> Any:
        """The rows to come, as ``Result.forecast`` gives them: from where the fit ended, or from newer rows.

        ``history`` may be just the rows since the fit, or the whole series. A panel always needs one.
        """
        question = Question(steps, return_std, level, future)
        with stage("Forecasting"):
            found, table = self._forecast(question, history)
            return found.answer(table, question)

    def _forecast(self, question: Question, history: Any) -> tuple[Forecast, Table]:
        """With the table whose form it should take."""
        schema = self._schema
        if history is None:
            return self._dynamics.from_the_end(schema, question), schema.blank
        read = schema.read(history, expected=list(schema.spans) if question.future is None else None)
        has_regimes = self._dynamics.transitions is not None and "memberships" in self._reading.maps
        memberships = self._memberships(read) if has_regimes else None
        return self._dynamics.from_history(read, memberships, question), read.table

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model alone to a file that ``ngsi.load`` opens."""
        write(self, path, inputs=self._schema.blank.paths)

    def __repr__(self) -> str:
        columns = counted(len(self._schema.spans), "column")
        return f"<ngsi.Model {self.structure} ({self._name}), {columns}>"

    @property
    def _code_names(self) -> list[Any]:
        if rule := root_rule(self.structure):
            return rule.headings(len(self._reading.names))
        return self._reading.names or list(self._schema.labels)

    def _coordinates(self, codes: Array) -> Array:
        return rule.coordinates(codes) if (rule := root_rule(self.structure)) else codes

    @property
    def _has_regimes(self) -> bool:
        return "memberships" in self._reading.maps and "row" in ordered_axes(self.structure)

    def _labels(self, read: NewRows, memberships: Array) -> Array:
        """The largest cluster is no label for a row of which nothing is known."""
        return np.where(read.is_empty, -1, memberships.argmax(axis=1))

    def _shown(self, read: NewRows, apart: bool = False) -> dict[str, Array]:
        with _working("Placing the rows"):
            blocks = [self._distribution.codes(known) for _, known in read.blocks()]
        found = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        if self._has_regimes and not apart:
            prior, positions = self._distribution.row_model.prior, self._schema.timing.positions(read.table)
            found["memberships"] = prior.in_sequence(
                found["memberships"], positions, partial(self._rests, read)
            )
        return self._reading.shown(found)

    def _rests(self, read: NewRows, effects: Array | None) -> Array:
        effects = self._distribution.row_model.observation.effects if effects is None else effects
        return np.concatenate(
            [known.cells - np.nan_to_num(known.design) @ effects for _, known in read.blocks()]
        )

    def _memberships(self, read: NewRows) -> Array:
        if "memberships" not in self._reading.maps:
            if self._dynamics.transitions is not None:
                raise InputError(
                    f"The regimes of {self.structure} are those of the steps between rows, which only its "
                    'result has. For regimes of new rows, use ngsi.fit(data, "HG+G").'
                )
            raise InputError(
                f"This model, {self.structure}, puts no row in a cluster. To fit some, use "
                'ngsi.fit(data, "MG+G"), with sizes=k for a given number (--structure "MG+G" --size k).'
            )
        return self._shown(read)["memberships"]

    def _transformed(self, read: NewRows, apart: bool = False) -> Array:
        if self._reading.names:
            return self._coordinates(self._shown(read, apart)["codes"])
        # Without a noise term, a row's signal is the row itself.
        with _working("Placing the rows"):
            encoding, parts = self._schema.encoding, []
            for block, known in read.blocks():
                parts.append(encoding.restore(self._distribution.denoised(known)))
                if not isinstance(self.structure, Product):
                    own = np.zeros(parts[-1].shape, bool)
                    own[:, encoding.columns] = ~np.isnan(known.cells) & ~known.below
                    parts[-1] = np.where(own, read.numbers(block), parts[-1])
        return np.concatenate(parts)

    @stage("Reconstructing")
    def _decoded(self, codes: Array) -> Array:
        """The rows that shown codes stand for, at average covariates and depth."""
        if not self._reading.names:
            return codes
        if rule := root_rule(self.structure):
            codes = rule.codes_at(codes, len(self._reading.names))
        signal = codes @ self._reading.loadings.T + self._reading.offsets
        signal = self._distribution.row_model.observation.through_link(signal)[0]
        rows = self._schema.encoding.restore(self._distribution.of_signal(signal)[0])
        return np.clip(rows, self._schema.floors, self._schema.ceilings) if rule else rows

    def _log_densities(self, read: NewRows) -> Array:
        with _working("Scoring the rows"):
            found = [
                self._distribution.log_density(known)
                + self._schema.encoding.overshoots(read.numbers(block))[1]
                for block, known in read.blocks(settle=False, outliers_as_gaps=False)
            ]
        return np.concatenate(found)

    def _surprises(self, read: NewRows) -> Array:
        with _working("Odd rows"):
            found = [
                self._usual.surprises(self._usual.scale.scored(known))
                + self._schema.encoding.overshoots(read.numbers(block))[0]
                for block, known in read.blocks(settle=False, outliers_as_gaps=False, however_far=True)
            ]
        return np.concatenate(found)


@contextmanager
def _working(name: str) -> Iterator[None]:
    with stage(name), one_thread(), np.errstate(all="ignore"):
        yield


def _with_words(column: pd.Series, words: pd.Series, gaps: Array) -> pd.Series:
    """The column with these words in its gaps, in its own type if that can hold them."""
    if not gaps.any():
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.add_categories(
            pd.Index(words[gaps].astype(object).unique()).difference(column.cat.categories)
        )
    mixed = column.astype(object).mask(gaps, words.astype(object))
    keeps_type = (
        isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype | pd.ArrowDtype)
        or column.dtype == object
    )
    return mixed.astype(column.dtype) if keeps_type else mixed.infer_objects()
