"""From a finished analysis to the parts of its ``Model``, which keep nothing of any one row."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ngsi.io.table import Table
from ngsi.matrix.algebra.arrays import Array, dense, evenly
from ngsi.matrix.algebra.lazy import DENSE, row_blocks
from ngsi.matrix.columns.survey import zero_floors
from ngsi.matrix.fit.shaped import Start
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.judge.forms import takes_shapes
from ngsi.matrix.outcome import Summary
from ngsi.matrix.prepare.non_detects import least_limits
from ngsi.matrix.prepare.outliers import OutlierScreen
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.registry import ordered_axes, root_rule, size_names
from ngsi.matrix.series.season import waves
from ngsi.model.coding import Coding
from ngsi.model.distribution import Distribution, Known
from ngsi.model.reading import Reading
from ngsi.model.relations import Relations
from ngsi.model.schema import Schema
from ngsi.model.timeline import Timeline
from ngsi.model.timing import Timing
from ngsi.saved import Saved

MOST_DECIMALS, MOST_LEVELS = 6, 20
SAMPLED_CELLS, FEWEST_ROWS, MOST_ROWS = 100_000, 200, 2000
SURVEYED_CELLS, PLACED_CELLS = 25_000_000, 500_000
FEWEST_MEMBERS = 3.5
"""A cluster of fewer rows would give them away. Its prior weight counts one row more than it has."""


@dataclass(frozen=True)
class Calibrated(Saved, saved_as="calibrated"):
    distribution: Distribution
    reading: Reading


def schema_of(table: Table, coding: Coding, modelled: Table, prepared: Prepared, line: Timeline) -> Schema:
    floors, ceilings, decimals = extents(modelled, prepared)
    return Schema(
        _blank(table, coding),
        coding,
        {coded.position: coded.examples(table) for coded in coding.words},
        _wave_terms(prepared, sum(coded.width for coded in coding.covariates)),
        prepared.encoding,
        None,
        floors,
        ceilings,
        decimals,
        least_limits(prepared.non_detects, modelled.shape[1]),
        Timing.of(line),
        Relations.of(table, coding, modelled, prepared, decimals, line.unit),
    )


def extents(modelled: Table, prepared: Prepared) -> tuple[Array, Array, Array]:
    """The least and the most that each column can hold, and its decimals."""
    width = modelled.shape[1]
    rows = evenly(modelled.shape[0], max(SURVEYED_CELLS // width, FEWEST_ROWS))
    lowest, counts, decimals = np.full(width, np.inf), np.zeros(width), np.zeros(width)
    highest = -lowest
    for block in row_blocks(rows, width):
        cells = prepared.known(modelled.values[rows[block]])
        lowest, counts = np.fmin(lowest, np.fmin.reduce(cells)), counts + (~np.isnan(cells)).sum(axis=0)
        highest = np.fmax(highest, np.fmax.reduce(cells))
        for places in range(MOST_DECIMALS + 1):
            own = cells[:, decimals == places]
            decimals[decimals == places] += (np.abs(own - own.round(places)) > 1e-12 * np.abs(own)).any(
                axis=0
            )
    limits, steps = least_limits(prepared.non_detects, width), np.zeros(width)
    steps[prepared.columns] = prepared.steps * prepared.scale * ~prepared.is_curved
    # A vote or a rating cannot lie beyond the ends of its scale.
    on_scale = (highest / 2 - lowest / 2 < MOST_LEVELS / 2 * steps) & np.isinf(limits)
    ceilings = np.where(on_scale, highest, np.inf)
    if prepared.log_shift is None and prepared.total is None:
        ceilings[prepared.columns] = np.fmin(ceilings[prepared.columns], prepared.types.limits[:, 1])
    decimals[decimals > MOST_DECIMALS] = np.nan
    floors = zero_floors(np.minimum(lowest, _lowest_reach(prepared)), counts)
    return np.where(on_scale, lowest, floors), ceilings, decimals


def _wave_terms(prepared: Prepared, covariates: int) -> Array:
    """A typed fit standardises its waves and leaves out the flat ones; some periods are not fitted at all."""
    frequencies = prepared.periods.frequencies
    if prepared.season is not None:
        return np.eye(2 * len(frequencies) + 1)[:, :-1]
    if prepared.observation is None or prepared.positions is None:
        return np.zeros((2 * len(frequencies) + 1, 0))
    rows = evenly(len(prepared.rows), 10 * MOST_ROWS)
    own = np.column_stack([waves(frequencies, prepared.positions[rows]), np.ones(len(rows))])
    return np.asarray(np.linalg.lstsq(own, prepared.observation.design[rows, covariates:], rcond=1e-6)[0])


def _lowest_reach(prepared: Prepared) -> Array:
    """A negative value that the survey's rows missed still shows in the column's reach."""
    lowest = np.full(len(prepared.constants), np.inf)
    lowest[prepared.columns] = np.where(np.isfinite(prepared.reach[:, 0]), prepared.reach[:, 0], np.inf)
    return lowest if len(prepared.row_index) * len(lowest) > SURVEYED_CELLS else lowest + np.inf


def _blank(table: Table, coding: Coding) -> Table:
    used = {coded.position for coded in (*coding.words, *coding.covariates)}
    unused = sorted(table.set_aside.keys() - used)
    names, kind = table.all_columns, table.frame_kind
    if kind is not None:
        kind = kind.of_schema(kind.library, kind.lazy, kind.without(list(map(str, names[unused]))).schema())
    if unused and table.has_header:
        hidden = ("",) * names.nlevels if names.nlevels > 1 else ""
        names = pd.Index([hidden if at in unused else name for at, name in enumerate(names)], name=names.name)
    return Table(
        np.empty((0, table.shape[1])),
        pd.RangeIndex(0),
        names[table.data_positions],
        is_frame=table.is_frame,
        is_vector=table.is_vector,
        input_columns=names,
        set_aside={at: pd.Series([], dtype=float) for at in table.set_aside},
        has_header=table.has_header,
        paths=table.paths,
        missing=table.missing,
        frame_kind=kind,
        own_types=table.own_types.without(list(table.own_types.cells)),
    )


def screen_of(prepared: Prepared, modelled: Table) -> OutlierScreen | None:
    measured = np.flatnonzero(prepared.types.is_measured & ~prepared.types.is_cut)
    if not isinstance(prepared.values, DENSE) or len(measured) < 2:
        return None
    most, (lines, columns) = max(SURVEYED_CELLS // len(prepared.columns), FEWEST_ROWS), prepared.outliers.T
    rows = np.union1d(evenly(len(prepared.rows), most), prepared.row_index[lines][:most])
    cells = whole = training_rows(prepared, rows).cells
    if len(lines := lines[:most]):
        whole, at = cells.copy(), (np.arange(len(lines)), prepared.column_index[columns[:most]])
        given = prepared.from_units(prepared.known(modelled.values[lines])[:, prepared.columns])
        whole[np.searchsorted(rows, prepared.row_index[lines]), at[1]] = given[at]
    return OutlierScreen.of(cells, whole, measured)


def training_rows(prepared: Prepared, rows: Array) -> Known:
    """Some prepared rows as a model sees them: with their seasons and their own scales left in."""
    blocks = row_blocks(rows, len(prepared.columns))
    cells = np.concatenate([dense(prepared.values[rows[block]]) for block in blocks])
    design = np.zeros((len(rows), 0))
    if prepared.row_divisors is not None:
        cells *= prepared.row_divisors[rows, None]
    if prepared.observation is not None:
        design = prepared.observation.design[rows]
    elif prepared.season is not None and prepared.positions is not None:
        design = waves(prepared.season.frequencies, prepared.positions[rows])
        cells += prepared.season_of(rows)
    below, (lines, columns, _) = np.zeros(cells.shape, bool), prepared.censored_cells()
    places = pd.Index(rows).get_indexer(lines)
    below[places[places >= 0], columns[places >= 0]] = True
    return Known(cells, design, below)


def distribution_of(prepared: Prepared, row_model: RowModel) -> Distribution:
    """The fit, with what the preparation took out of the cells put back."""
    if prepared.season is not None:
        row_model = row_model.with_season(prepared.season.coefficients)
    share = FEWEST_MEMBERS / len(prepared.rows)
    row_model = row_model.with_rare_centres_moved(share)
    return Distribution(
        prepared.encoding, replace(row_model, row_scale=prepared.row_scale), least_share=share
    )


def warped(prepared: Prepared, summary: Summary, row_model: RowModel) -> Distribution:
    """With the columns' warps."""
    known = training_rows(prepared, _sampled_rows(prepared, summary))
    return distribution_of(prepared, row_model).calibrated(known, np.random.default_rng([0, *b"warps"]))


