"""A result's gaps drawn together with the parameters, for multiple imputation.

The fit lends the chain its column types, components, order in time and units. Columns without gaps are only
conditioned on, as they stand, since that is how an analysis will take them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.positions import ticks_at, units_at
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.augmentation.sampler import Components, GibbsSampler, RowTies
from ngsi.matrix.augmentation.scales import as_regressors, scales_of, standard
from ngsi.matrix.prepare import amendments
from ngsi.matrix.series.season import waves
from ngsi.model.coding import column_of
from ngsi.model.coding_plan import MOST_LEVELS
from ngsi.model.distribution import Known
from ngsi.model.filling import Fills
from ngsi.model.time_keys import keys_of
from ngsi.progress import steps
from ngsi.record.forecasting import has_order, outage_rows
from ngsi.record.modelling import training_rows
from ngsi.record.record import Record

MOST_COLUMNS, FEWEST_COLUMNS, GROUP_COLUMNS = 100, 12, 30
"""Of a table that gets one whole covariance, and of a group of related columns in a wider one."""
MOST_ORDERED_COLUMNS, ORDERING_ROWS = 3000, 1000
FEWEST_SWEEPS, MOST_SWEEPS, SWEPT_CELLS, BURN_IN = 5, 20, 100_000, 5
"""Between two draws. A small table gets more, and so do the first ``BURN_IN`` draws, which are not kept."""
OVERHEAD_ROWS, ROWS_FOR_A_TERM, MOST_COMPONENTS = 500, 10, 128


def completions(record: Record, fills: Fills, draws: int, rng: np.random.Generator) -> Iterator[Fills]:
    """Copies of the ``fills`` with a draw in every gap, but that categories hold their indicators."""
    with one_thread(), np.errstate(all="ignore"):
        drawn = _drawn_gaps(record, fills, draws, rng)
        # They say only how far each cell may be moved to suit a formula.
        spreads = pd.DataFrame(fills.values).std().to_numpy()[np.nonzero(fills.gaps)[1]]
    for cells in drawn:
        found = fills.copy()
        found.values[found.gaps], found.spreads[found.gaps] = cells, spreads
        yield found


def _drawn_gaps(record: Record, fills: Fills, draws: int, rng: np.random.Generator) -> Array:
    """(draws, gaps)"""
    prepared, known = record.prepared, fills.known
    rows, ties = _ties(record, fills)
    wanted, design = np.asarray(fills.gaps[rows].any(axis=0)), _design(record, rows, ties)
    amendments.as_indicators(known, prepared.choices)
    known[tuple(prepared.outliers.T)] = np.nan
    one_way = [own.columns[-1] for own in record.schema.relations.formulas if own.one_way]
    columns = np.union1d(prepared.columns, np.setdiff1d(prepared.derived.columns, one_way))
    groups, codes = [columns], np.zeros((1, len(rows), 0))
    if len(columns) > np.clip(len(rows) / 2, FEWEST_COLUMNS, MOST_COLUMNS):
        groups, codes = _groups(record), _drawn_codes(record, rows, draws, rng)
    elif ties.units is None and not ties.follows.any():
        ties = replace(ties, components=_components(record, rows, wanted))
    drawn, places = (
        np.tile(fills.values[fills.gaps], (draws, 1)),
        fills.gaps.cumsum().reshape(known.shape) - 1,
    )
    work = (len(rows) + OVERHEAD_ROWS) * max(wanted.sum(), 1)
    sweeps = int(np.clip(SWEPT_CELLS / work, FEWEST_SWEEPS, MOST_SWEEPS))
    for group in (group for group in groups if wanted[group].any()):
        own = group[wanted[group]]
        own = own[np.argsort(np.isnan(known[np.ix_(rows, own)]).sum(axis=0), kind="stable")]
        complete = partial(as_regressors, prepared, fills.values[rows], group[~wanted[group]])
        first = np.hstack([design, complete(logs=True), codes.mean(axis=0)])
        scales = scales_of(prepared, known, rows, own, first, ties)
        # A power needs the logarithms. Elsewhere they only make the line less sure where the gaps lie.
        given = np.hstack([design, complete(logs=any(scale.power != 1 for scale in scales))])
        low, high = (np.column_stack(ends) for ends in zip(*(x.bounds for x in scales), strict=True))
        chain = GibbsSampler(low, high, np.hstack([given, codes.mean(axis=0)]), ties, rng)
        for draw in steps(range(-BURN_IN, draws)):
            terms = np.hstack([given, codes[draw % len(codes)]])
            for _ in range(sweeps):
                chain.sweep(terms)
            for at, scale, latent in zip(own, scales, chain.cells.T, strict=True) if draw >= 0 else ():
                gaps = fills.gaps[rows, at]
                # A category's indicator is known if another cell of its row implies it.
                implied, cells = known[rows[gaps], at], scale.values(latent[gaps])
                drawn[draw, places[rows[gaps], at]] = np.where(np.isnan(implied), cells, implied)
    return drawn


def _ties(record: Record, fills: Fills) -> tuple[Array, RowTies]:
    """The rows that can be filled, in the order of their units and times."""
    rows = np.union1d(np.flatnonzero(record.prepared.row_index >= 0), outage_rows(record))
    positions, is_series = record.timeline.positions[rows], has_order(record)
    units = units_at(positions)
    if record.timeline.unit is None and not is_series:
        # A column that stays the same under some key shows that its rows belong together.
        keyed = (own[rows] for own, _ in fills.constants)
        units = max(keyed, key=np.max, default=units)
        units = np.where(units < 0, units.max() + 1 + np.arange(len(rows)), units)
    order = np.lexsort((positions, units))
    units = np.unique(units[order], return_inverse=True)[1]
    follows = is_series & (np.diff(units, prepend=-1) == 0)
    is_panel = (record.timeline.unit is not None or not is_series) and 0 < units[-1] < len(rows) - 1
    return rows[order], RowTies(follows, units if is_panel else None)


def _design(record: Record, rows: Array, ties: RowTies) -> Array:
    """A constant, the covariates and the seasons, and the set-aside words, which an analysis may use too."""
    table, coding, line = record.table, record.coding, record.timeline
    parts, used = [np.zeros((len(rows), 0))], {own.position for own in (*coding.words, *coding.covariates)}
    if (covariates := coding.design(partial(column_of, table))) is not None:
        parts.append(covariates[rows])
    if line.time is not None or ties.follows.any():
        parts += [waves(record.prepared.periods.frequencies, line.positions[rows])]
        parts += [ticks_at(line.positions[rows])[:, None]]
    room = len(rows) // ROWS_FOR_A_TERM
    for key in keys_of(table):
        is_unit = line.unit is not None and key.name in [own.name for own in line.unit.sources]
        if not is_unit and used.isdisjoint(key.positions):
            words, levels = pd.factorize(key.cells.astype(str).iloc[rows], use_na_sentinel=False)
            if 1 < len(levels) <= min(MOST_LEVELS, room + 1):
                parts, room = [*parts, words[:, None] == np.arange(1, len(levels))], room - len(levels) + 1
    return np.column_stack([np.ones(len(rows)), standard(np.hstack(parts))])


def _components(record: Record, rows: Array, wanted: Array) -> Components | None:
    """The pick's. What it makes of the complete columns is their prior, and the chain learns the rest."""
    if not record.summary.rows.codes.shape[1] or (model := record.distribution.row_model).prior.is_sampled:
        return None
    # Components that differ only in their spread count as one.
    centres, inverse = np.unique(model.prior.gaussians().means[:, 0], axis=0, return_inverse=True)
    if not 1 < len(centres) <= MOST_COMPONENTS or len(rows) < ROWS_FOR_A_TERM:
        return None
    prepared, joins = record.prepared, np.eye(len(centres))[inverse.ravel()]

    def chances(known: Known) -> Array:
        found = np.empty((len(known.cells), len(centres)))
        for some, posterior in record.distribution.condition(known):
            found[some] = posterior.chances() @ joins
        return np.asarray(found[prepared.row_index[rows]])

    known, hidden = training_rows(prepared, np.arange(len(prepared.rows))), wanted[prepared.columns]
    before = known._replace(cells=np.where(hidden, np.nan, known.cells), below=known.below & ~hidden)
    axes, lengths, _ = np.linalg.svd((centres - centres.mean(axis=0)) @ model.loadings.T, full_matrices=False)
    places = axes[:, lengths >= 1e-6 * lengths[0]][:, : len(rows) // ROWS_FOR_A_TERM] * np.sqrt(len(centres))
    return Components(places, np.log(chances(before) + 1e-4), chances(known).argmax(axis=1))


def _groups(record: Record) -> list[Array]:
    """Of the columns that have most in common beyond the pick's codes."""
    prepared, summary = record.prepared, record.summary
    size = np.clip(len(prepared.rows) // ROWS_FOR_A_TERM, FEWEST_COLUMNS // 2, GROUP_COLUMNS)
    if len(columns := prepared.columns) <= MOST_ORDERED_COLUMNS:
        some = evenly(len(prepared.rows), ORDERING_ROWS)
        cells, codes = (
            training_rows(prepared, some).cells,
            np.column_stack([summary.rows.codes[some], some * 0 + 1]),
        )
        filled = np.where(np.isnan(cells), np.nan_to_num(np.nanmean(cells, axis=0)), cells)
        left = np.where(np.isnan(cells), 0, filled - codes @ np.linalg.lstsq(codes, filled)[0])
        left /= np.linalg.norm(left, axis=0) + 1e-300
        links = np.abs(left.T @ left)[np.triu_indices(len(columns), 1)]
        # Columns that were put together for a chance likeness would seem to predict each other.
        distances = np.where(len(some) * links**2 > 2 * np.log(len(links)), 1 - links.clip(max=1), 1)
        columns = columns[leaves_list(linkage(distances, "average"))]
    return np.array_split(columns, -(-len(columns) // size))


def _drawn_codes(record: Record, rows: Array, draws: int, rng: np.random.Generator) -> Array:
    """(draws, rows, size), about standard. An empty row has the average."""
    prepared, codes = record.prepared, record.summary.rows.codes
    if not codes.shape[1]:
        return np.zeros((1, len(rows), 0))
    distribution = record.distribution
    found = np.empty((draws, len(codes), distribution.row_model.loadings.shape[1]))
    for some, posterior in distribution.condition(training_rows(prepared, np.arange(len(codes)))):
        found[:, some] = posterior.drawn_codes(draws, rng)
    found = standard(found.reshape(-1, found.shape[2])).reshape(draws, len(codes), -1)
    return np.asarray(found[:, prepared.row_index[rows]] * (prepared.row_index[rows] >= 0)[:, None])
