"""How far partitions agree, all pairs at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ngsi.matrix.algebra.arrays import Array


def agreements(firsts: Sequence[Array], seconds: Sequence[Array]) -> tuple[Array, Array]:
    """For each pair of labellings, the adjusted Rand index, and how well the finer nests in the coarser.

    That is the share of the points which keep their group if each finer one goes wholly to a coarser.
    """
    (left, rows), (right, columns) = _members(firsts), _members(seconds)
    tables, count = (left.T @ right).astype(float), len(left)

    def pairs(sizes: Array, starts: Array) -> Array:
        return np.add.reduceat(sizes * (sizes - 1), starts, axis=-1)

    both = np.add.reduceat(pairs(tables, columns), rows)
    first, second = (
        pairs(left.sum(axis=0, dtype=float), rows)[:, None],
        pairs(right.sum(axis=0, dtype=float), columns),
    )
    chance = first * second / (count * (count - 1))
    kept = np.maximum(
        np.add.reduceat(np.maximum.reduceat(tables, columns, axis=1), rows),
        np.add.reduceat(np.maximum.reduceat(tables, rows), columns, axis=1),
    )
    return (both - chance) / np.maximum((first + second) / 2 - chance, 1e-9), kept / count


def _members(labellings: Sequence[Array]) -> tuple[Array, Array]:
    """Their indicators side by side, and where each one's begin."""
    counts = np.array([labels.max() + 1 for labels in labellings])
    starts, members = counts.cumsum() - counts, np.zeros((len(labellings[0]), counts.sum()), np.float32)
    np.put_along_axis(members, np.column_stack(labellings) + starts, 1, axis=1)
    return members, starts
