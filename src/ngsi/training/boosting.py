"""Fits boosted trees with scikit-learn, and keeps them as the plain arrays that the Judge runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.judge.trees import Inputs, Trees, as_matrix


def boosted(
    cases: Sequence[Inputs],
    targets: Array,
    rises: Callable[[str], bool] = lambda _: False,
    weights: Array | None = None,
    **settings: Any,
) -> Trees:
    """Log odds for boolean targets, else their mean. The output never falls with an input that ``rises``."""
    names = sorted({name for case in cases for name in case})
    inputs = as_matrix(cases, names)
    varies = np.fmax.reduce(inputs) > np.fmin.reduce(inputs)
    names, inputs = [name for name, kept in zip(names, varies, strict=True) if kept], inputs[:, varies]
    kind = HistGradientBoostingClassifier if targets.dtype == bool else HistGradientBoostingRegressor
    model = kind(monotonic_cst=[int(rises(name)) for name in names], early_stopping=False, **settings)
    return as_trees(model.fit(inputs, targets, sample_weight=weights), names)


def as_trees(model: Any, names: Sequence[str]) -> Trees:
    """scikit-learn has no public view of these trees, so a test holds this to its predictions."""
    trees = [predictor.nodes for (predictor,) in model._predictors]  # noqa: SLF001
    sizes = np.array(list(map(len, trees)))
    nodes, roots = np.concatenate(trees), sizes.cumsum() - sizes
    left, right = (nodes[side] + np.repeat(roots, sizes) for side in ("left", "right"))
    children = np.column_stack([left, right, np.where(nodes["missing_go_to_left"], left, right)])
    children = np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children)
    values = nodes["value"] + model._baseline_prediction.item() / len(trees)  # noqa: SLF001
    # Rounded down, so that each single-precision input stays on its side.
    thresholds = nodes["num_threshold"].astype(np.float32)
    thresholds = np.where(thresholds > nodes["num_threshold"], np.nextafter(thresholds, -np.inf), thresholds)
    asks = nodes["feature_idx"].astype(np.int16)
    return Trees(
        names, roots.astype(np.int32), asks, thresholds, children.astype(np.int32), values.astype(np.float32)
    )
