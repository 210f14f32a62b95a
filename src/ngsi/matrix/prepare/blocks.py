"""Blocks of rows that share no observed column, such as two tables that were stacked under other headings."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.lazy import Dense, short_blocks
from ngsi.matrix.prepare.screening import Places

MOST_DONORS = 2000


@dataclass(frozen=True)
class ColumnBlock:
    columns: Array
    rows: Array


def disjoint_blocks(matrix: Dense) -> list[ColumnBlock]:
    """The smallest first, or none if rows link every column to every other."""
    width = matrix.shape[1]
    labels: Array = np.arange(width)
    firsts = []
    for some in short_blocks(matrix):
        seen = ~np.isnan(matrix[some])
        if seen.all(axis=1).any():
            return []
        firsts.append(np.where(seen.any(axis=1), seen.argmax(axis=1), -1))
        rows, columns = np.nonzero(seen)
        ends = labels[firsts[-1][rows]], labels[columns]
        links = sparse.coo_matrix((np.ones(len(rows)), ends), shape=(width, width))
        labels = connected_components(links, directed=False)[1][labels]
        if (labels == labels[0]).all():
            return []
    of_rows = np.append(labels, -1)[np.concatenate(firsts)]
    blocks = [
        ColumnBlock(np.flatnonzero(labels == own), np.flatnonzero(of_rows == own))
        for own in np.unique(labels)
    ]
    blocks = sorted((block for block in blocks if len(block.rows)), key=lambda block: len(block.rows))
    return blocks if len(blocks) > 1 else []


def blocks_note(blocks: list[ColumnBlock], rows: Array, columns: Array, places: Places) -> str:
    """``rows`` and ``columns`` give the input's line for each of the matrix's."""
    return (
        f"The rows fall into {len(blocks):,} blocks that share no observed column: "
        f"{places.rows(rows[blocks[0].rows])} alone have values in "
        f"{places.columns(columns[blocks[0].columns])}, and in no others. Nothing shows how the columns of "
        "one block relate to those of another, so fills across blocks are guesses. If they are the same "
        "columns under other names, merge them; otherwise analyse each block by itself."
    )


def paired(cells: Array, matrix: Dense, blocks: list[ColumnBlock]) -> Array:
    """Some rows of the matrix, each completed by an unrelated row of every other block.

    Expected values would lay each block on a plane of its own, and those would pass for groups.
    """
    keys, found = _keys(cells), cells.copy()
    for number, block in enumerate(blocks, 1):
        donors = matrix[block.rows[evenly(len(block.rows), MOST_DONORS)]][:, block.columns]
        donors = donors[np.argsort(_keys(donors), kind="stable")]
        others = np.flatnonzero(np.isnan(cells[:, block.columns]).all(axis=1))
        chosen = (keys[others] * number * len(donors)).astype(int) % len(donors)
        found[np.ix_(others, block.columns)] = donors[chosen]
    return found


def _keys(cells: Array) -> Array:
    """As good as random from 0 to 1, yet the same whatever the seed and the order of the rows."""
    return np.asarray(1e3 * np.nan_to_num(cells) @ np.sin(np.arange(1, cells.shape[1] + 1)) % 1)
