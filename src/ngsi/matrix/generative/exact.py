"""Some rows' latent values as they truly follow from a code, where inference had to approximate that.

It takes a link as straight, and a simplex as Gaussian. Draws need neither, nor does a mean over draws.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.priors.base import Prior

DRAWS = 4096
CELLS, SHARE_KNOWN, VARIANCE_LEFT, EFFECTIVE_DRAWS = (4, 12), (0.5, 0.75), (0.03, 0.15), (5, 30)
"""Over these ranges the mean over draws gives way or takes over, so that a further cell causes no jump."""


@dataclass(frozen=True)
class Exact:
    prior: Prior
    loadings: Array
    """Of the code, and then of Gaussian coordinates that add to the latent values after any link."""
    roots: Array
    """Of those coordinates, (rows or 1, size, any)."""
    shifts: Array
    observation: Observation

    def latents(self, drawn: Array) -> Array:
        """Of the first row, from draws of all that is integrated out."""
        (codes, rest), own = np.hsplit(drawn, [self.size]), self.observation
        signal = self.prior.nearest(codes) @ self.loadings[:, : self.size].T + own.offsets
        return np.asarray(
            own.through_link(signal)[0] + rest @ self.loadings[:, self.size :].T + self.shifts[0]
        )

    @property
    def size(self) -> int:
        return int(self.loadings.shape[1] - self.roots.shape[1])

    def log_densities(self, values: Array, rough: Array, variances: Array) -> Array:
        """The approximate ones, mended in rows of which very few cells are known.

        There the ``variances`` of the codes stay large, and the approximation is at its worst. A mean over
        fixed draws from the prior sums to 1 over any cell, and is precise unless few of the draws matter.
        """
        seen = ~np.isnan(values)
        counts, left, found = seen.sum(axis=1), variances / np.trace(self.prior.moments()[1]), rough.copy()
        few = np.interp(counts, np.minimum(CELLS, np.multiply(SHARE_KNOWN, seen.shape[1])), [1, 0])
        shares = np.minimum(few, np.interp(left, VARIANCE_LEFT, [0, 1]))
        if not len(rows := np.flatnonzero((shares > 0) & (counts > 0))):
            return found
        rng = np.random.default_rng(0)
        codes, normal = self.prior.draw(DRAWS, rng)[0], rng.standard_normal((self.roots.shape[2], DRAWS)).T
        for pattern in np.unique(seen[rows], axis=0):
            own = self.observation.take(slice(0), columns := np.flatnonzero(pattern))
            of_code, further = np.hsplit(self.loadings[columns], [self.size])
            levels = own.through_link(codes @ of_code.T + own.offsets)[0]
            for row in rows[(seen[rows] == pattern).all(axis=1)]:
                latent = levels + normal @ (further @ self.roots[row % len(self.roots)]).T
                cells = np.broadcast_arrays(values[row, columns], latent + self.shifts[row, columns])
                logs = own.each(lambda kind, *x: kind.log_density(*x), *cells).sum(axis=1)
                weights = np.exp(logs - logs.max())
                effective = weights.sum() ** 2 / (weights @ weights)
                if (share := min(np.interp(effective, EFFECTIVE_DRAWS, [0, 1]), shares[row])) > 0:
                    found[row] += share * (logs.max() + np.log(weights.mean()) - found[row])
        return found
