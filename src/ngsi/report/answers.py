"""The report's tables of what people ask next: profiles, and odd rows and cells."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ngsi.record import odd
from ngsi.record.profile import typical_values
from ngsi.record.record import Record
from ngsi.record.stability import STABLE, own_stabilities
from ngsi.report.text import printable
from ngsi.report.view import row_names, spelled

MOST_CLUSTERS, MOST_MODELLED, MOST_ASIDE = 12, 20, 8
MOST_ODD, EXAMINED_CELLS = 8, 2_000_000
BY_CHANCE = 3.0
"""A surprise this far past the log of the number examined comes by chance in one table of twenty."""


class ShownTable(NamedTuple):
    """A table of text, whose first ``labels`` columns are names."""

    caption: str
    headings: list[str]
    lines: list[list[str]]
    labels: int = 1


def cluster_profile(record: Record, noun: str = "cluster") -> ShownTable | None:
    labels, memberships = record.own_labels("rows"), record.summary.rows.memberships
    if labels is None or memberships is None:
        return None
    typical, shares = typical_values(record, labels, memberships.shape[1])
    table, typical = record.table, typical[:MOST_CLUSTERS]
    words = [coded.position for coded in record.coding.words]
    aside = [at for at in typical if at in table.set_aside and at not in words and typical[at].notna().any()]
    # A word that every row has tells no cluster from another.
    aside = [at for at in aside if table.set_aside[at].astype(str).nunique() > 1]
    modelled = [*_most_telling(record, typical), *words[:MOST_MODELLED]]
    lines = [["rows", *(f"{np.sum(labels == cluster):,}" for cluster in typical.index)]]
    stabilities, remark = own_stabilities(record), ""
    if stabilities is not None and not np.isnan(stabilities).all():
        lines.append(["stability", *map(_stability, stabilities[:MOST_CLUSTERS])])
        remark = " Stability is a cluster's mean Jaccard overlap with its match in refits on resampled rows."
    for at in (*aside[:MOST_ASIDE], *sorted(modelled)):
        cells = [_cell(value) for value in typical[at]]
        if at in shares:
            cells = [cell and f"{cell} ({share:.0%})" for cell, share in zip(cells, shares[at], strict=False)]
        lines.append([printable(spelled(table.all_columns[at]), 40) + " (set aside)" * (at in aside), *cells])
    caption = (
        f"What is typical of each {noun}, in the table's own units: the mean, or the median if "
        "it is skewed or was set aside, or the commonest word if a fifth of the rows have it." + remark
    )
    if len(modelled) < table.shape[1] + len(words) or len(typical) < memberships.shape[1]:
        caption += " This is part of it, and profile() gives the whole."
    return ShownTable(caption, ["", *(f"{noun} {cluster}" for cluster in typical.index)], lines)


def _stability(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.2f}" + " (unstable)" * bool(value < STABLE)


def _most_telling(record: Record, typical: pd.DataFrame) -> list[int]:
    """The input's positions of the numeric columns in which the clusters' signals lie furthest apart."""
    table, summary, columns = record.table, record.summary, record.prepared.columns
    if table.shape[1] <= MOST_MODELLED:
        return list(table.data_positions)
    assert summary.rows.memberships is not None
    weights = summary.rows.memberships[:, : len(typical)]
    centres = (
        (weights / np.maximum(weights.sum(axis=0), 1e-12)).T @ summary.rows.codes @ summary.columns.codes.T
    )
    ranked = columns[
        np.argsort(-centres.var(axis=0) / np.maximum(summary.noise_variance, 0.05), kind="stable")
    ]
    return list(table.data_positions[ranked[ranked < table.shape[1]][:MOST_MODELLED]])


def oddities(record: Record) -> list[ShownTable]:
    count, width = record.prepared.values.shape
    most_rows = None if count * width <= EXAMINED_CELLS else max(EXAMINED_CELLS // width, 1)
    rows, cells = odd.odd_rows_and_cells(record, MOST_ODD, most_rows, row_names(record))
    rows = rows.dropna()

    def caption(noun: str, examined: int, largest: float) -> str:
        limit = np.log(examined) + BY_CHANCE
        among = "" if most_rows is None else f", in a sample of {len(rows):,} rows"
        verdict = "" if largest > limit else ", so none stands out"
        return f"The most surprising {noun}{among}. Chance alone seldom passes {limit:.0f}{verdict}."

    return [
        ShownTable(
            caption("rows", len(rows), rows.max()),
            ["Row", "Surprise"],
            [[_cell(label), _surprise(value)] for label, value in rows.iloc[:MOST_ODD].items()],
        ),
        ShownTable(
            caption("cells, given the rest of their row", len(rows) * width, cells["surprise"].max()),
            ["Row", "Column", "Value", "Expected", "Surprise"],
            [[*map(_cell, line[:-1]), _surprise(line[-1])] for line in cells.itertuples(index=False)],
            labels=2,
        ),
    ]


def _surprise(value: float) -> str:
    return f"{value:.1f}" if value < 1000 else "over 1,000"


def _cell(value: Any) -> str:
    if not isinstance(value, tuple) and pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:z.4g}"
    return printable(spelled(value), 45)
