"""Discovery as a scikit-learn transformer and density model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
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
from ngsi.io.table import ColumnNames, Table
from ngsi.io.wording import quoted
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.prepare.shared_steps import MIN_COLUMNS, MIN_ROWS
from ngsi.result import FilePath, Result


class StructureModel(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Finds the structure of the training rows, or fits a given one, and applies it to new rows.

    NaN is missing, and every column of ``X`` but a covariate is data. The parameters are those of
    ``ngsi.discover`` and ``ngsi.fit``, except that ``random_state`` stands for ``seed``, and that ``order``
    is "none" by default because pipelines shuffle and split rows. With ``structure=None`` it searches.

    Attributes:
        structure_: The structure in use, as text.
        sizes_: Its rank and numbers of clusters and features.
        model_: The ``ngsi.Model``, which holds no rows.
        result_: The whole ``ngsi.Result`` on the training data. A pickle leaves it out.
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
                values,
                X.index,
                numbers.columns,
                is_frame=True,
                has_header=True,
                input_columns=X.columns,
                set_aside=aside,
            ).checked()
        table = as_table(self._validated(X, ensure_min_samples=MIN_ROWS, ensure_min_features=MIN_COLUMNS))
        if isinstance(X, pd.DataFrame):
            table.row_labels, table.column_labels, table.is_frame, table.has_header = (
                X.index,
                X.columns,
                True,
                True,
            )
        return table

    def _fit_table(self, table: Table) -> None:
        options = self.get_params(deep=False)
        seed = options.pop("random_state")
        if not isinstance(seed, Integral):
            with _as_input_error():
                seed = check_random_state(seed).randint(2**31 - 1)
        self._result: Result | None = Result(analyse(table, timed=False, seed=seed, **options))
        self.model_ = self._result.model
        self.structure_, self.sizes_ = str(self.model_.structure), self.model_.sizes

    @property
    def result_(self) -> Result:
        check_is_fitted(self)
        if self._result is None:
            raise NoResult(
                "result_ holds the training rows, so a StructureModel that is pickled or copied lacks it. "
                "Use model_, or keep the result with result_.save(path)."
            )
        return self._result

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = dict(super().__getstate__())
        return state | {"_result": None} if "_result" in state else state

    def transform(self, X: Any) -> Array:
        """Each row's posterior code: its factor scores, memberships or features.

        Where the structure has no row code, gives the denoised row. ``G`` and ``s(...)`` have no noise term,
        so there that is the row itself with its gaps filled. A cell outlier counts as a gap.
        """
        rows = self._rows(X)
        return self.model_._transformed(self.model_._schema.read(rows), apart=True)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that these codes stand for, in the input's units, at average covariates and depth.

        Covariates are left out, and each category is a column of chances for each of its values.
        """
        check_is_fitted(self)
        with _as_input_error():
            codes: Array = check_array(X, dtype=float, copy=True, ensure_all_finite="allow-nan")
        if codes.shape[1] != (width := len(self.model_._code_names)):
            raise InputError(f"X has {codes.shape[1]} columns, but transform gives {width}.")
        return self.model_._decoded(codes)

    def score_samples(self, X: Any) -> Array:
        """The log density of each row's observed cells, outliers included, in the input's units.

        A discrete cell, or one on a floor or a ceiling, counts with its probability.
        """
        rows = self._rows(X)
        return np.asarray(self.model_.score_samples(rows))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density of the rows. ``y`` is ignored."""
        return float(self.score_samples(X).mean())

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names such as "factor_0" or "cluster_0", or the input's own where there is no row code."""
        check_is_fitted(self)
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = list(map(str, self.model_._code_names))
        if not self.model_._reading.names:
            numeric = self.model_._schema.blank.data_positions
            names[: len(numeric)] = given[numeric]
        return np.array(names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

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

    def _rows(self, X: Any) -> Any:
        """Checked as scikit-learn does, and so matched to the model by position."""
        check_is_fitted(self)
        X, _ = as_pandas(X) or (X, None)
        if not self.model_._schema.blank.set_aside:
            return self._validated(X, reset=False)
        with _as_input_error():
            validate_data(self, X, skip_check_array=True, reset=False)
        return pd.DataFrame(X).set_axis(range(self.n_features_in_), axis=1)


class NoResult(InputError, AttributeError):
    """An ``AttributeError`` too, so that ``hasattr`` and scikit-learn's own checks can ask."""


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
