"""How well each cluster of rows comes back when the rows are resampled (Hennig 2007)."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.judge.forms import takes_shapes
from ngsi.matrix.prepare.shared_steps import MIN_ROWS
from ngsi.matrix.rules.grouping import CLUSTERS, ROW_CLUSTERS
from ngsi.matrix.rules.registry import ordered_axes, size_names
from ngsi.matrix.select.refitting import Refitter
from ngsi.progress import stage, steps
from ngsi.record.record import Record

FEWEST_RESAMPLES, MOST_RESAMPLES, PRECISE = 5, 20, 0.02
"""Resampling ends once every cluster's mean has so small a standard error."""
MOST_ROWS, MOST_CELLS = 2000, 5_000_000
"""The rows of one resample, and the cells of all of them once there are the fewest."""
FEW_ROWS, PLAIN = 500, 0.97
"""Clusters that always come back so well from so few rows would do no worse from more."""
TYPED_COST = 50
"""How many Gaussian cells take as long to place as one of another type."""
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


def own_stabilities(record: Record, wanted: bool = True) -> Array | None:
    """Those of the pick's clusters, if they are known or quick. Typed cells may take long if ``wanted``."""
    if (memberships := record.summary.rows.memberships) is None:
        return None
    if record.complete and _affordable(record, 1 if wanted else TYPED_COST) >= FEWEST_RESAMPLES:
        return stabilities(record, memberships)
    return record.stabilities.get(_key(record, memberships))


def _affordable(record: Record, typed_cost: int) -> int:
    """How many resamples. Work is counted and not timed, so that one result always says the same."""
    rows, columns = record.prepared.values.shape
    cost = 1 if record.prepared.observation is None else typed_cost
    return MOST_CELLS // (min(rows, MOST_ROWS) * columns * cost)


def instability(record: Record) -> str:
    """The warning that the pick's clusters need, if any."""
    found = own_stabilities(record, wanted=ROW_CLUSTERS in (record.options.sizes or {}))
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


def _has_shapes(record: Record, memberships: Array) -> bool:
    """A file of format 1 or 2 does not say. Its clusters had shapes wherever they could."""
    is_own, k = _key(record, memberships)
    if not is_own:
        return k not in record.round_clusterings
    return takes_shapes(record.structure) if record.verdict is None else record.verdict.partition is not None


@stage("Refitting the clusters")
def _mean_overlaps(record: Record, memberships: Array, structure: Structure) -> Array:
    if memberships.shape[1] == 1:
        return np.ones(1)
    sizes = {name: size for name, size in record.sizes.items() if name in size_names(structure)}
    refitter = Refitter(record.prepared, structure, sizes | {ROW_CLUSTERS: memberships.shape[1]})
    # It reads a sample of the rows. If memory is too short for that, it is for the resamples too.
    with suppress(InputError):
        if _has_shapes(record, memberships):
            refitter = refitter.with_shapes(memberships.argmax(axis=1))
    if len(memberships) > MOST_ROWS:
        quick = islice(_overlaps(record, memberships, refitter, FEW_ROWS), FEWEST_RESAMPLES)
        if len(plain := list(takewhile(lambda own: own.min() >= PLAIN, quick))) == FEWEST_RESAMPLES:
            return np.asarray(np.mean(plain, axis=0))
    found = np.ma.masked_invalid(np.empty((0, memberships.shape[1])))
    for overlaps in _overlaps(record, memberships, refitter, MOST_ROWS):
        found = np.ma.vstack([found, np.ma.masked_invalid(overlaps)])
        if (
            len(found) >= FEWEST_RESAMPLES
            and (found.std(axis=0, ddof=1) / found.count(axis=0) ** 0.5).max() < PRECISE
        ):
            break
    return np.asarray(found.mean(axis=0).filled(np.nan))


def _overlaps(record: Record, memberships: Array, refitter: Refitter, most_rows: int) -> Iterator[Array]:
    """For each resample that can be fitted. A row that is drawn twice counts once, as in R's fpc."""
    (count, k), labels = memberships.shape, memberships.argmax(axis=1)
    rng, members = np.random.default_rng([record.options.seed, *b"stability"]), np.eye(k)
    for _ in steps(range(min(max(_affordable(record, TYPED_COST), FEWEST_RESAMPLES), MOST_RESAMPLES))):
        rows = np.unique(rng.integers(count, size=min(count, most_rows)))
        if len(rows) < max(k, MIN_ROWS):
            continue
        try:
            refitted = refitter.labels(rows, int(rng.integers(2**31)))
        except InputError:
            continue
        shared = members[labels[rows]].T @ members[refitted]
        counts = shared.sum(axis=1, keepdims=True)
        overlaps = shared / np.maximum(counts + shared.sum(axis=0) - shared, 1)
        yield np.where(counts[:, 0] > 0, overlaps.max(axis=1), np.nan)
