"""Discovery as a scikit-learn transformer and density model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ngsi.analysis import analyse
from ngsi.errors import InputError
from ngsi.io.convert import as_table
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Product, Structure
from ngsi.matrix.prepare.screening import row_blocks
from ngsi.matrix.prepare.steps import MIN_COLUMNS, MIN_ROWS
from ngsi.matrix.prepare.wild import WildScreen
from ngsi.matrix.rules.registry import code_noun
from ngsi.result import FilePath, Result


class StructureModel(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Finds the structure of the training rows, or fits a given one, and applies it to new rows.

    NaN is missing, and every column of ``X`` is data. The parameters are those of ``ngsi.discover`` and
    ``ngsi.fit``, except that ``random_state`` stands for ``seed``, and that ``order`` is "none" by default
    because pipelines shuffle and split rows. With ``structure=None`` it searches.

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
        missing: float | None = None,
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
        self.log = log
        self.scale = scale
        self.order = order
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose and fit the structure. ``y`` is ignored."""
        table = as_table(self._validated(X, ensure_min_samples=MIN_ROWS, ensure_min_features=MIN_COLUMNS))
        if isinstance(X, pd.DataFrame):
            table.row_labels, table.column_labels, table.is_frame = X.index, X.columns, True
        options = self.get_params(deep=False)
        seed = options.pop("random_state")
        if not isinstance(seed, Integral):
            with _as_input_error():
                seed = check_random_state(seed).randint(2**31 - 1)
        self._record, self._fit = analyse(table, seed=seed, **options)
        self.result_ = Result(self._record)
        self.structure_, self.sizes_ = str(self.result_.structure), self.result_.sizes
        values = self._record.prepared.values
        self._screen = WildScreen.of(values) if isinstance(values, np.ndarray) else None
        codes, _ = self._fit.infer_rows(np.zeros((1, len(self._record.prepared.columns))))
        self._n_codes = 0 if codes is None else codes.shape[1]
        return self

    def transform(self, X: Any) -> Array:
        """Each row's posterior code: its factor scores, memberships or features.

        Where the structure has no row code, gives the denoised row. ``G`` and ``s(...)`` have no noise term,
        so there that is the row itself with its gaps filled. A wild cell counts as a gap.
        """
        parts = []
        for given in self._prepared_blocks(X):
            rows = self._screen.masked(given) if self._screen else given
            codes, signal = self._fit.infer_rows(rows)
            if not isinstance(self.result_.structure, Product):
                signal = np.where(np.isnan(rows), signal, rows)
            parts.append(
                codes if codes is not None and self._n_codes else self._record.prepared.restore(signal)
            )
        return np.concatenate(parts)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that these codes stand for, in the input's units."""
        check_is_fitted(self)
        with _as_input_error():
            codes: Array = check_array(X, dtype=float, copy=True, ensure_all_finite="allow-nan")
        width = self._n_codes or self.n_features_in_
        if codes.shape[1] != width:
            raise InputError(f"X has {codes.shape[1]} columns, but transform gives {width}.")
        return self._record.prepared.restore(self._fit.decode(codes)) if self._n_codes else codes

    def score_samples(self, X: Any) -> Array:
        """The log density of each row's observed cells, wild ones included, in the input's units."""
        return np.concatenate(
            [
                self._fit.score_rows(rows) + self._record.prepared.log_jacobian(rows)
                for rows in self._prepared_blocks(X)
            ]
        )

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density of the rows. ``y`` is ignored."""
        return float(self.score_samples(X).mean())

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names such as "factor_0" or "cluster_0", or the input's own where there is no row code."""
        check_is_fitted(self)
        names: Array = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if not self._n_codes:
            return names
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
        with _as_input_error():
            return validate_data(
                self, X, dtype=float, accept_sparse="csr", ensure_all_finite="allow-nan", **checks
            )

    def _prepared_blocks(self, X: Any) -> Iterator[Array]:
        """A block at a time, so that a large sparse matrix is never dense as a whole."""
        check_is_fitted(self)
        values = self._validated(X, reset=False)
        return (self._record.prepared.transform(values[block]) for block in row_blocks(values))


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
