"""Discovery as a scikit-learn transformer and density model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ngsi.analysis import analyse
from ngsi.errors import InputError
from ngsi.io.frames.convert import as_pandas, as_table
from ngsi.io.frames.own_types import OwnTypes
from ngsi.io.options import ReadOptions
from ngsi.io.table import ColumnNames, Table
from ngsi.io.wording import quoted
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import DENSE, row_blocks
from ngsi.matrix.grammar.structure import Product, Structure
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.prepare.amendments import dense_copy
from ngsi.matrix.prepare.steps import MIN_COLUMNS, MIN_ROWS
from ngsi.matrix.prepare.wild import WildScreen
from ngsi.matrix.rules.registry import code_noun
from ngsi.record.coding import column_of
from ngsi.result import FilePath, Result


class StructureModel(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Finds the structure of the training rows, or fits a given one, and applies it to new rows.

    NaN is missing, and every column of ``X`` but a covariate is data. The parameters are those of
    ``ngsi.discover`` and ``ngsi.fit``, except that ``random_state`` stands for ``seed``, and that ``order``
    is "none" by default because pipelines shuffle and split rows. With ``structure=None`` it searches.

    Attributes:
        structure_: The structure in use, as text.
        sizes_: Its rank and numbers of clusters and features.
        result_: The whole ``ngsi.Result`` on the training data.
    """

    def __init__(
        self,
        structure: str | Structure | None = None,
        *,
        sizes: int | Mapping[str, int] | None = None,
        depth: int = 3,
        guider: FilePath | None = "default",
        beam: int | None = None,
        missing: float | Iterable[float] | None = None,
        types: str | Mapping[Any, str] = "auto",
        categories: ColumnNames | bool = None,
        covariates: ColumnNames = None,
        log: bool = False,
        scale: str = "auto",
        order: str = "none",
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.structure = structure
        self.sizes = sizes
        self.depth = depth
        self.guider = guider
        self.beam = beam
        self.missing = missing
        self.types = types
        self.categories = categories
        self.covariates = covariates
        self.log = log
        self.scale = scale
        self.order = order
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose and fit the structure. ``y`` is ignored."""
        # Validation rewrites what is known of the columns, which a failed refit must not leave behind.
        before = dict(vars(self))
        try:
            self._fit_table(self._table_of(X))
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _table_of(self, X: Any) -> Table:
        frame, kind = as_pandas(X) or (X, None)
        table = self._numbers_and_words(frame)
        own = OwnTypes.of_frame(frame, table) if table.is_frame else OwnTypes.of_array(X)
        return replace(table, own_types=own, frame_kind=kind)

    def _numbers_and_words(self, X: Any) -> Table:
        if isinstance(X, pd.DataFrame) and (words := _word_columns(X)):
            if not (self.categories or self.covariates or len(words) > X.shape[1] - MIN_COLUMNS):
                raise InputError(
                    f"Column {quoted(X.columns[words[0]])} is not numeric. categories=True models text."
                )
            with _as_input_error():
                validate_data(self, X, skip_check_array=True)
            numbers = X.iloc[:, np.delete(np.arange(X.shape[1]), words)]
            aside = {at: X.iloc[:, at].reset_index(drop=True).copy() for at in words}
            values = numbers.to_numpy(float, na_value=np.nan)
            return Table(
                values, X.index, numbers.columns, is_frame=True, input_columns=X.columns, set_aside=aside
            ).checked()
        table = as_table(self._validated(X, ensure_min_samples=MIN_ROWS, ensure_min_features=MIN_COLUMNS))
        if isinstance(X, pd.DataFrame):
            table.row_labels, table.column_labels, table.is_frame = X.index, X.columns, True
        return table

    def _fit_table(self, table: Table) -> None:
        options = self.get_params(deep=False)
        seed = options.pop("random_state")
        if not isinstance(seed, Integral):
            with _as_input_error():
                seed = check_random_state(seed).randint(2**31 - 1)
        self._record, self._fit = analyse(table, timed=False, seed=seed, **options)
        self.result_ = Result(self._record)
        self.structure_, self.sizes_ = str(self.result_.structure), self.result_.sizes
        prepared, codes = self._record.prepared, self._record.summary.rows.codes
        plain = prepared.observation is None and prepared.row_scale is None
        self._screen = (
            WildScreen.of(prepared.values) if plain and isinstance(prepared.values, DENSE) else None
        )
        # Codes that are clusters give way to the groups that are reported.
        self._groups = self._record.regrouping if "rank" not in self.sizes_ else None
        self._n_codes = codes.shape[1] if self._groups is None else len(self._groups.mean_codes)

    def transform(self, X: Any) -> Array:
        """Each row's posterior code: its factor scores, memberships or features.

        Where the structure has no row code, gives the denoised row. ``G`` and ``s(...)`` have no noise term,
        so there that is the row itself with its gaps filled. A wild cell counts as a gap.
        """
        parts = []
        for given, rows, observation in self._prepared_blocks(X):
            prepared = self._record.prepared
            rows = self._screen.masked(rows) if self._screen else rows
            if self._groups is not None:
                parts.append(self._groups.memberships(rows, observation))
                continue
            scales = 1.0 if prepared.row_scale is None else prepared.row_scale.of(rows)[:, None]
            codes, signal = self._fit.infer_rows(rows / scales, observation)
            if codes is not None and self._n_codes:
                parts.append(codes)
                continue
            parts.append(self._in_units(signal * scales, observation))
            if not isinstance(self.result_.structure, Product):
                own = np.zeros(given.shape, bool)
                own[:, prepared.columns] = ~np.isnan(rows)
                parts[-1] = np.where(own, given, parts[-1])
        return np.concatenate(parts)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that these codes stand for, in the input's units, at average covariates and depth.

        Covariates are left out, and each category is a column of chances for each of its values.
        """
        check_is_fitted(self)
        with _as_input_error():
            codes: Array = check_array(X, dtype=float, copy=True, ensure_all_finite="allow-nan")
        width = self._n_codes or self._record.modelled.shape[1]
        if codes.shape[1] != width:
            raise InputError(f"X has {codes.shape[1]} columns, but transform gives {width}.")
        if self._groups is not None:
            codes = codes @ self._groups.mean_codes
        return self._in_units(self._fit.decode(codes), None) if self._n_codes else codes

    def score_samples(self, X: Any) -> Array:
        """The log density of each row's observed cells, wild ones included, in the input's units.

        A discrete cell, or one on a floor or a ceiling, counts with its probability.
        """
        parts = []
        for _, rows, observation in self._prepared_blocks(X):
            prepared, score = self._record.prepared, partial(self._fit.score_rows, observation=observation)
            own = score(rows) if prepared.row_scale is None else prepared.row_scale.log_density(rows, score)
            parts.append(own + prepared.log_jacobian(rows))
        return np.concatenate(parts)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density of the rows. ``y`` is ignored."""
        return float(self.score_samples(X).mean())

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names such as "factor_0" or "cluster_0", or the input's own where there is no row code."""
        check_is_fitted(self)
        names: Array = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if not self._n_codes:
            table, modelled = self._record.table, self._record.modelled
            return np.array(
                [*names[table.data_positions], *map(str, modelled.column_labels[table.shape[1] :])],
                dtype=object,
            )
        noun = code_noun(self._record.summary.rows.kind)
        return np.array([f"{noun}_{index}" for index in range(self._n_codes)], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_n_codes")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _validated(self, X: Any, **checks: Any) -> Any:
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(float), np.nan)
        with _as_input_error():
            return validate_data(
                self, X, dtype=float, accept_sparse="csr", ensure_all_finite="allow-nan", **checks
            )

    def _in_units(self, signal: Array, observation: Observation | None) -> Array:
        prepared = self._record.prepared
        return prepared.restore(prepared.moments(self._record.summary, signal, rows=observation)[0])

    def _prepared_blocks(self, X: Any) -> Iterator[tuple[Array, Array, Observation | None]]:
        """As given and as prepared, a block at a time, so that a large sparse matrix is never dense."""
        check_is_fitted(self)
        prepared, (values, design) = self._record.prepared, self._coded(X)
        for block in row_blocks(values):
            given = dense_copy(values[block], None)
            given[np.isin(given, ReadOptions(missing=self.missing).missing_numbers)] = np.nan
            rows = prepared.transform(given)
            yield given, rows, prepared.observed(rows, None if design is None else design[block])

    def _coded(self, X: Any) -> tuple[Any, Array | None]:
        table, coding = self._record.table, self._record.coding
        X, _ = as_pandas(X) or (X, None)
        if not table.set_aside:
            return self._validated(X, reset=False), None
        with _as_input_error():
            validate_data(self, X, skip_check_array=True, reset=False)
            frame = pd.DataFrame(X).reset_index(drop=True)
            numbers = frame.iloc[:, table.data_positions].to_numpy(float, na_value=np.nan)
        aside = {at: frame.iloc[:, at] for at in table.set_aside}
        new = replace(table, values=numbers, row_labels=frame.index, set_aside=aside).checked()
        return coding.modelled(new).values, coding.design(partial(column_of, new))


def _word_columns(frame: pd.DataFrame) -> list[int]:
    def is_words(column: pd.Series) -> bool:
        return (
            not pd.api.types.is_numeric_dtype(column)
            and pd.to_numeric(column.astype(object), errors="coerce").count() < column.count()
        )

    return [at for at in range(frame.shape[1]) if is_words(frame.iloc[:, at])]


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
