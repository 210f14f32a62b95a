"""The posterior of rows with few gaps, from that of a complete row, by Woodbury's identity.

Take coordinates in which a complete row has the covariance ``I``, and let ``G`` be the loadings of a row's
gaps, for unit noise. Its covariance is ``I + G' inv(I - G G') G``, a system as large as its gaps are many.
"""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, square_root
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.algebra.stacks import PIECE_CELLS, each, inverse_roots


def is_quicker(gaps_by_row: Array, width: int, size: int) -> bool:
    """Than a precision for each row, by the multiplications that each takes."""
    return bool(np.mean(gaps_by_row**2 * (3.0 * size + gaps_by_row)) < size**2 * (width / 2 + size))


def downdated(complete: Posterior, loadings: Array, gaps: Array) -> tuple[Posterior, Array]:
    """The rows' posterior with their mean covariance, and the variance of the signal in each of the ``gaps``.

    ``complete`` took the signal in each gap for 0. The ``loadings`` and the variances are for unit noise.
    """
    root, counts = square_root(complete.covariance[0]), gaps.sum(axis=1)
    # Rows with as many gaps go together, and the rest are padded with a column that says nothing.
    order, padded = np.argsort(counts, kind="stable"), np.vstack([loadings @ root, np.zeros(len(root))])
    columns = np.argsort(~gaps, axis=1, kind="stable")[:, : max(counts.max(), 1)]
    columns[np.arange(columns.shape[1]) >= counts[:, None]] = len(loadings)
    signal = np.take_along_axis(np.pad(complete.mean @ loadings.T, ((0, 0), (0, 1))), columns, axis=1)
    steps, gains = np.empty(complete.mean.shape), np.empty(len(gaps))
    variances = np.zeros((len(gaps), len(padded)))
    height = max(PIECE_CELLS // (columns.shape[1] * max(columns.shape[1], len(root))), 1)

    def piece(start: int) -> Array:
        rows = order[start : start + height]
        own = columns[rows, : max(counts[rows[-1]], 1)]
        lost = padded[own]
        halves, log_volume = inverse_roots(np.eye(own.shape[1]) - lost @ lost.transpose(0, 2, 1))
        spread, white = halves @ lost, (halves @ signal[rows, : own.shape[1], None])[..., 0]
        steps[rows], gains[rows] = (white[:, None] @ spread)[:, 0], (dot_rows(white, white) - log_volume) / 2
        variances[rows[:, None], own] = np.einsum("nij,nij->nj", halves, halves) - 1
        return (flat := spread.reshape(-1, len(root))).T @ flat

    widening = sum(each(piece, range(0, len(gaps), height))) / len(gaps)
    covariance = root @ (np.eye(len(root)) + widening) @ root.T
    found = Posterior(complete.mean + steps @ root.T, covariance[None], complete.log_evidence + gains)
    return found, np.maximum(variances[:, :-1], 0)
