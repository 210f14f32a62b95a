"""New rows from a model, in the input's form."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError, whole_number
from ngsi.io.wording import listed
from ngsi.limits import check_memory
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.prepare.closure import round_shares, share_out
from ngsi.matrix.prepare.encoding import SPREADS
from ngsi.matrix.prepare.reach import MARGIN
from ngsi.matrix.prepare.relations import agree
from ngsi.model.distribution import Distribution
from ngsi.model.filling import Fills
from ngsi.model.levels import Levels
from ngsi.model.schema import NewRows, Schema


def sample(
    schema: Schema, distribution: Distribution, n: int, seed: int, given: Mapping[Hashable, Any] | None
) -> Any:
    n, rng = whole_number("n", n), np.random.default_rng([whole_number("seed", seed, least=0), *b"sample"])
    width = len(schema.floors)
    check_memory(8 * 8 * n * width, f"A sample of {n:,} rows")
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"given must be a dict from columns to values, not {type(given).__name__}.")
    fixed = np.full((1, width), np.nan)
    if given:
        row = _given_row(schema, given)
        fixed = Fills.around(schema, row.numbers(), row.table).known
        known = next(row.blocks(settled=fixed, outliers_as_gaps=False))[1]
        _check_formulas(schema, fixed[0])
        linear = distribution.draw(n, rng, known.design, known)
    else:
        # A run of new rows goes through the seasons, and has covariates like any.
        design = np.full((n, len(distribution.row_model.design_root)), np.nan)
        seasons = schema.seasons(np.arange(n, dtype=float))
        design[:, design.shape[1] - seasons.shape[1] :] = seasons
        linear = distribution.draw(n, rng, design)
    numbers = _as_written(schema, linear, fixed, rng)
    # A given 2.5 stays so in a column of integers.
    types, fractions = schema.blank.own_types, fixed[0, : schema.blank.shape[1]] % 1 > 0
    if loose := set(schema.blank.data_positions[fractions].tolist()):
        dtypes = {
            kind: own if kind.kind == "f" else sorted({*own} - loose) for kind, own in types.dtypes.items()
        }
        types = replace(
            types, dtypes=dtypes, array=types.array if np.dtype(types.array).kind == "f" else None
        )
    return replace(schema.blank, own_types=types).drawn(schema.columns(numbers, list(schema.spans)))


def _given_row(schema: Schema, given: Mapping[Hashable, Any]) -> NewRows:
    positions = schema.positions(given, "be given", schema.used)
    if not all(map(pd.api.types.is_scalar, given.values())):
        raise InputError("given takes one value for each column.")
    names = schema.blank.all_columns[schema.used]
    cells = dict(zip(positions, given.values(), strict=True))
    row = pd.DataFrame([[cells.get(at, np.nan) for at in schema.used]]).set_axis(names, axis=1)
    return schema.read(row if schema.blank.has_header else row.set_axis(range(len(names)), axis=1))


def _check_formulas(schema: Schema, fixed: Array) -> None:
    for formula in schema.relations.formulas[: len(schema.encoding.derived.columns)]:
        column, sources = formula.columns[-1], formula.columns[:-1]
        unknown = sources[np.isnan(fixed[sources])]
        if not np.isnan(fixed[column]) and len(unknown) > np.isin(unknown, formula.rough).any():
            raise InputError(
                f"{listed(schema.labels[[column]])} is worked out from {listed(schema.labels[sources])}, so "
                "it can be given only with all but one of those."
            )


def _spread_tops(schema: Schema, values: Array, rng: np.random.Generator) -> None:
    """A skewed column's tail is cut at its reach, where no row lies. Spread that heap over the margin."""
    encoding = schema.encoding
    for at in np.flatnonzero(encoding.is_curved & (encoding.reach[:, 1] < schema.ceilings[encoding.columns])):
        column, top, discrete = encoding.columns[at], encoding.reach[at, 1], encoding.types.is_discrete[at]
        cut = values[:, column] > (1 - 1e-9) * top - discrete * encoding.scale[at]
        spread = rng.uniform(top - MARGIN / (1 + MARGIN) * (top - encoding.reach[at, 0]), top, cut.sum())
        values[cut, column] = (
            Levels.of(schema, int(at)).nearest(spread.clip(max=values[cut, column])) if discrete else spread
        )


def _as_written(schema: Schema, linear: Array, fixed: Array, rng: np.random.Generator) -> Array:
    """Within each column's range, and to as many decimals as the input has."""
    encoding, free = schema.encoding, np.isnan(fixed[0])
    values = encoding.restore(linear)
    if encoding.total is None:
        _spread_tops(schema, values, rng)
    # A draw below a detection limit is not rounded, which could move it to 0 or onto the limit.
    below = (values < schema.limits) & np.isfinite(schema.limits)
    columns = np.nonzero(below)[1]
    too_low = values[below] <= encoding.reach[encoding.column_index[columns], 0]
    undetected = np.where(too_low, schema.limits[columns] * rng.uniform(1e-3, 1, len(columns)), values[below])
    np.clip(values, schema.floors, schema.ceilings, out=values)
    measured = encoding.columns[~encoding.types.is_discrete | encoding.types.has_log_link]
    for column in measured[~np.isnan(schema.decimals[measured])] if encoding.total is None else ():
        values[:, column] = values[:, column].round(int(schema.decimals[column]))
    values[below] = undetected
    values[:, ~free] = fixed[0, ~free]
    if encoding.total is not None:
        drawn = free & (encoding.column_index >= 0) & ~below
        share_out(values, drawn, encoding.total)
        round_shares(values, drawn, schema.decimals)
    if formulas := schema.relations.formulas:
        # Derived columns follow the rounded values. One row alone shows no spread, so the range stands in.
        values[:, encoding.derived.columns[free[encoding.derived.columns]]] = np.nan
        spreads, ends = np.full(values.shape, np.nan), np.array([schema.floors, schema.ceilings])
        spreads[:, encoding.columns] = (
            np.ptp(np.nan_to_num(encoding.reach, posinf=1, neginf=0), axis=1) / SPREADS
        )
        agree(formulas, values, spreads, np.tile(free, (len(values), 1)), ends, schema.decimals)
    return values
