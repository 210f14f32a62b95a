"""The joint Gaussian of all the gaps of a matrix. Row by row, its precision is a band."""

from __future__ import annotations

import numpy as np
from scipy.linalg import cholesky_banded
from scipy.linalg.lapack import dtbtrs

from ngsi.matrix.algebra.arrays import Array


class Gaps:
    """Each row has one of a few precisions, and may be tied to the row before it."""

    def __init__(self, gaps: Array, kinds: Array | None = None, follows: Array | None = None) -> None:
        self.cells = rows, columns = np.nonzero(gaps)
        width, places = gaps.shape[1], np.arange(len(rows))
        kinds = np.zeros(len(gaps), int) if kinds is None else kinds
        tied = np.zeros(len(gaps), bool) if follows is None else np.append(follows[1:], False)
        ends = np.searchsorted(rows, rows + tied[rows], side="right")
        # Where each entry of the band lies in a stack of zeros, the tie, and the rows' precisions.
        self._entries = np.zeros((int((ends - places).max(initial=1)), len(rows)), np.int32)
        for offset, entries in enumerate(self._entries):
            own = places[places + offset < ends]
            matrices = np.where(rows[own + offset] == rows[own], 2 + kinds[rows[own]], 1)
            entries[own] = (matrices * width + columns[own]) * width + columns[own + offset]

    def root(self, precisions: Array, tie: Array | None = None) -> Array:
        """``tie`` is the block of the precision between a row and the next."""
        nothing = np.zeros(precisions.shape[1:])
        stack = np.concatenate([[nothing, nothing if tie is None else tie], precisions])
        band = stack.take(self._entries)
        band[0] *= 1 + 1e-12
        return np.asarray(cholesky_banded(band, lower=True, check_finite=False))

    @staticmethod
    def whitened(root: Array, slopes: Array) -> Array:
        """Slopes of the log density, for each gap, in coordinates in which the gaps are standard normal."""
        return np.asarray(dtbtrs(root, slopes, uplo="L")[0]) if len(slopes) else slopes

    @staticmethod
    def steps(root: Array, whitened: Array) -> Array:
        """To the gaps' mean, from whitened slopes. With standard normal noise added to those, to a draw."""
        return np.asarray(dtbtrs(root, whitened, uplo="L", trans="T")[0]) if len(whitened) else whitened
