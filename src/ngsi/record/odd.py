"""The rows and the cells of a result that are most surprising."""

from __future__ import annotations

from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri

from ngsi.errors import InputError, whole_number
from ngsi.matrix.algebra.arrays import Array, dense, evenly
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.algebra.positions import units_at
from ngsi.matrix.generative.reference import Groups
from ngsi.matrix.prepare.amendments import dense_copy
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.series.season import season_drift
from ngsi.model.coding import column_of
from ngsi.model.odd import NEIGHBOURS, NormalScale, Scored, Usual, beside
from ngsi.progress import stage, steps
from ngsi.record.memory import remembered
from ngsi.record.modelling import training_rows
from ngsi.record.record import Record
from ngsi.record.usual import chained_axis, sampled_rows, usual_of
from ngsi.record.window import some_rows

MOST_CELLS, KEPT_CELLS = 2_000_000_000, 1000
CALIBRATED_CELLS, CALIBRATED_ROWS = 100_000, 500
"""Enough to choose among spreads that lie a fifth apart."""
_NODES = ndtri((np.arange(20) + 0.5) / 20)


class _Surprises(NamedTuple):
    of_rows: Array
    """By prepared row, and NaN for one that was not examined."""
    rows: Array
    columns: Array
    of_cells: Array
    """Of the most surprising, in order, which lie in those prepared rows and columns."""


def odd_rows(record: Record) -> pd.Series:
    return _ranked_rows(record, _surprises(record, 0, None), record.table.row_labels)


def odd_cells(record: Record, n: int) -> pd.DataFrame:
    return odd_rows_and_cells(record, whole_number("n", n))[1]


def odd_rows_and_cells(
    record: Record, n: int, most_rows: int | None = None, labels: pd.Index | None = None
) -> tuple[pd.Series, pd.DataFrame]:
    """With ``most_rows``, only a sample of a longer table is examined, and the rows with cell outliers."""
    found = _surprises(record, max(2 * n, KEPT_CELLS), most_rows)
    labels = record.table.row_labels if labels is None else labels
    return _ranked_rows(record, found, labels), _ranked_cells(record, found, n, labels)


def _ranked_rows(record: Record, found: _Surprises, labels: pd.Index) -> pd.Series:
    index = record.prepared.row_index
    surprise = pd.Series(np.where(index >= 0, found.of_rows[index], np.nan), labels, name="surprise")
    return surprise.sort_values(ascending=False, kind="stable")


@stage("Describing the odd cells")
def _ranked_cells(record: Record, found: _Surprises, n: int, labels: pd.Index) -> pd.DataFrame:
    prepared, table, coding = record.prepared, record.table, record.coding
    _, rows, columns, surprise = found
    # All the indicators of a category are one cell of the input.
    positions = np.concatenate(
        [table.data_positions, *(np.full(len(span), coded.position) for coded, span in coding.spans(table))]
    ).astype(int)
    places = pd.DataFrame({"row": rows, "position": positions[prepared.columns[columns]]})
    kept = places.drop_duplicates().index[:n]
    lines, at = np.unique(rows[kept], return_inverse=True)
    wanted = np.zeros((len(lines), len(prepared.columns)), bool)
    wanted[at, columns[kept]] = True
    rows, columns, surprise = rows[kept], prepared.columns[columns[kept]], surprise[kept]
    with np.errstate(all="ignore"):
        blocks = row_blocks(lines, len(prepared.columns))
        guesses = np.concatenate([_expected(record, lines[block], wanted[block]) for block in blocks])
    origin = prepared.rows[rows]
    values, expected = dense(record.modelled.values[prepared.rows[lines]])[at, columns], guesses[at, columns]
    for coded, span in coding.spans(table):
        if (own := np.isin(columns, span)).any():
            values, expected = values.astype(object), expected.astype(object)
            column = column_of(table, coded.position)
            values[own] = column.iloc[origin[own]].to_numpy(object)
            expected[own] = coded.examples(table).to_numpy(object)[coded.places(guesses[at[own]][:, span])]
    return pd.DataFrame(
        {
            "row": labels.to_flat_index()[origin],
            "column": table.all_columns.to_flat_index()[positions[columns]],
            "value": values,
            "expected": expected,
            "surprise": surprise,
        }
    )


