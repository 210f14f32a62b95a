"""The public verbs: discover, fit, simulate and load."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np

from ngsi.analysis import analyse
from ngsi.errors import InputError, whole_number
from ngsi.io.table import ColumnNames, as_names
from ngsi.limits import check_size
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import TYPES
from ngsi.matrix.columns.simulation import as_types
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.rules.simulation import Simulator
from ngsi.model.model import Model
from ngsi.options import number, one_of
from ngsi.progress import stage
from ngsi.record.record import Record
from ngsi.record.released import opened
from ngsi.result import FilePath, Result
from ngsi.store.file import read


def discover(
    data: Any,
    *,
    seed: int = 0,
    depth: int = 3,
    guider: FilePath | None = "default",
    beam: int | None = None,
    missing: float | Iterable[float] | None = None,
    drop: ColumnNames = None,
    types: str | Mapping[Any, str] = "auto",
    categories: ColumnNames | bool = None,
    covariates: ColumnNames = None,
    time: Hashable | None = None,
    unit: ColumnNames = None,
    log: bool = False,
    scale: str = "auto",
    order: str = "auto",
    time_limit: float | None = None,
    n_jobs: int | None = None,
    repeats: int = 1,
) -> Result:
    """Search for the structure that best predicts held-out rows and columns, and fit it to all the data.

    Args:
        data: An array, a DataFrame or a scipy.sparse matrix. NaN is missing; in a sparse matrix absent is 0.
        seed: The same data, options and seed give the same result.
        depth: The most productions in a structure.
        guider: "default", "cnn", a weights file, or None for exhaustive search.
        beam: The structures kept at each level; None lets the search decide.
        missing: A further value that means missing, or several.
        drop: Columns to leave out, by label.
        types: "auto", one type for every column, or ``{column: type}`` on top of "auto". The types are
            "continuous", "positive", "binary", "ordinal", "category" and "count".
        categories: Text columns to model, by label, or True for all that hold a few repeated words.
        covariates: Columns, numeric or text, whose effect is fitted and kept out of the structure.
        time: The column of dates or times. By default dates that are regular or in order.
        unit: The column, or columns, that name each series of a panel. By default those that the dates need.
        log: Whether to model the logarithm of the data, with every column continuous.
        scale: "auto" decides whether the columns share a unit; or "columns", "global" or "none".
        order: Which axes may hold a chain: "auto", "rows", "columns", "both" or "none".
        time_limit: Seconds after which the best structure so far is returned, marked incomplete.
        n_jobs: Parallel fits, as in scikit-learn. ``joblib.parallel_config`` is honoured.
        repeats: Search this many times, from ``seed`` upward, and return the commonest pick.
            ``Result.stability`` says how the picks fell.

    Raises:
        InputError: If the data or an option is unusable.
    """
    record = analyse(
        data,
        seed=seed,
        depth=depth,
        guider=guider,
        beam=beam,
        missing=missing,
        drop=drop,
        types=types,
        categories=categories,
        covariates=covariates,
        time=time,
        unit=unit,
        log=log,
        scale=scale,
        order=order,
        time_limit=time_limit,
        n_jobs=n_jobs,
        repeats=repeats,
    )
    return Result(record)


def fit(
    data: Any,
    structure: str | Structure,
    *,
    sizes: int | Mapping[str, int] | None = None,
    seed: int = 0,
    missing: float | Iterable[float] | None = None,
    drop: ColumnNames = None,
    types: str | Mapping[Any, str] = "auto",
    categories: ColumnNames | bool = None,
    covariates: ColumnNames = None,
    time: Hashable | None = None,
    unit: ColumnNames = None,
    log: bool = False,
    scale: str = "auto",
) -> Result:
    """Fit one given structure, such as ``"(CG+G)G+G"``, and score it against ``G``.

    ``sizes`` fixes some of "rank", "row_clusters", "column_clusters", "row_features", "column_features",
    "regimes" and "parts"; a plain number fixes the outermost of them. Sizes that are not fixed are chosen
    from the data. The other arguments are those of ``discover``.
    """
    given = str(parse(structure))
    record = analyse(
        data,
        structure=given,
        sizes=sizes,
        seed=seed,
        missing=missing,
        drop=drop,
        types=types,
        categories=categories,
        covariates=covariates,
        time=time,
        unit=unit,
        log=log,
        scale=scale,
    )
    return Result(record)


def load(path: FilePath) -> Any:
    """The ``Result`` or the ``Model`` that was saved to a file. Nothing in the file is run as code."""
    found = read(path, opened)
    if not isinstance(found, Record | Model):
        raise InputError(f"{path} is not a saved ngsi result or model.")
    return Result(found) if isinstance(found, Record) else found


@overload
def simulate(
    structure: str | Structure,
    *,
    shape: tuple[int, int] = ...,
    size: int = ...,
    noise: float = ...,
    seed: int = ...,
    types: str | Sequence[str] | Mapping[int, str] = ...,
    return_components: Literal[False] = ...,
) -> Array: ...
@overload
def simulate(
    structure: str | Structure,
    *,
    shape: tuple[int, int] = ...,
    size: int = ...,
    noise: float = ...,
    seed: int = ...,
    types: str | Sequence[str] | Mapping[int, str] = ...,
    return_components: Literal[True],
) -> tuple[Array, dict[str, Array]]: ...
def simulate(
    structure: str | Structure,
    *,
    shape: tuple[int, int] = (200, 200),
    size: int = 10,
    noise: float = 1.0,
    seed: int = 0,
    types: str | Sequence[str] | Mapping[int, str] = "continuous",
    return_components: bool = False,
) -> Array | tuple[Array, dict[str, Array]]:
    """Draw a matrix from a structure: a signal of variance 1 plus Gaussian noise of variance ``noise``.

    ``size`` is every rank and number of clusters or features. ``G`` and ``s(...)`` have no noise term, and
    take none. With ``return_components``, returns the matrix and a dict of what was planted: "signal", and
    where they exist "row_factors", "column_factors", "row_clusters", "row_shares" and so on. ``types`` is
    one type, several that are dealt to the columns in turn, or ``{position: type}``; the signal is then
    latent.
    """
    parsed = parse(structure)
    if np.ndim(shape) != 1 or len(shape) != 2:
        raise InputError(f"shape must be a pair (rows, columns), not {shape!r}.")
    rows, columns = (whole_number("Each side of shape", side) for side in shape)
    if not 0 <= number("noise", noise) < math.inf:
        raise InputError(f"noise is a variance, so it must be finite and at least 0, not {noise!r}.")
    size = whole_number("size", size)
    check_size((max(rows, size), max(columns, size)), source="the simulation")
    simulator = Simulator(np.random.default_rng(whole_number("seed", seed, least=0)), size)
    if isinstance(types, Mapping):
        if stray := types.keys() - range(columns):
            raise InputError(
                f"types names the column {stray.pop()!r}, but they are numbered 0 to {columns - 1}."
            )
        types = [types.get(column, "continuous") for column in range(columns)]
    kinds = as_names(types) or ["continuous"]
    for kind in kinds:
        one_of("A type", kind, TYPES)
    kinds = [kinds[column % len(kinds)] for column in range(columns)]
    with stage("Simulating"):
        values = simulator.draw(parsed, (rows, columns), float(noise))
        values = as_types(values, kinds, simulator.rng, simulator.blend(parsed))
    return (values, simulator.planted(parsed)) if return_components else values
