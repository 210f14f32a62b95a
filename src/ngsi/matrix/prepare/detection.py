"""Gives each column its type, and checks the declared ones. The answer holds for every candidate."""

from __future__ import annotations

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import Dense, ends, part
from ngsi.matrix.columns.category import CATEGORY
from ngsi.matrix.columns.survey import Statistics, Survey
from ngsi.matrix.columns.types import ColumnTypes
from ngsi.matrix.prepare.screening import Places, column_blocks, columns_where, distinct_values, sample_rows


def find_types(
    values: Dense,
    steps: Array,
    types: ColumnTypes,
    sticks: Array,
    shares: bool,
    undetected: Array,
    limit: Array,
) -> tuple[ColumnTypes, Array]:
    """Completes the declared ``types``, in place, and gives each column's unit under its type.

    ``sticks`` marks the columns of categories. ``undetected`` is each column's share of non-detects, which
    are gaps here, and ``limit`` its least.
    """
    low, high = ends(values)
    sample = sample_rows(values)
    # A computed spread or difference can come out a rounding error below 0.
    rounded = (low < 0) & ((sample > -1e6 * low.clip(-1e300)).mean(axis=0) > 0.25)
    if rounded.any():
        low = np.where(rounded, 0, low)
        sample = np.maximum(sample, low)
    ordered = np.sort(sample, axis=0)
    blocks = [Statistics.of(ordered[:, block]) for block in column_blocks(values.shape[1])]
    statistics, free = Statistics(*map(np.concatenate, zip(*blocks, strict=True))), ~types.declared & ~sticks
    survey = Survey(sample, ordered, statistics, low, high, steps, free, shares, undetected, limit)
    types.assign(sticks, CATEGORY)
    for kind in types.legend:
        types.assign(kind.detect(survey) & survey.telling, kind)
    for kind in types.legend:
        kind.fit(types, survey)
    _set_levels(types, values)
    units = np.ones(len(steps))
    for kind in types.legend:
        if (own := types.are(kind)).any():
            types.limits[own], units[own] = kind.limits(types, survey)[own], kind.units(types, survey)[own]
    return types, units


def _set_levels(types: ColumnTypes, values: Dense) -> None:
    dummies = np.flatnonzero(types.where(lambda kind: kind.has_dummies))
    found = {int(column): np.array([0.0, 1.0]) for column in dummies}
    for column, levels in _levels(values, types, types.is_scale).items():
        # The sample may have missed some of its values.
        while len(levels) > types[column].most_levels and (wider := types[column].wider):
            types.assign(column, wider)
        if types[column].is_scale:
            found[column] = levels
    types.levels = np.zeros((len(types.kinds), max(map(len, found.values()), default=2)))
    for column, levels in found.items():
        types.levels[column] = np.pad(levels, (0, types.levels.shape[1] - len(levels)), "edge")


def _levels(values: Dense, types: ColumnTypes, own: Array) -> dict[int, Array]:
    """Of some columns, as far as it takes to show that one has too many. Each look is a pass."""
    if not own.any():
        return {}
    columns, most = np.flatnonzero(own), max(kind.most_levels for kind in types.legend)
    return dict(zip(columns.tolist(), distinct_values(part(values, columns=columns), most + 1), strict=True))


def check_declared(values: Dense, types: ColumnTypes, places: Places, *, fitted: bool = False) -> None:
    """Refuse a value that its column's declared type cannot hold. ``fitted`` types have their levels."""
    checked = types.declared & ~types.is_plain
    for column in np.flatnonzero(checked if fitted else _contradicting(values, types, checked)).tolist():
        cells, kind = values[:, column], types[column]
        seen = ~np.isnan(cells)
        if not kind.most_levels:
            wrong, holds = kind.refuses(cells), kind.holds
        elif fitted:
            wrong, holds = ~np.isin(cells, types.levels[column]), "only the values that it was fitted to"
        else:
            distinct, uses = np.unique(cells[seen], return_counts=True)
            wrong = ~np.isin(cells, distinct[np.argsort(-uses, kind="stable")[: kind.most_levels]])
            holds = f"at most {kind.most_levels} different values"
        if (wrong := wrong & seen).any():
            row = int(wrong.argmax())
            raise InputError(
                f"The value {cells[row]:.15g} at {places.cell(row, column)} contradicts the declared type: "
                f"a column of type {kind.name} holds {holds}. If it stands for a gap, name it with the "
                "missing option."
            )


def _contradicting(values: Dense, types: ColumnTypes, checked: Array) -> Array:
    """The columns that hold a wrong value. Those of a type are looked at together, as each look is a pass."""
    wrong = np.zeros(len(checked), bool)
    for kind in types.legend:
        if not kind.most_levels and (own := checked & types.are(kind)).any():
            wrong[own] = columns_where(part(values, columns=own), kind.refuses)
    for column, levels in _levels(values, types, checked & types.is_scale).items():
        wrong[column] = len(levels) > types[column].most_levels
    return wrong
