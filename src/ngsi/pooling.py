"""Rubin's rules, for estimates from the tables that ``impute(draws=)`` gives."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ngsi.errors import InputError
from ngsi.io.wording import counted, listed, quoted


def pool(estimates: Any, stderrs: Any, *, level: float = 95, df: float | None = None) -> pd.DataFrame:
    """Combine each filled table's estimates and standard errors into one answer for each term.

    Each argument has an entry for every table: a Series or a dict by term, a vector, or a number. A frame or
    a matrix has a row for every table. ``level`` is the intervals' coverage in percent. ``df`` is the
    degrees of freedom that the analysis would have on complete data, such as a regression's ``df_resid``;
    without it they are taken as endless.

    Returns a frame by term with the columns estimate, stderr, df (Barnard and Rubin's), lower, upper and
    missing_information, the share of the information about the term that the gaps took away.
    """
    if not _is_number(level) or not 1 <= level < 100:
        raise InputError(f"level must be a percentage from 1 to below 100, such as 95, not {quoted(level)}.")
    if df is not None and not (_is_number(df) and df > 0):
        raise InputError(f"df must be a number above 0, not {quoted(df)}.")
    values, errors = _by_table(estimates, "estimates"), _by_table(stderrs, "stderrs")
    if not errors.columns.equals(values.columns) and set(errors.columns) == set(values.columns):
        errors = errors[values.columns]
    if values.shape != errors.shape:
        sizes = (
            f"{counted(len(own), 'table')} of {counted(own.shape[1], 'term')}" for own in (values, errors)
        )
        raise InputError("There are estimates for {}, but stderrs for {}.".format(*sizes))
    if not errors.columns.equals(values.columns) and not any(map(_is_unnamed, (values, errors))):
        raise InputError(f"The estimates are of {listed(values)}, but the stderrs of {listed(errors)}.")
    if (errors < 0).to_numpy().any():
        raise InputError("stderrs cannot be negative. Are the estimates and the stderrs swapped?")
    count, terms = len(values), (errors if _is_unnamed(values) else values).columns
    estimate, between = (
        values.to_numpy().mean(axis=0),
        values.to_numpy().var(axis=0, ddof=1) * (1 + 1 / count),
    )
    total = (errors.to_numpy() ** 2).mean(axis=0) + between
    share = between / np.where(total > 0, total, 1)
    with np.errstate(divide="ignore"):
        observed = np.inf if df is None or np.isinf(df) else (df + 1) / (df + 3) * df * (1 - share)
        freedom = 1 / (share**2 / (count - 1) + 1 / observed)
    reach = stdtrit(freedom, 0.5 + level / 200) * np.sqrt(total)
    return pd.DataFrame(
        {
            "estimate": estimate,
            "stderr": np.sqrt(total),
            "df": freedom,
            "lower": estimate - reach,
            "upper": estimate + reach,
            "missing_information": share + 2 * (1 - share) / (freedom + 3),
        },
        terms,
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_unnamed(frame: pd.DataFrame) -> bool:
    return bool(frame.columns.equals(pd.RangeIndex(frame.shape[1])))


def _by_table(given: Any, name: str) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        given = [row for _, row in given.iterrows()]
    if isinstance(given, str | dict) or not isinstance(given, Iterable):
        raise InputError(f"{name} must be a list with an entry for each filled table.")
    try:
        rows = [pd.Series(row, dtype=float) for row in given]
    except (TypeError, ValueError):
        raise InputError(
            f"Each entry of {name} must be a number, or a Series or vector of numbers."
        ) from None
    if len(rows) < 2:
        raise InputError(f"Pooling needs {name} from at least 2 tables, not {len(rows)}.")
    terms = rows[0].index
    for at, row in enumerate(rows):
        if len(row) != len(terms) or set(row.index) != set(terms):
            raise InputError(
                f"Every table must have the same terms, but the {name} of table {at + 1} have "
                f"{listed(row.index)}, and those of the first {listed(terms)}."
            )
        if not (finite := np.isfinite(row.to_numpy())).all():
            raise InputError(
                f"The {name} of table {at + 1} have no finite value for {listed(row.index[~finite])}."
            )
    return pd.DataFrame(
        [(row if row.index.equals(terms) else row[terms]).to_numpy() for row in rows], None, terms
    )
