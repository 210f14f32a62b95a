"""Clusters on request, where the picked structure has none along the axis or not the number asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.columns import coarse_count
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.shapes import NO_GROUPS
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.grouping import (
    CLUSTERS,
    COLUMN_CLUSTERS,
    PLAIN_CLUSTERINGS,
    ROW_CLUSTERS,
    clusters_rows,
)
from ngsi.matrix.rules.registry import LOW_RANK, ordered_axes, size_names
from ngsi.matrix.select.discovery import compare, final_fit

MOST_FROM_SEARCH = 2
SKETCH_WIDTH = 50


def row_clustering(prepared: Prepared, k: int | None, seed: int, clustered: bool) -> tuple[Array, str]:
    """Probabilities for each prepared row from a fit of ``MG+G``, and a warning if the evidence is weak.

    ``clustered`` says that the search has found clusters already.
    """
    if _is_one(k, prepared.values.shape[0], "rows"):
        return np.ones((prepared.values.shape[0], 1)), ""
    finder, sizes = GroupFinder(prepared), None if k is None else {ROW_CLUSTERS: k}
    findings = compare(
        prepared.values,
        [CLUSTERS],
        seed=seed,
        sizes=sizes,
        finder=finder,
        must_divide=True,
        **prepared.setting,
    )
    memberships = final_fit(finder, findings, seed, sizes).summary.rows.memberships
    assert memberships is not None
    weak = not clustered and NO_GROUPS in findings.verdict.notes
    return _filled(memberships, prepared, "rows", k, _weak("rows", NO_GROUPS) if weak else "")


def column_clustering(
    prepared: Prepared, fitted: list[Structure], k: int | None, seed: int
) -> tuple[Array, str]:
    """The same for each prepared column. ``fitted`` holds what the search scored, best first."""
    count = prepared.values.shape[1]
    if _is_one(k, count, "columns"):
        return np.ones((count, 1)), ""
    common: dict[str, Any] = {"seed": seed, **prepared.setting}

    @cache
    def fit(structure: Structure, size: int | None) -> Array:
        whole = fit_whole(prepared.values, structure, sizes=_held_to(size), **common)
        assert whole.summary.columns.memberships is not None
        return whole.summary.columns.memberships

    def coarse_gain(structure: Structure) -> float:
        coarse = compare(prepared.values, [structure], sizes=_held_to(coarse_count(count)), **common)
        scores = {candidate.structure: candidate.score for candidate in coarse.candidates}
        return scores[structure] - scores[G]

    # A chain would beat the baseline by its order alone, and so pass for evidence of clusters.
    found = [s for s in fitted if clusters_rows(s.T) and not ordered_axes(s)]
    found = [s for s in found if COLUMN_CLUSTERS in size_names(s)][:MOST_FROM_SEARCH]
    clusterings = list(dict.fromkeys([*(plain.T for plain in PLAIN_CLUSTERINGS), *found]))
    findings = compare(prepared.values, [*clusterings, LOW_RANK], sizes=_held_to(k), **common)
    measures: dict[str, Callable[[Structure], float]] = {
        "fitted_column_clusters": lambda structure: fit(structure, k).shape[1],
        "coarse_gain": coarse_gain,
    }
    diagnostics = {candidate.structure: candidate.diagnostics for candidate in findings.candidates}
    table = findings.statistics | {"columns": count, "column_clusters_asked": k or 0}
    while (verdict := Judge().dividing_columns(findings.verdict, findings.candidates, table)).wants:
        for name, structure in verdict.wants:
            assert structure is not None
            diagnostics[structure][name] = measures[name](structure)
    memberships = fit(verdict.pick, verdict.sizes.get(COLUMN_CLUSTERS, k))
    return _filled(
        memberships, prepared, "columns", k, "".join(_weak("columns", why) for why in verdict.notes)
    )


def _held_to(size: int | None) -> dict[str, int] | None:
    return None if size is None else {COLUMN_CLUSTERS: size}


def _is_one(k: int | None, count: int, axis: str) -> bool:
    if k is not None and k > count:
        raise InputError(f"k={k} is more than the {count} {axis} that can be clustered.")
    return k == 1


def _weak(axis: str, reason: str) -> str:
    return (
        f"The evidence for clusters of {axis} is weak: {reason}. The labels may only divide up a continuum."
    )


def _filled(
    memberships: Array, prepared: Prepared, axis: str, k: int | None, warning: str
) -> tuple[Array, str]:
    if k is None or len(np.unique(memberships.argmax(axis=1))) == k:
        return memberships, warning
    return _with_no_empty_cluster(memberships, prepared, axis, k), (
        f"The evidence for {k} clusters of {axis} is weak: the fit used fewer, so some were split."
    )


def _with_no_empty_cluster(memberships: Array, prepared: Prepared, axis: str, k: int) -> Array:
    """``k`` clusters that are each some line's likeliest, as far as there are distinct lines to share out.

    A fit leaves the clusters that it has no use for empty, so the most spread ones are split in their place.
    """
    used = np.unique(memberships.argmax(axis=1))
    if len(used) >= k:
        return memberships
    points = _points(prepared.values, axis == "rows")
    shares = memberships[:, used] / memberships[:, used].sum(axis=1, keepdims=True)
    labels = shares.argmax(axis=1)

    def scatter(cluster: int) -> float:
        members = points[labels == cluster]
        return float(len(members) * (members - members[0]).var(axis=0).sum())

    scatters = [scatter(cluster) for cluster in range(len(used))]
    rounding = 1e-24 * np.sum(points**2)
    while len(scatters) < k and max(scatters) > rounding:
        widest, new = int(np.argmax(scatters)), len(scatters)
        inside = labels == widest
        offsets = points - points[inside][0]
        offsets -= offsets[inside].mean(axis=0)
        beyond = offsets @ np.linalg.svd(offsets[inside], full_matrices=False)[2][0] > 0
        shares = np.column_stack([shares, shares[:, widest] * beyond])
        shares[beyond, widest] = 0
        labels[inside & beyond] = new
        scatters[widest] = scatter(widest)
        scatters.append(scatter(new))
    return shares[:, np.argsort(-np.bincount(labels), kind="stable")]


def _points(values: Any, of_rows: bool) -> Array:
    """Dense coordinates that roughly keep the distances between the lines. A gap counts as typical."""
    width = values.shape[of_rows]
    narrow = width <= SKETCH_WIDTH
    sketch = np.eye(width) if narrow else np.random.default_rng(0).normal(size=(width, SKETCH_WIDTH))

    def filled(rows: slice) -> Any:
        return np.nan_to_num(cells) if isinstance(cells := values[rows], np.ndarray) else cells

    if of_rows:
        return np.concatenate([filled(rows) @ sketch for rows in row_blocks(values)])
    return np.asarray(sum(filled(rows).T @ sketch[rows] for rows in row_blocks(values)))
