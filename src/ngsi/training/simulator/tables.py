"""How often each kind of table comes. These weights are the Judge's prior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ngsi.matrix.algebra.arrays import Shape
from ngsi.matrix.columns.simulation import as_types
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.training.simulator import continua, curves, groups, parts
from ngsi.training.simulator.formulas import drawn, named_structure, planted_structure
from ngsi.training.simulator.hard_cases import hard_case
from ngsi.training.simulator.margins import recorded
from ngsi.training.simulator.planted import Planted, one_of, whole
from ngsi.training.simulator.series import sensors, series, spells, trends
from ngsi.training.simulator.storage import batched, by_size, stored, with_replicates

Rng = np.random.Generator

CROSS_SECTIONS: dict[Callable[[Rng, Shape], Planted], float] = {
    continua.noise: 8,
    continua.factors: 18,
    curves.line_or_sheet: 5,
    parts.blends: 1.5,
    continua.geometry: 2.5,
    continua.measurements: 8,
    continua.repeated_measures: 2,
    continua.experiment: 2,
    groups.blurred_classes: 5,
    groups.untidy_groups: 18,
    groups.round_groups: 15,
    groups.shaped_groups: 13,
    groups.latent_classes: 4,
}
MOST_CELLS = 16_000


def _shape(rng: Rng) -> Shape:
    rows = whole(rng, *one_of(rng, {(12, 40): 8, (40, 130): 30, (130, 700): 52, (700, 2000): 7}))
    columns = whole(rng, *one_of(rng, {(2, 4): 12, (4, 16): 55, (16, 45): 25, (45, 200): 8}))
    return rows, min(columns, MOST_CELLS // rows)


def cross_section(rng: Rng) -> Planted:
    kind = one_of(rng, CROSS_SECTIONS)
    planted = kind(rng, _shape(rng))
    return planted if kind is groups.latent_classes else recorded(rng, planted)


def independent_rows(rng: Rng) -> Planted:
    """Any table that has a true structure and no order."""
    return one_of(rng, {cross_section: 70, hard_case: 14})(rng)


def _formula(rng: Rng, allows: Callable[[Structure], bool] = lambda _: True) -> Planted:
    while not allows(truth := (named_structure if rng.random() < 0.75 else planted_structure)(rng)):
        pass
    planted = drawn(truth, rng, small=(small := rng.random() < 0.4))
    if not small or rng.random() < 0.7:
        return planted
    types = [str(rng.choice(["binary", "ordinal", "count", "positive"]))] * planted.values.shape[1]
    return replace(planted, values=as_types(np.nan_to_num(planted.values), types, rng))


def _series(rng: Rng) -> Planted:
    rows, columns = _shape(rng)
    return recorded(rng, series(rng, (max(rows, 20), columns if rng.random() < 0.85 else 1)))


def any_table(rng: Rng) -> Planted:
    kind = one_of(rng, {"cross-section": 53, "stored": 10, "formula": 29, "series": 6, "one column": 2})
    if kind == "stored":
        return stored(rng, cross_section(rng))
    if kind == "one column":
        return recorded(rng, continua.noise(rng, (_shape(rng)[0], 1)))
    planted = {"cross-section": cross_section, "formula": _formula, "series": _series}[kind](rng)
    return replace(planted, has_dates=rng.random() < (0.5 if kind == "series" else 0.12))


def undated_table(rng: Rng) -> tuple[Planted, bool]:
    """And whether its rows are a series. Tables are far more often stored by something else."""
    kind = one_of(rng, {"series": 18, "formula": 10, "places": 2, "cross-section": 70})
    if kind == "series":
        return _series(rng), True
    if kind == "formula":
        return _formula(rng, lambda truth: "row" in ordered_axes(truth)), True
    if kind == "places":
        # Countries that are listed from north to south change as gradually as any series.
        return replace(_series(rng), has_names=True), False
    return replace(_in_storage(rng), has_names=rng.random() < 0.1), False


def volatile_series(rng: Rng) -> tuple[Planted, bool]:
    return spells(rng, (whole(rng, 120, 1500), whole(rng, 2, 120))), True


def recurring_states(rng: Rng) -> tuple[Planted, bool]:
    """They jump as stored batches do, but come back again and again."""
    return replace(sensors(rng), has_dates=False), True


def shifting_states(rng: Rng) -> tuple[Planted, bool]:
    """One prevails early and another late, so that at first sight they are two stored blocks."""
    return replace(sensors(rng, 20, rng.uniform(0.4, 1.2)), has_dates=False), True


def short_trends(rng: Rng) -> tuple[Planted, bool]:
    """And their nearest rival, a table of sizes that is sorted by one of them."""
    shape = whole(rng, 20, 100), whole(rng, 3, 12)
    if rng.random() < 0.65:
        return trends(rng, shape), True
    values = by_size(rng, shape).values
    return Planted(values[values[:, 0].argsort()], None), False


def _in_storage(rng: Rng) -> Planted:
    kind = one_of(
        rng, {"shuffled": 6, "formula": 1, "sorted": 21, "by size": 7, "batched": 25, "replicates": 12}
    )
    if kind == "formula":
        return _formula(rng, lambda truth: "row" not in ordered_axes(truth))
    if kind in ("shuffled", "sorted"):
        return stored(rng, cross_section(rng)) if kind == "sorted" else cross_section(rng)
    shape = _shape(rng)
    if kind == "by size":
        return recorded(rng, by_size(rng, (min(shape[0], whole(rng, 15, 400)), shape[1])))
    rows = one_of(rng, {continua.noise: 1, continua.factors: 1, continua.measurements: 1})(rng, shape)
    return recorded(rng, (batched if kind == "batched" else with_replicates)(rng, rows))


def as_frame(rng: Rng, planted: Planted) -> pd.DataFrame:
    """Most tables name their columns, unless those have an order."""
    frame, axes = pd.DataFrame(planted.values), ordered_axes(planted.structure or G)
    if "column" not in axes and rng.random() < (0.4 if axes else 0.8):
        frame.columns = _words(rng, frame.shape[1])
    if planted.has_names:
        frame.index = _words(rng, len(frame))
    if planted.has_dates:
        frame.index = pd.date_range("2001-01-01", periods=len(frame))
    if planted.blocks is not None:
        frame["kept with"] = _words(rng, planted.blocks.max() + 1)[planted.blocks]
    return frame


def _words(rng: Rng, count: int) -> pd.Index:
    return pd.Index(["".join(letters) for letters in rng.choice(list("bcfgjkqvxz"), (count, 12))])
