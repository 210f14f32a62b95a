"""Clusters on request, where the picked structure has none along the axis or not the number asked for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.registry import LOW_RANK, ordered_axes, parse
from ngsi.matrix.select.discovery import Findings, compare

PLAIN_CLUSTERINGS = (parse("MG+G"), parse("(MG+G)G+G"))
MOST_FROM_SEARCH = 2
SKETCH_WIDTH = 50


def best_clustering(
    prepared: Prepared, fitted: list[Structure], axis: str, k: int | None, seed: int
) -> tuple[Array, str]:
    """Cluster probabilities for each prepared line, and a warning that is empty if the evidence is good.

    ``fitted`` holds the structures that the search scored, best first.
    """
    count = prepared.values.shape[axis == "columns"]
    if k is not None and k > count:
        raise InputError(f"k={k} is more than the {count} {axis} that can be clustered.")
    if k == 1:
        return np.ones((count, 1)), ""

    def along_axis(structure: Structure) -> Structure:
        return structure if axis == "rows" else structure.T

    letter = row_source(PLAIN_CLUSTERINGS[0])
    # A chain would beat the baseline by its order alone, and so pass for evidence of clusters.
    found = [s for s in fitted if row_source(along_axis(s)) == letter and not ordered_axes(s)][
        :MOST_FROM_SEARCH
    ]
    clusterings = list(dict.fromkeys([*map(along_axis, PLAIN_CLUSTERINGS), *found]))
    sizes = None if k is None else {f"{axis[:-1]}_clusters": k}
    findings = compare(
        prepared.values,
        [*clusterings, LOW_RANK],
        seed=seed,
        sizes=sizes,
        steps=prepared.steps,
        observation=prepared.observation,
    )
    scores = {c.structure: c.score for c in findings.candidates if math.isfinite(c.score)}
    best = findings.picked
    if best not in clusterings:
        best = max(clusterings, key=lambda structure: scores.get(structure, -math.inf))
    memberships = _memberships(prepared, best, axis, seed, sizes)
    split = k is not None and len(np.unique(memberships.argmax(axis=1))) < k
    if k is not None:
        memberships = with_no_empty_cluster(memberships, prepared, axis, k)
    elif is_too_fine(memberships):
        fewer = {f"{axis[:-1]}_clusters": math.isqrt(count)}
        coarse = compare(
            prepared.values,
            [best],
            seed=seed,
            sizes=fewer,
            steps=prepared.steps,
            observation=prepared.observation,
        )
        if _gain_over_noise(coarse, best) > policy.ENOUGH_OF_THE_GAIN * _gain_over_noise(findings, best):
            memberships = _memberships(prepared, best, axis, seed, fewer)
    if split:
        return memberships, (
            f"The evidence for {k} clusters of {axis} is weak: the fit used fewer, so some were split."
        )
    if best == findings.picked and _gain_over_noise(findings, best) > 0 and memberships.shape[1] > 1:
        return memberships, ""
    return memberships, (
        f"The evidence for clusters of {axis} is weak: {best} predicts held-out data no better than a "
        "structure without clusters. The labels may only divide up a continuum."
    )


def with_no_empty_cluster(memberships: Array, prepared: Prepared, axis: str, k: int) -> Array:
    """``k`` clusters that are each some line's likeliest, as far as there are distinct lines to share out.

    A fit leaves the clusters that it has no use for empty, so the most spread ones are split in their place.
    """
    used = np.unique(memberships.argmax(axis=1))
    if len(used) >= k:
        return memberships
    points = _points(prepared.values if axis == "rows" else prepared.values.T)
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


def _points(lines: Any) -> Array:
    """Dense coordinates that roughly keep the distances between the lines. A gap counts as typical."""
    filled = np.nan_to_num(lines) if isinstance(lines, np.ndarray) else lines
    width = lines.shape[1]
    if width <= SKETCH_WIDTH:
        return np.asarray(filled @ np.eye(width))
    return np.asarray(filled @ np.random.default_rng(0).normal(size=(width, SKETCH_WIDTH)))


def is_too_fine(memberships: Array) -> bool:
    """Whether there are so many clusters that they may only be tiling curved data, which predicts well."""
    count, clusters = memberships.shape
    return bool(clusters > 2 * math.sqrt(count))


def _memberships(
    prepared: Prepared, structure: Structure, axis: str, seed: int, sizes: dict[str, int] | None
) -> Array:
    summary = fit_whole(
        prepared.values,
        structure,
        seed=seed,
        sizes=sizes,
        steps=prepared.steps,
        observation=prepared.observation,
    ).summary
    memberships = summary.side(axis).memberships
    assert memberships is not None
    return memberships


def _gain_over_noise(findings: Findings, structure: Structure) -> float:
    scores = {candidate.structure: candidate.score for candidate in findings.candidates}
    return scores[structure] - scores[G]
