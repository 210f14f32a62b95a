"""The rows and the cells of a result that are most surprising."""

from __future__ import annotations

from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri

from ngsi.errors import InputError, whole_number
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.prepare.amendments import dense_copy
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.series.positions import units_at
from ngsi.matrix.series.season import season_drift
from ngsi.model.coding import column_of
from ngsi.model.odd import NEIGHBOURS, NormalScale, Scored, Usual, beside
from ngsi.progress import stage
from ngsi.record.memory import remembered
from ngsi.record.modelling import training_rows
from ngsi.record.record import Record
from ngsi.record.usual import chained_axis, sampled_rows, usual_of
from ngsi.record.window import some_rows

MOST_CELLS, KEPT_CELLS = 2_000_000_000, 1000
_NODES = ndtri((np.arange(20) + 0.5) / 20)


def odd_rows(record: Record, most_rows: int | None = None, labels: pd.Index | None = None) -> pd.Series:
    """With ``most_rows``, only a sample of a longer table is examined, and the rows with cell outliers."""
    index = record.prepared.row_index
    surprise = np.where(index >= 0, _of_rows(record, most_rows)[index], np.nan)
    labelled = pd.Series(surprise, record.table.row_labels if labels is None else labels, name="surprise")
    return labelled.sort_values(ascending=False, kind="stable")


def odd_cells(
    record: Record, n: int, most_rows: int | None = None, labels: pd.Index | None = None
) -> pd.DataFrame:
    n = whole_number("n", n)
    prepared, table, coding = record.prepared, record.table, record.coding
    rows, columns, surprise = _of_cells(record, max(2 * n, KEPT_CELLS), most_rows)
    # All the indicators of a category are one cell of the input.
    positions = np.concatenate(
        [table.data_positions, *(np.full(len(span), coded.position) for coded, span in coding.spans(table))]
    ).astype(int)
    places = pd.DataFrame({"row": rows, "position": positions[prepared.columns[columns]]})
    kept = places.drop_duplicates().index[:n]
    rows, columns, surprise = rows[kept], prepared.columns[columns[kept]], surprise[kept]
    lines, at = np.unique(rows, return_inverse=True)
    with np.errstate(all="ignore"):
        blocks = row_blocks(lines, len(prepared.columns))
        guesses = np.concatenate([_expected(record, lines[block]) for block in blocks])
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
            "row": (table.row_labels if labels is None else labels).to_flat_index()[origin],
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
    lines = np.union1d(
        some_rows(count, most_rows or count), prepared.row_index[prepared.outliers[:, 0]][:most_rows]
    )
    if len(lines) * width > MOST_CELLS:
        raise InputError(
            f"Too many cells to examine one by one: {count:,} x {width:,}. Pass fewer rows or columns."
        )
    return [lines[block] for block in row_blocks(lines, 4 * width)]


@remembered
@stage("Odd rows")
def _of_rows(record: Record, most_rows: int | None) -> Array:
    """By prepared row, and NaN for one that was not examined."""
    found = np.full(len(record.prepared.rows), np.nan)
    for rows in _examined(record, most_rows):
        found[rows] = _usual(record).surprises(_scored(record, _usual(record).scale, rows, "outliers"))
    return found


@remembered
@stage("Odd cells")
def _of_cells(record: Record, most_cells: int, most_rows: int | None) -> tuple[Array, Array, Array]:
    """The prepared row, the column and the surprise of the most surprising cells, in order."""
    best, width = np.empty((3, 0)), len(record.prepared.columns)
    for rows in _examined(record, most_rows):
        scored, mean, std = _predicted(record, rows)
        tails = log_ndtr(np.minimum(scored.scores.high - mean, mean - scored.scores.low) / std)
        surprises = np.maximum(-tails - np.log(2), 0)
        cells = np.flatnonzero(surprises >= (best[2, -1] if best.shape[1] == most_cells else 0))
        best = np.hstack([best, [rows[cells // width], cells % width, surprises.flat[cells]]])
        best = best[:, np.argsort(-best[2], kind="stable")[:most_cells]]
    return best[0].astype(int), best[1].astype(int), best[2]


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


def _predicted(record: Record, rows: Array) -> tuple[Scored, Array, Array]:
    """Some rows, with the mean and standard deviation of each cell's score given the rest of its row."""
    scored, (stretch, widening) = _scored(record, _usual(record).scale, rows, "all"), _calibration(record)
    mean, std = _usual(record).reference.from_the_rest(scored.scores.middle, scored.design)
    return scored, mean * stretch, std * widening


@remembered
def _calibration(record: Record) -> tuple[Array, Array]:
    scored = _scored(record, _usual(record).scale, sampled_rows(record.prepared))
    predicted = _usual(record).reference.from_the_rest(scored.scores.middle, scored.design)
    return scored.scores.calibration(*predicted)


def _expected(record: Record, rows: Array) -> Array:
    """Each cell's expected value given the rest of its row, in the input's units and columns."""
    prepared, (scored, mean, std) = record.prepared, _predicted(record, rows)
    quantiles = (_usual(record).scale.linear(scored, mean + node * std) for node in _NODES)
    cells = sum(own.clip(*prepared.linear_reach) for own in quantiles)
    return prepared.restore(np.asarray(cells) / len(_NODES))
