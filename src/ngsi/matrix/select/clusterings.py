"""Clusters on request, where the picked structure has none along the axis or not the number asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.fit.whole import Fit, fit_whole
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.columns import best_clustering, coarse_count, gives_way
from ngsi.matrix.judge.judge import NO_GROUPS, TOO_MANY
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.outcome import Summary
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.grouping import (
    CLUSTERS,
    COLUMN_CLUSTERS,
    PLAIN_CLUSTERINGS,
    REGIMES,
    ROW_CLUSTERS,
    clusters_rows,
)
from ngsi.matrix.rules.registry import LOW_RANK, ordered_axes, size_names
from ngsi.matrix.select.discovery import compare, final_fit
from ngsi.matrix.starts.clusters import filled_labels

MOST_FROM_SEARCH = 2
SKETCH_WIDTH = 50


def row_clustering(
    prepared: Prepared,
    k: int | None,
    seed: int,
    clustered: bool,
    placed: Callable[[Fit], Summary],
) -> tuple[Array, str, bool]:
    """Each prepared row's probabilities, a warning if the evidence is weak, and whether clusters are round.

    ``clustered`` says that the search has found clusters already. ``placed`` gives a fit's summary as a
    result would show it.
    """
    if _is_one(k, prepared.values.shape[0], "rows"):
        return np.ones((prepared.values.shape[0], 1)), "", True
    finder, sizes = GroupFinder(prepared, [k or 0]), None if k is None else {ROW_CLUSTERS: k}
    findings = compare(
        prepared.values,
        [CLUSTERS],
        seed=seed,
        sizes=sizes,
        finder=finder,
        **prepared.setting,
    )
    memberships = placed(final_fit(finder, findings, seed, sizes)).rows.memberships
    assert memberships is not None
    notes, is_round = findings.verdict.notes, findings.verdict.partition is None
    if TOO_MANY in notes or (k is not None and len(np.unique(memberships.argmax(axis=1))) < k):
        return memberships, _too_many(k, "rows"), is_round
    return memberships, _weak("rows", NO_GROUPS) if not clustered and NO_GROUPS in notes else "", is_round


def regime_clustering(prepared: Prepared, k: int | None, seed: int) -> tuple[Array, str] | None:
    """The regimes of a series, if it has as many as are asked for. Clusters would only tile its path."""
    fit = fit_whole(prepared.values, REGIMES, seed=seed, **prepared.setting)
    memberships = fit.summary.rows.memberships
    assert isinstance(fit.model, Factors) and memberships is not None
    return None if fit.model.left.degeneracy() or k not in (None, memberships.shape[1]) else (memberships, "")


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
    best, gain = best_clustering(findings.picked, findings.candidates)
    memberships = fit(best, k)
    is_weak = best != findings.picked or gain <= 0 or memberships.shape[1] < 2
    if k is None and gives_way(memberships.shape[1], count, gain, lambda: coarse_gain(best)):
        memberships = fit(best, coarse_count(count))
    if k is not None and len(np.unique(labels := memberships.argmax(axis=1))) < k:
        # Only rows have a mixture whose components can be kept even, so here k-means fills the empty ones.
        labels = filled_labels(_column_points(prepared.values), labels, k)
        order = np.argsort(-np.bincount(labels), kind="stable")
        return np.equal.outer(labels, order).astype(float), _too_many(k, "columns")
    why = f"{best} predicts held-out data no better than a structure without clusters"
    return memberships, _weak("columns", why) * is_weak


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


def _too_many(k: int | None, axis: str) -> str:
    return f"The evidence for {k} clusters of {axis} is weak: {TOO_MANY}."


def _column_points(values: Any) -> Array:
    """Dense coordinates that roughly keep the distances between the columns. A gap counts as typical."""
    count = values.shape[0]
    sketch = (
        np.eye(count)
        if count <= SKETCH_WIDTH
        else np.random.default_rng(0).normal(size=(count, SKETCH_WIDTH))
    )

    def filled(rows: slice) -> Any:
        return np.nan_to_num(cells) if isinstance(cells := values[rows], np.ndarray) else cells

    return np.asarray(sum(filled(rows).T @ sketch[rows] for rows in row_blocks(values)))
