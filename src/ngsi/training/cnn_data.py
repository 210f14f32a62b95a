"""One-production matrices for the CNN guider, drawn on the fly."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.guide.cnn import CLASSES, SIDE
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.rules.simulation import Simulator
from ngsi.training.simulator.planted import log_uniform


def draw_batch(rng: np.random.Generator, count: int, chain_weight: float = 1.0) -> tuple[list[Array], Array]:
    """Matrices and their places in ``CLASSES``. Each chain has weight ``chain_weight``, and the rest 1."""
    weights = np.array([chain_weight if ordered_axes(rule) else 1.0 for rule in CLASSES])
    labels = rng.choice(len(CLASSES), count, p=weights / weights.sum())
    return [_draw_matrix(rng, CLASSES[label]) for label in labels], labels


def _draw_matrix(rng: np.random.Generator, rule: Structure) -> Array:
    shape = _draw_shape(rng)
    largest_size = min(14, max(2, min(shape) - 2))
    simulator = Simulator(
        rng,
        size=int(rng.integers(2, largest_size + 1)),
        persistence=float(rng.choice([0.7, 0.8, 0.9, 0.95, 1.0])),
        density=rng.uniform(0.15, 0.35),
    )
    return simulator.draw(rule, shape, noise=log_uniform(rng, 0.03, 1.5))


def _draw_shape(rng: np.random.Generator) -> tuple[int, int]:
    """A full crop, a smaller table, or the tall or wide factor that the search meets below the root."""
    kind = rng.random()
    if kind < 0.45:
        return SIDE, SIDE
    long = int(rng.integers(100, SIDE + 1))
    if kind < 0.6:
        rows, columns = long, round(log_uniform(rng, 25, SIDE))
    elif kind < 0.95:
        rows, columns = long, int(rng.integers(4, 21))
    else:
        rows, columns = round(log_uniform(rng, 5, 100)), round(log_uniform(rng, 2, 100))
    return (rows, columns) if rng.random() < 0.5 else (columns, rows)