def calibrated(
    prepared: Prepared, summary: Summary, row_model: RowModel, distribution: Distribution, place: bool
) -> tuple[Summary, Calibrated]:
    """The row model's distribution, read as the summary is. With ``place`` it gives the summary's rows."""
    rows = _sampled_rows(prepared, summary)
    if root_rule(summary.structure):
        # Its codes are shown as they are, and a few rows tell their signs.
        rows = rows[evenly(len(rows), FEWEST_ROWS)]
    codes = _codes(distribution, prepared, np.arange(len(prepared.rows)) if place else rows)
    reading = Reading.matching(summary, rows, {name: codes[name][rows] for name in codes} if place else codes)
    if reading.source == "memberships":
        moved = distribution.row_model.loadings - row_model.loadings
        if moved.any():
            reading = replace(reading, loadings=reading.loadings + moved @ reading.maps["memberships"][:-1])
    if place:
        summary, reading = _with_rows_placed(summary, reading, codes)
    return summary, Calibrated(distribution, reading)


def _codes(distribution: Distribution, prepared: Prepared, rows: Array) -> dict[str, Array]:
    blocks = row_blocks(rows, len(prepared.columns))
    found = [distribution.codes(training_rows(prepared, rows[block])) for block in blocks]
    return {name: np.concatenate([own[name] for own in found]) for name in found[0]}


