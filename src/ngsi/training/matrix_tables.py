"""The typed and the shaped tables on which the default guider is trained, beside those of plain formulas."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.simulation import as_types
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.prepare.steps import prepare
from ngsi.training.simulator.formulas import drawn
from ngsi.training.simulator.planted import log_uniform


def typed_cells(truth: Structure, rng: np.random.Generator) -> Cells:
    """A small planted table of one type or of several, prepared as a user's would be."""
    latent = drawn(truth, rng, small=True).values
    kinds = rng.choice(
        ["binary", "ordinal", "count", "positive", "continuous"],
        latent.shape[1],
        p=[0.3, 0.3, 0.3, 0.05, 0.05],
    )
    values = as_types(
        np.nan_to_num(latent), kinds.tolist() if rng.random() < 0.25 else [kinds[0]] * len(kinds), rng
    )
    if kinds[0] == "continuous":
        values = np.maximum(latent, rng.normal(-0.3, 0.4))
    return _prepared(np.where(np.isnan(latent), np.nan, values))


def shaped_cells(rng: np.random.Generator) -> Cells:
    """A table that no structure draws: groups with shapes of their own, perhaps curved or heavy-tailed."""
    rows, columns = round(log_uniform(rng, 80, 400)), round(log_uniform(rng, 4, 25))
    count, rank = int(rng.integers(1, 7)), int(rng.integers(1, 4))
    labels = rng.choice(count, rows, p=rng.dirichlet(np.full(count, 3.0)))
    loadings = rng.normal(size=(rank, columns)) + rng.uniform(0, 1) * rng.normal(size=(count, rank, columns))
    signal = np.einsum("ik,ikj->ij", rng.normal(size=(rows, rank)), loadings[labels]) * rng.uniform(0, 1.2)
    if rng.random() < 0.2:
        signal = 2 * np.sin(signal * rng.uniform(0.3, 1) + rng.uniform(0, 6, columns))
    noise = (
        rng.standard_t(rng.choice([4, 100]), (rows, columns))
        * np.exp(rng.normal(0, 0.3, count))[labels, None]
    )
    return _prepared(
        rng.normal(0, rng.uniform(0.7, 3), (count, columns))[labels] + signal + noise * rng.uniform(0.3, 1)
    )


def _prepared(values: Array) -> Cells:
    prepared = prepare(values)
    return Cells.of(prepared.values, prepared.steps, prepared.observation)
