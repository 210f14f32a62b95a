"""The rows and the cells of a result that are most surprising."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ngsi.errors import InputError, whole_number
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.explain.surprise import Judgement, Reference, Scores
from ngsi.matrix.prepare.amendments import dense_copy
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.series.positions import units_at
from ngsi.model.coding import column_of
from ngsi.record.memory import remembered
from ngsi.record.record import Record
from ngsi.record.window import Window, some_rows

REFERENCE_CELLS, MOST_CELLS = 500_000, 2_000_000_000
MOST_FACTORS, SPARE_FACTORS = 30, 2
KEPT_CELLS = 1000
_NODES = ndtri((np.arange(20) + 0.5) / 20)


class Surprises(NamedTuple):
    """By prepared row and column."""

    of_rows: Array
    """NaN for a row that was not examined."""
    rows: Array
    columns: Array
    of_cells: Array
    """These three list the most surprising cells, in order."""


def odd_rows(record: Record, most_rows: int | None = None) -> pd.Series:
    """With ``most_rows``, only a sample of a longer table is examined, and the rows with wild cells."""
    index = record.prepared.row_index
    surprise = np.where(index >= 0, _surprises(record, KEPT_CELLS, most_rows).of_rows[index], np.nan)
    labelled = pd.Series(surprise, record.table.row_labels, name="surprise")
    return labelled.sort_values(ascending=False, kind="stable")


def odd_cells(record: Record, n: int, most_rows: int | None = None) -> pd.DataFrame:
    n = whole_number("n", n)
    prepared, table, coding = record.prepared, record.table, record.coding
    _, rows, columns, surprise = _surprises(record, max(2 * n, KEPT_CELLS), most_rows)
    # All the questions of a category are one cell of the input.
    positions = np.concatenate(
        [table.data_positions, *(np.full(len(span), coded.position) for coded, span in coding.spans(table))]
    ).astype(int)
    places = pd.DataFrame({"row": rows, "position": positions[prepared.columns[columns]]})
    kept = places.drop_duplicates().index[:n]
    rows, columns, surprise = rows[kept], prepared.columns[columns[kept]], surprise[kept]
    lines, at = np.unique(rows, return_inverse=True)
    guesses = np.concatenate(
        [_expected(record, lines[block]) for block in row_blocks(lines, len(prepared.columns))]
    )
    origin = prepared.rows[rows]
    values, expected = dense(record.modelled.values[prepared.rows[lines]])[at, columns], guesses[at, columns]
    for coded, span in coding.spans(table):
        if (own := np.isin(columns, span)).any():
            values, expected = values.astype(object), expected.astype(object)
            column = column_of(table, coded.position)
            values[own] = column.iloc[origin[own]].to_numpy(object)
            expected[own] = coded.likeliest(table, guesses[np.ix_(at[own], span)]).to_numpy(object)
    return pd.DataFrame(
        {
            "row": table.row_labels.to_flat_index()[origin],
            "column": table.all_columns.to_flat_index()[positions[columns]],
            "value": values,
            "expected": expected,
            "surprise": surprise,
        }
    )


@remembered
def _surprises(record: Record, most_cells: int, most_rows: int | None) -> Surprises:
    prepared = record.prepared
    count, width = prepared.values.shape
    lines = np.union1d(
        some_rows(count, most_rows or count), prepared.row_index[prepared.wild[:, 0]][:most_rows]
    )
    if len(lines) * width > MOST_CELLS:
        raise InputError(
            f"Too many cells to examine one by one: {count:,} x {width:,}. Pass fewer rows or columns."
        )
    of_rows, best = np.full(count, np.nan), np.empty((3, 0))
    for block in row_blocks(lines, 4 * width):
        judged = _judged(record, lines[block])[1]
        of_rows[lines[block]] = judged.rows
        cells = np.flatnonzero(judged.cells >= (best[2, -1] if best.shape[1] == most_cells else 0))
        best = np.hstack([best, [lines[block][cells // width], cells % width, judged.cells.flat[cells]]])
        best = best[:, np.argsort(-best[2], kind="stable")[:most_cells]]
    return Surprises(of_rows, best[0].astype(int), best[1].astype(int), best[2])


@remembered
def _groups(record: Record) -> Array:
    memberships = record.summary.rows.memberships
    return np.zeros(len(record.prepared.rows), int) if memberships is None else memberships.argmax(axis=1)


@remembered
def _reference(record: Record) -> Reference:
    count, width = record.prepared.values.shape
    rows, labels = some_rows(count, REFERENCE_CELLS // width), _groups(record)
    scores, _ = _less_neighbours(record, Window(record.prepared, record.summary, rows))
    rank = min(record.summary.rows.codes.shape[1] + SPARE_FACTORS, MOST_FACTORS)
    return Reference.of(scores, rows, labels[rows], np.bincount(labels), rank)


def _judged(record: Record, rows: Array) -> tuple[Window, Judgement]:
    prepared = record.prepared
    window = Window(prepared, record.summary, rows)
    loudness = np.ones(len(rows)) if prepared.row_divisors is None else prepared.row_divisors[rows]
    if len(prepared.wild) or len(prepared.sentinels):
        # The measurements that the fit left out are judged too.
        given = dense_copy(record.modelled.values[prepared.rows[rows]], prepared.missing)[:, prepared.columns]
        given = (prepared.from_units(given) - prepared.season_of(rows)) / loudness[:, None]
        left_out = np.isnan(window.values) & prepared.types.is_measured
        window.values[left_out] = given[left_out].clip(-1e50, 1e50)
    scores, level = _less_neighbours(record, window)
    judged = _reference(record).judge(scores, rows, _groups(record)[rows], loudness)
    return window, judged._replace(mean=judged.mean + level)


def _less_neighbours(record: Record, window: Window) -> tuple[Scores, Any]:
    """The cells' normal scores, and what was taken from them: along a chain, the neighbours' median."""
    scores, summary = window.normal_scores(), record.summary
    if summary.dense_signal is None:
        return scores, 0.0
    down = "row" in ordered_axes(summary.structure)
    lines, last = (
        (window.rows, len(record.prepared.rows) - 1) if down else (window.columns, len(window.columns) - 1)
    )
    near = []
    for shift in (-2, -1, 1, 2):
        outside = (lines + shift < 0) | (lines + shift > last)
        others = np.where(outside, lines - shift, lines + shift).clip(0, last)
        if down and (positions := record.prepared.positions) is not None:
            # Another unit's row is no neighbour. The other side, or else the row itself, stands in.
            for instead in ((lines - shift).clip(0, last), lines):
                others = np.where(units_at(positions[others]) == units_at(positions[lines]), others, instead)
        near.append(
            Window(record.prepared, summary, others).normal_scores().middle
            if down
            else scores.middle[:, others]
        )
    level = np.nanmedian(np.where(np.isnan(near).all(axis=0), 0, near), axis=0)
    return Scores(scores.low - level, scores.high - level, scores.middle - level, scores.doubt), level


def _expected(record: Record, rows: Array) -> Array:
    """Each cell's expected value given the rest of its row, in the input's units and columns."""
    window, judged = _judged(record, rows)
    quantiles = (window.linear(window.from_normal_scores(judged.mean + node * judged.std)) for node in _NODES)
    cells = sum(own.clip(*record.prepared.linear_reach) for own in quantiles)
    return record.prepared.restore(np.asarray(cells) / len(_NODES))