def _sampled_rows(prepared: Prepared, summary: Summary) -> Array:
    """With one of every group."""
    most = int(np.clip(SAMPLED_CELLS // len(prepared.columns), FEWEST_ROWS, MOST_ROWS))
    rows = evenly(len(prepared.rows), max(most, 3 * summary.rows.codes.shape[1]))
    surest = [part.argmax(axis=0) for part in summary.rows.parts.values()]
    return np.unique(np.concatenate([rows, *surest]))


def places_rows(prepared: Prepared, summary: Summary, row_model: RowModel) -> bool:
    """Not in a series, whose rows inform each other, nor where there are too many codes to list them all.

    A rule that stands alone goes on to large tables, unless each cell needs a site under many components.
    """
    is_alone, is_costly = (
        bool(root_rule(summary.structure)),
        row_model.prior.is_screened and bool(prepared.observation),
    )
    return (
        bool(summary.rows.codes.shape[1])
        and "row" not in ordered_axes(summary.structure)
        and (is_alone or not row_model.prior.is_sampled)
        and math.prod(prepared.values.shape)
        <= (SURVEYED_CELLS if is_alone and not is_costly else PLACED_CELLS)
    )


def _with_rows_placed(summary: Summary, reading: Reading, codes: dict[str, Array]) -> tuple[Summary, Reading]:
    columns = summary.columns
    if "memberships" in reading.maps:
        order = np.argsort(-reading.shown(codes)["memberships"].sum(axis=0), kind="stable")
        reading = reading.reordered(order)
        if reading.source == "memberships":
            columns = replace(columns, codes=columns.codes[:, order])
    return replace(summary, rows=reading.side(summary.rows, codes), columns=columns), reading


def refitted(
    prepared: Prepared, summary: Summary, seed: int, like: Distribution | None = None, *, hurry: bool = False
) -> RowModel:
    """The summary's model, fitted again. Clusters with shapes start from those of ``like``, or the rows'."""
    start, (codes, memberships) = None, (summary.rows.codes, summary.rows.memberships)
    if like is not None:
        start = _components(prepared, like)
    elif (
        memberships is not None and takes_shapes(summary.structure) and not np.array_equal(codes, memberships)
    ):
        start = Start(memberships, np.eye(memberships.shape[1]))
    sizes = {name: size for name, size in summary.sizes.items() if name in size_names(summary.structure)}
    fit = fit_whole(
        prepared.values,
        summary.structure,
        seed=seed,
        sizes=sizes,
        start=start,
        hurry=hurry,
        **prepared.setting,
    )
    return fit.row_model()


def _components(prepared: Prepared, fitted: Distribution) -> Start | None:
    """The rows' places among the components of shaped clusters, if the fit has such."""
    if (ungrouped := fitted.row_model.prior.ungrouped()) is None:
        return None
    prior, joins = ungrouped
    apart = replace(fitted.row_model, prior=prior)
    found = replace(fitted, row_model=apart).codes(training_rows(prepared, np.arange(len(prepared.rows))))
    return Start(found.get("memberships", np.ones((len(prepared.rows), 1))), joins)