def _examined(record: Record, most_rows: int | None) -> list[Array]:
    """Blocks of prepared rows."""
    prepared = record.prepared
    count, width = prepared.values.shape
    outlying = prepared.row_index[prepared.outliers[:, 0]][:most_rows]
    lines = np.union1d(some_rows(count, most_rows), outlying) if most_rows else np.arange(count)
    if len(lines) * width > MOST_CELLS:
        raise InputError(
            f"Too many cells to examine one by one: {count:,} x {width:,}. Pass fewer rows or columns."
        )
    # Short blocks stay in the processor's cache, but each group in a block takes calls of its own.
    shortening = max(4 // len(_usual(record).reference.major), 1)
    return [lines[block] for block in row_blocks(lines, shortening * width)]


@remembered
@stage("Looking for odd rows and cells")
def _surprises(record: Record, most_cells: int, most_rows: int | None) -> _Surprises:
    """One pass gives both, since most of the work is to read and score the cells."""
    prepared, usual, width = record.prepared, _usual(record), len(record.prepared.columns)
    of_rows, best = np.full(len(prepared.rows), np.nan), np.empty((3, 0))
    for rows in steps(_examined(record, most_rows)):
        scored = _scored(record, usual.scale, rows, "outliers")
        groups: Groups | None = usual.reference.groups(scored.scores.middle, scored.design)
        of_rows[rows] = usual.surprises(scored, groups)
        if not most_cells:
            continue
        if len(prepared.sentinels) or prepared.row_divisors is not None:
            scored, groups = _scored(record, usual.scale, rows, "all"), None
        mean, std = _predicted(record, scored, groups)
        inside = np.minimum(np.minimum(scored.scores.high - mean, mean - scored.scores.low) / std, 0)
        cells = np.flatnonzero(inside <= (best[2, -1] if best.shape[1] == most_cells else 0))
        if len(near := inside.take(cells)) > most_cells:
            cells = cells[near <= np.partition(near, most_cells)[most_cells]]
        best = np.hstack([best, [rows[cells // width], cells % width, inside.flat[cells]]])
        best = best[:, np.argsort(best[2], kind="stable")[:most_cells]]
    of_cells = np.maximum(-log_ndtr(best[2]) - np.log(2), 0)
    return _Surprises(of_rows, best[0].astype(int), best[1].astype(int), of_cells)


@remembered
def _usual(record: Record) -> Usual:
    """The model's own, unless rows are judged beside their neighbours, which a model never sees."""
    if chained_axis(record.summary) != "row":
        return record.usual
    return usual_of(record.prepared, record.summary, partial(_scored, record))


def _scored(
    record: Record, scale: NormalScale, rows: Array, restored: Literal["", "outliers", "all"] = ""
) -> Scored:
    """``restored`` names the cells that the fit left out and that count here. "all" adds the sentinels."""
    prepared, known = record.prepared, training_rows(record.prepared, rows)
    if restored and len(prepared.outliers) + len(prepared.sentinels):
        source = record.modelled.values[prepared.rows[rows]]
        given = dense_copy(source, prepared.missing) if restored == "all" else prepared.known(source)
        left_out = np.isnan(known.cells) & prepared.types.is_measured
        known.cells[left_out] = prepared.from_units(given[:, prepared.columns])[left_out]
    # A cell outlier must not pass for a usual one in a row of high variance.
    divisors = prepared.row_divisors if restored == "all" else None
    found = scale.scored(known, None if divisors is None else divisors[rows])
    if chained_axis(record.summary) != "row":
        return found
    near, places = np.unique(
        [_neighbours(prepared, rows, shift) for shift in NEIGHBOURS], return_inverse=True
    )
    scores = scale.scored(training_rows(prepared, near)).scores.middle
    if prepared.season is not None and len(prepared.columns) == 1 and prepared.positions is not None:
        # The neighbours stand at other points of a season, which may have drifted from its fixed shape.
        every = scale.scored(training_rows(prepared, np.arange(len(prepared.rows)))).scores.middle
        drift = season_drift(every, prepared.positions, prepared.positions, prepared.periods.lengths[0])
        return found.less_median(
            list((scores - drift[near])[places.reshape(len(NEIGHBOURS), -1)] + drift[rows])
        )
    return found.less_median(list(scores[places.reshape(len(NEIGHBOURS), -1)]))


def _neighbours(prepared: Prepared, rows: Array, shift: int) -> Array:
    count, positions = len(prepared.rows), prepared.positions
    others = beside(rows, shift, count)
    if positions is not None:
        # Another unit's row is no neighbour. The other side, or else the row itself, stands in.
        for instead in ((rows - shift).clip(0, count - 1), rows):
            others = np.where(units_at(positions[others]) == units_at(positions[rows]), others, instead)
    return others


def _predicted(record: Record, scored: Scored, groups: Groups | None = None) -> tuple[Array, Array]:
    """The mean and standard deviation of each cell's score given the rest of its row."""
    stretch, widening = _calibration(record)
    mean, std = _usual(record).reference.from_the_rest(scored.scores.middle, scored.design, groups)
    return mean * stretch, std * widening


@remembered
def _calibration(record: Record) -> tuple[Array, Array]:
    rows, most = sampled_rows(record.prepared), CALIBRATED_CELLS // len(record.prepared.columns)
    scored = _scored(record, _usual(record).scale, rows[evenly(len(rows), max(most, CALIBRATED_ROWS))])
    predicted = _usual(record).reference.from_the_rest(scored.scores.middle, scored.design)
    return scored.scores.calibration(*predicted)


def _expected(record: Record, rows: Array, wanted: Array) -> Array:
    """Each cell's expected value given the rest of its row, in the input's units and columns.

    A count's quantiles are slow, so it has one only where that is ``wanted``.
    """
    prepared, scored = record.prepared, _scored(record, _usual(record).scale, rows, "all")
    mean, std = _predicted(record, scored)
    if prepared.total is None:
        mean[~wanted & prepared.types.has_log_link] = np.nan
    quantiles = (_usual(record).scale.linear(scored, mean + node * std) for node in _NODES)
    cells = sum(own.clip(*prepared.linear_reach) for own in quantiles)
    return prepared.restore(np.asarray(cells) / len(_NODES))
