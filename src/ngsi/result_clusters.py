"""Clusters on request, where the picked structure has none along the axis or not the number asked for."""

from __future__ import annotations

import math

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.arrays import Array
from ngsi.matrix.discovery import Findings, compare
from ngsi.matrix.fitting import fit_whole
from ngsi.matrix.preparation import Prepared
from ngsi.matrix.productions import chain_axes, row_source
from ngsi.matrix.structure import G, M, Structure, parse

PLAIN_CLUSTERINGS = (parse("MG+G"), parse("(MG+G)G+G"))
NO_CLUSTERS = parse("GG+G")
MOST_FROM_SEARCH = 2
ENOUGH_OF_THE_GAIN = 0.8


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

    # A chain would beat the baseline by its order alone, and so pass for evidence of clusters.
    found = [s for s in fitted if row_source(along_axis(s)) == M and not chain_axes(s)][:MOST_FROM_SEARCH]
    clusterings = list(dict.fromkeys([*map(along_axis, PLAIN_CLUSTERINGS), *found]))
    sizes = None if k is None else {f"{axis[:-1]}_clusters": k}
    findings = compare(
        prepared.values, [*clusterings, NO_CLUSTERS], seed=seed, sizes=sizes, steps=prepared.steps
    )
    scores = {c.structure: c.score for c in findings.candidates if math.isfinite(c.score)}
    best = findings.picked
    if best not in clusterings:
        best = max(clusterings, key=lambda structure: scores.get(structure, -math.inf))
    memberships = _memberships(prepared, best, axis, seed, sizes)
    if k is None and is_too_fine(memberships):
        fewer = {f"{axis[:-1]}_clusters": math.isqrt(count)}
        coarse = compare(prepared.values, [best], seed=seed, sizes=fewer, steps=prepared.steps)
        if _gain_over_noise(coarse, best) > ENOUGH_OF_THE_GAIN * _gain_over_noise(findings, best):
            memberships = _memberships(prepared, best, axis, seed, fewer)
    if best == findings.picked and _gain_over_noise(findings, best) > 0 and memberships.shape[1] > 1:
        return memberships, ""
    return memberships, (
        f"The evidence for clusters of {axis} is weak: {best} predicts held-out data no better than a "
        "structure without clusters. The labels may only divide up a continuum."
    )


def is_too_fine(memberships: Array) -> bool:
    """Whether there are so many clusters that they may only be tiling curved data, which predicts well."""
    count, clusters = memberships.shape
    return bool(clusters > 2 * math.sqrt(count))


def _memberships(
    prepared: Prepared, structure: Structure, axis: str, seed: int, sizes: dict[str, int] | None
) -> Array:
    summary = fit_whole(prepared.values, structure, seed=seed, sizes=sizes, steps=prepared.steps).summary()
    memberships = (summary.rows if axis == "rows" else summary.columns).memberships
    assert memberships is not None
    return memberships


def _gain_over_noise(findings: Findings, structure: Structure) -> float:
    scores = {candidate.structure: candidate.score for candidate in findings.candidates}
    return scores[structure] - scores[G]
