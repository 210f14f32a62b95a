"""Measures what the Judge is told of a candidate's fit. Nothing here decides."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.spectrum import noise_edge
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.groups.separation import Separation
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.outcome import Diagnostics, diagnostic, diagnostics
from ngsi.matrix.rules.grouping import ROW_CLUSTERS, clusters_rows
from ngsi.matrix.rules.registry import has_sparse_codes, size_names
from ngsi.matrix.select.tasks import sizes_of_fit


def examined(
    engine: Engine, rows: Array, structure: Structure, finder: GroupFinder, is_final: bool
) -> tuple[Diagnostics, Array | None]:
    """Of a structure's fit to these prepared rows. Also its clusters of the finder's rows, if it has any."""
    model = engine.fit(structure)
    sizes = sizes_of_fit(model)
    found: Diagnostics = {"sizes": {name: sizes[name] for name in size_names(structure) if name in sizes}}
    if not isinstance(model, Factorisation):
        return found, None
    if has_sparse_codes(structure):
        found["codes"] = diagnostics(**model.diagnostics())
    count, width = engine.block.shape
    before = np.arange(len(engine.spectrum.values))
    edges = noise_edge(np.maximum(count - 1 - before, 1), np.maximum(width - before, 1))
    found["strengths"] = diagnostic(engine.spectrum.values**2 / edges)
    if parts := model.right.parts(model.loadings):
        found["column_groups"] = _described(engine.spectrum.points(True)[0], parts)
    parts = model.left.parts(model.codes)
    if is_final and "features" in parts:
        found["degeneracy"] = model.left.degeneracy()
    if not (clusters_rows(structure) and "memberships" in parts):
        return found | ({"row_groups": _described(finder.cloud(rows), parts)} if parts else {}), None
    own = parts["memberships"].argmax(axis=1)
    found["sizes"][ROW_CLUSTERS] = len(np.unique(own))
    labels = finder.labels_from(rows, own)
    return found | {"row_groups": finder.separation.of(labels)}, labels


def _described(points: Array | Cloud, parts: dict[str, Array]) -> Diagnostics:
    cloud = points if isinstance(points, Cloud) else Cloud(points, np.zeros((points.shape[1],) * 2))
    separation = Separation(cloud, cloud.points, np.zeros(cloud.points.shape[1], bool))
    if "features" in parts:
        return separation.of_features(parts["features"])
    return separation.of(np.unique(parts["memberships"].argmax(axis=1), return_inverse=True)[1])
