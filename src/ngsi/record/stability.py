"""How well each cluster of rows comes back when the rows are resampled (Hennig 2007)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.shared_steps import MIN_ROWS
from ngsi.matrix.rules.grouping import CLUSTERS, ROW_CLUSTERS
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.select.clusterings import row_clustering
from ngsi.record.record import Record

FEWEST_RESAMPLES, MOST_RESAMPLES, PRECISE = 5, 20, 0.02
"""Resampling ends once every cluster's mean has so small a standard error."""
MOST_ROWS, MOST_CELLS = 2000, 5_000_000
"""The rows of one resample, and the cells of all of them once there are the fewest."""
MOST_NAMED = 12
STABLE = 0.75
"""Hennig's line. Below it, it is doubtful which rows belong to the cluster."""


def stabilities(record: Record, memberships: Array) -> Array:
    """Each cluster's mean Jaccard overlap with its best match in refits. NaN for regimes, and if it is empty.

    ``memberships`` are the pick's own, or those that the record fitted on request.
    """
    key = _key(record, memberships)
    if key not in record.stabilities:
        structure, found = record.structure if key[0] else CLUSTERS, np.full(memberships.shape[1], np.nan)
        # A resample of a series is no series.
        if not key[0] or (ROW_CLUSTERS in record.sizes and "row" not in ordered_axes(structure)):
            with one_thread(), np.errstate(all="ignore"):
                found = _mean_overlaps(record.unedited(), memberships, structure)
        record.stabilities[key] = found
    return record.stabilities[key]


def own_stabilities(record: Record, work_out: bool) -> Array | None:
    """Those of the pick's clusters, if they are known, or if they are to be worked out and that is quick."""
    if (memberships := record.summary.rows.memberships) is None:
        return None
    rows, columns = record.prepared.values.shape
    is_quick = record.complete and FEWEST_RESAMPLES * min(rows, MOST_ROWS) * columns <= MOST_CELLS
    if work_out and is_quick:
        return stabilities(record, memberships)
    return record.stabilities.get(_key(record, memberships))


def instability(record: Record) -> str:
    """The warning that the pick's clusters need, if any. Only a count that the user fixed is worth refits."""
    found = own_stabilities(record, work_out=ROW_CLUSTERS in (record.options.sizes or {}))
    if found is None or not len(unstable := np.flatnonzero(found < STABLE)):
        return ""
    named = ", ".join(f"{cluster} ({found[cluster]:.2f})" for cluster in unstable[:MOST_NAMED])
    named += f" and {len(unstable) - MOST_NAMED} more" * (len(unstable) > MOST_NAMED)
    return (
        f"Cluster{'s' * (len(unstable) > 1)} {named} {'are' if len(unstable) > 1 else 'is'} unstable: refits "
        f"on resampled rows give a mean overlap under {STABLE}, so other rows would be divided differently."
    )


def _key(record: Record, memberships: Array) -> tuple[bool, int | None]:
    """Clusters whose count was left open need not be those that come with the same count given."""
    asked = [k for (_, k), (own, _) in record.clusterings.items() if own is memberships]
    return (False, asked[0]) if asked else (True, None)


def _mean_overlaps(record: Record, memberships: Array, structure: Structure) -> Array:
    found = np.ma.masked_invalid(np.empty((0, memberships.shape[1])))
    for overlaps in _overlaps(record, memberships, structure):
        found = np.ma.vstack([found, np.ma.masked_invalid(overlaps)])
        if (
            len(found) >= FEWEST_RESAMPLES
            and (found.std(axis=0, ddof=1) / found.count(axis=0) ** 0.5).max() < PRECISE
        ):
            break
    return np.asarray(found.mean(axis=0).filled(np.nan))


def _overlaps(record: Record, memberships: Array, structure: Structure) -> Iterator[Array]:
    """For each resample that can be fitted. A row that is drawn twice counts once, as in R's fpc."""
    prepared, (count, k) = record.prepared, memberships.shape
    rng, members = np.random.default_rng([record.options.seed, *b"stability"]), np.eye(k)
    affordable = MOST_CELLS // (min(count, MOST_ROWS) * len(prepared.columns))
    for _ in range(min(max(affordable, FEWEST_RESAMPLES), MOST_RESAMPLES)):
        rows = np.unique(rng.integers(count, size=min(count, MOST_ROWS)))
        if len(rows) < max(k, MIN_ROWS):
            continue
        try:
            refitted = row_clustering(
                _of_rows(prepared, rows),
                k,
                int(rng.integers(2**31)),
                True,
                lambda fit: fit.summary,
                structure,
            )[0]
        except InputError:
            continue
        shared = members[memberships[rows].argmax(axis=1)].T @ members[refitted.argmax(axis=1)]
        sizes = shared.sum(axis=1, keepdims=True)
        yield np.where(
            sizes[:, 0] > 0, (shared / np.maximum(sizes + shared.sum(axis=0) - shared, 1)).max(axis=1), np.nan
        )


def _of_rows(prepared: Prepared, rows: Array) -> Prepared:
    """As far as a fit reads it."""
    return replace(
        prepared,
        values=prepared.values[rows],
        rows=prepared.rows[rows],
        observation=prepared.observation and prepared.observation.in_rows(rows),
        row_divisors=None if prepared.row_divisors is None else prepared.row_divisors[rows],
        positions=None if prepared.positions is None else prepared.positions[rows],
    )
