"""``G → MG+G``: a row is one of a few centres, plus noise. A draw looks like copies of a few rows."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.spatial.distance import pdist

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.spectrum import is_near_detection, noise_edge
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.one_hot import OneHot
from ngsi.matrix.rules.base import Drawing, GroupRule, Growing, Trait, several
from ngsi.matrix.starts.annealing import redraw_clusters
from ngsi.matrix.starts.clusters import find_clusters
from ngsi.matrix.starts.message_passing import weak_clusters
from ngsi.matrix.starts.residual import Residual


def _buried(cells: Array, points: Array) -> tuple[Prior, Array]:
    memberships = weak_clusters(cells, points)
    return OneHot.around(memberships), memberships


class ClusterRule(GroupRule):
    name, symbol, claims = "clusters", "M", 2
    part = "memberships"
    loadings_form, least_size, noun = "round", 2, "cluster"
    redraw, find_buried = staticmethod(redraw_clusters), staticmethod(_buried)
    common_names = (
        ("clustering", "column clustering", "MG+G"),
        ("clustered factors", "column clustered factors", "(MG+G)G+G"),
        ("co-clustering", "co-clustering", "M(GM'+G)+G"),
        ("BCTF", "BCTF", "(MG+G)(GM'+G)+G"),
    )

    def draw_codes(self, drawing: Drawing, rows: int, size: int) -> Array:
        rng, concentration = drawing.rng, drawing.concentration
        weights = None if concentration is None else rng.dirichlet(np.full(size, concentration))
        return np.eye(size)[rng.choice(size, rows, p=weights)]

    def find(
        self, growing: Growing, points: Array, rank: int, residual: Residual, anchored: bool = False
    ) -> tuple[Prior, Array]:
        memberships, supported = find_clusters(points, residual, growing.size_of(self))
        return OneHot.around(memberships, supported), memberships

    def evident(self, values: Array) -> bool:
        """Clusters near the detection threshold show in no statistic until fitted."""
        short = values if len(values) < values.shape[1] else values.T
        if len(short) < policy.DETECTION_SIDE:
            return False
        gram = short @ short.T / values.var()
        # The largest eigenvalue is at least this, which spares most tables the decomposition.
        if np.vdot(gram, gram) / gram.trace() > policy.NEAR_DETECTION * noise_edge(*values.shape):
            return False
        return is_near_detection(np.linalg.eigvalsh(gram)[-1], *values.shape)

    def fewer(self, prior: Prior, codes: Array, effects: Array) -> tuple[Prior, Array] | None:
        """Merge the pair that Ward's method would."""
        if len(effects) < 3:
            return None
        counts, (first, second) = codes.sum(axis=0) + 1e-9, np.triu_indices(len(effects), 1)
        pair = np.argmin(pdist(effects, "sqeuclidean") / (1 / counts[first] + 1 / counts[second]))
        merged = np.delete(codes, second[pair], axis=1)
        merged[:, first[pair]] += codes[:, second[pair]]
        return OneHot.around(merged, not prior.degeneracy()), merged

    def restart(self, prior: Prior, codes: Array, signal: Array) -> tuple[Prior, Array] | None:
        """A row that gives one answer throughout lies far out, and draws a cluster to itself."""
        points = signal - signal.mean(axis=0)
        if signal.shape[1] >= policy.NARROW or codes.shape[1] < 2:
            return None
        other = find_clusters(points, Residual(False), codes.shape[1])[0]
        if (codes.T @ other).max(axis=1).sum() > 0.9 * len(codes):
            return None
        return OneHot.around(other, not prior.degeneracy()), other

    def blank(self, size: int) -> Prior:
        return OneHot(np.full(size, 1 / size))

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        if trait.in_scale:
            return f"groups of {trait.line}s vary most in the same places"
        return f"the {trait.line}s fall into {several(sizes.get(self.size_name(trait.axis)), 'cluster')}"
