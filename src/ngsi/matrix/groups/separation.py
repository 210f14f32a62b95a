"""Numbers that tell groups which stand apart from those that only tile a cloud. Nothing here decides.

They are functions of the labels alone, so that any partition can be compared with any other.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import entr

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly, scatter, square_root
from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS, Cloud
from ngsi.matrix.algebra.mixture import ONE_SHAPE, fit_mixture
from ngsi.matrix.groups.dip import dip
from ngsi.matrix.groups.path import OWN_STEPS, one_hot
from ngsi.matrix.outcome import Diagnostics, diagnostics

MOST_PROBES, NEIGHBOURS, FAR_NEIGHBOURS = 500, 8, 20
MOST_DIPS = 7
COMMON_SHARE = 0.93
"""The patterns of features that together cover this share of the rows are the common ones."""


class Separation:
    """A cloud, with the standardised columns that it came from, of which some may be ``discrete``."""

    def __init__(self, cloud: Cloud, cells: Array, discrete: Array) -> None:
        self.cloud, self._leading, self._discrete = cloud, cloud.leading(MOST_DIMENSIONS), discrete
        self._cells = cells - cells.mean(axis=0)
        self._probes = evenly(len(cells), MOST_PROBES)

    @cached_property
    def _single(self) -> float:
        return fit_mixture(self._leading, np.ones((len(self._cells), 1)), OWN_STEPS).evidence

    @cached_property
    def _jittered(self) -> Array:
        """The probes with their rounding undone, or ties would pass for dense clumps."""
        points = self.cloud.points[self._probes]
        jitter = np.random.default_rng(0).standard_normal(points.shape) @ square_root(self.cloud.rounding).T
        return points - points.mean(axis=0) + jitter

    @cached_property
    def _white(self) -> Array:
        variances, axes = np.linalg.eigh(scatter(self._jittered))
        return self._jittered @ (axes / np.sqrt(variances + 0.02 * variances.mean() + 1e-12))

    @cached_property
    def _distances(self) -> Array:
        return squareform(pdist(self._jittered))

    @cached_property
    def _nearest(self) -> tuple[Array, Array]:
        """Each probe's nearest others, as the points stand and with their correlations taken out."""
        count = min(FAR_NEIGHBOURS, len(self._probes) - 1)
        plain, white = (
            np.argpartition(own - np.eye(len(own)), np.arange(count + 1), axis=1)[:, 1 : count + 1]
            for own in (self._distances, squareform(pdist(self._white)))
        )
        return plain, white

    @cached_property
    def _radii(self) -> Array:
        return np.take_along_axis(self._distances, self._nearest[0], axis=1) + 1e-9

    def of_the_cloud(self) -> Diagnostics:
        radii, lengths = self._radii, dot_rows(self._white, self._white) + 1e-12
        count, size = self._white.shape
        near, middle, far = (radii[:, max(radii.shape[1] // share - 1, 0)] for share in (4, 2, 1))
        standard = self._cells / (self._cells.std(axis=0) + 1e-12)
        kurtosis, skew = (standard**4).mean(axis=0), np.abs((standard**3).mean(axis=0))
        return diagnostics(
            dimensions=size,
            # Levina and Bickel (2004), at two scales.
            near_dimensions=1 / (np.log(near[:, None] / radii[:, :1]).mean() + 1e-3),
            far_dimensions=np.log(2) / (np.log(far / middle).mean() + 1e-3),
            # Noise adds alike to every squared distance and hides a thick line, but not from differences.
            line_growth=np.median((far**2 - middle**2) / (middle**2 - near**2 + 1e-12)),
            density_spread=np.log(middle).std(),
            nearest_share=np.median(radii[:, 0]) / (self._distances.mean() + 1e-12),
            length_spread=np.log(lengths).std() * np.sqrt(size),
            length_kurtosis=(lengths**2).mean() / lengths.mean() ** 2 * size / (size + 2),
            rounding_share=np.trace(self.cloud.rounding)
            * count
            / (np.vdot(self._jittered, self._jittered) + 1e-12),
            least_kurtosis=kurtosis.min(),
            median_kurtosis=np.median(kurtosis),
            mean_skew=skew.mean(),
        )

    def of(self, labels: Array) -> Diagnostics:
        """Labels from 0 up, of which each is used."""
        if not labels.any():
            return {"count": 1}
        members = one_hot(labels)
        sizes = members.sum(axis=0)
        shares = sizes / sizes.sum()
        return diagnostics(
            count=len(sizes),
            smallest=sizes.min(),
            smallest_share=shares.min() * len(sizes),
            largest_share=shares.max(),
            evenness=entr(shares).sum() / np.log(len(sizes)),
            **self._variances(members),
            **self._mixtures(members, labels),
            **self._neighbourhoods(members[self._probes]),
        )

    def _variances(self, members: Array) -> dict[str, float]:
        """How much the centres explain, in how many directions, and of which columns."""
        sizes, points = members.sum(axis=0)[:, None], self.cloud.points - self.cloud.points.mean(axis=0)
        between = np.linalg.svd(members.T @ points / np.sqrt(sizes), compute_uv=False) ** 2 + 1e-12
        explained, count = between.sum() / (np.vdot(points, points) + 1e-9), len(sizes)
        columns = ((members.T @ self._cells) ** 2 / sizes).sum(axis=0) / ((self._cells**2).sum(axis=0) + 1e-9)
        ranked = np.sort(columns)[::-1]
        return {
            "explained": explained,
            "variance_ratio": explained / (1 - explained + 1e-6) / (count - 1),
            "first_direction": between[0] / between.sum(),
            "directions_a_group": between.sum() ** 2 / (between**2).sum() / (count - 1),
            "best_column": ranked[0],
            "second_column": ranked[min(1, len(ranked) - 1)],
            "median_column": np.median(ranked),
            "best_discrete_column": columns[self._discrete].max(initial=0),
            "best_measured_column": columns[~self._discrete].max(initial=0),
        }

    def _mixtures(self, members: Array, labels: Array) -> dict[str, float]:
        """How well the groups do as a density, and how deep it dips between each and its neighbours."""
        found, total = dict[str, float](), len(labels)
        shared = fit_mixture(self._leading, members, 1, covariances=ONE_SHAPE)
        own = fit_mixture(self._leading, members, 1, shared.t_weights)
        for name, fit in (("shared", shared), ("own", own)):
            certainty = (fit.memberships * members).sum(axis=0) / members.sum(axis=0)
            found |= {
                f"{name}_evidence": fit.evidence - self._single,
                f"{name}_gain": (fit.evidence - self._single) / total,
                f"{name}_entropy": entr(fit.memberships).sum() / total,
                f"{name}_least_certainty": certainty.min(),
                f"{name}_steadiness": np.mean(labels == fit.labels),
            }
        volumes = own.mixture.shapes.log_volumes / 2
        found["spread_of_spreads"] = np.ptp(volumes) / own.mixture.centres.shape[1]
        apart = squareform(
            pdist(shared.mixture.centres @ square_root(shared.mixture.precisions.mean(axis=0)))
        )
        edges = _spanning_tree(apart)
        gaps = np.array([apart[edge] for edge in edges])
        some = [edges[at] for at in np.argsort(gaps)[evenly(len(edges), MOST_DIPS)]]
        densities, errors = np.array([dip(self._leading, labels == i, labels == j) for i, j in some]).T
        for name, values in (("gap", gaps), ("dip", densities), ("dip_errors", errors)):
            found |= {
                f"least_{name}": values.min(),
                f"mean_{name}": values.mean(),
                f"most_{name}": values.max(),
            }
        # Tiles of a curve lie far nearer to the next one than to the rest.
        return found | {"spacing": gaps.mean() / (apart.sum() / (len(apart) * (len(apart) - 1)) + 1e-9)}

    def _neighbourhoods(self, members: Array) -> dict[str, float]:
        """Whether the probes' near neighbours are their fellows, and how crowded it is where they are not."""
        members = members[:, members.any(axis=0)]
        sizes, labels = members.sum(axis=0), members.argmax(axis=1)
        if len(sizes) < 2:
            return {}
        means = self._distances @ members / np.maximum(sizes - members, 1)
        inside, outside = (means * members).sum(axis=1), np.where(members > 0, np.inf, means).min(axis=1)
        widths = (outside - inside) / (np.maximum(inside, outside) + 1e-12) * (sizes[labels] > 1)
        found = {"silhouette": widths.mean(), "least_silhouette": (widths @ members / sizes).min()}
        # A point of a small cluster has only so many fellows to be near.
        counted = np.arange(min(NEIGHBOURS, len(labels) - 1)) < np.maximum(sizes[labels] - 1, 1)[:, None]
        for name, nearest in zip(("", "white_"), self._nearest, strict=True):
            strange = (labels[nearest[:, : counted.shape[1]]] != labels[:, None]) & counted
            strangeness = strange.sum(axis=1) / counted.sum(axis=1)
            mixed = strangeness @ members / sizes / (1 - sizes / len(labels))
            crowding = np.log(self._radii[:, counted.shape[1] - 1])
            found |= {
                f"{name}mixing": mixed @ sizes / len(labels),
                f"{name}least_mixing": mixed.min(),
                f"{name}most_mixing": mixed.max(),
                f"{name}crossings": strangeness.sum() / (len(sizes) - 1),
                f"{name}border_sparsity": (crowding - (crowding @ members / sizes)[labels])
                @ strangeness
                / (strangeness.sum() + 1),
            }
        return found

    def of_features(self, features: Array) -> Diagnostics:
        """Of the points' probabilities of binary features."""
        present = features > 0.5
        densities, errors = np.array([dip(self.cloud, ~on, on) for on in present.T]).T
        repeats = np.sort(np.unique(present, axis=0, return_counts=True)[1])[::-1]
        common = np.sum(repeats.cumsum() <= COMMON_SHARE * len(features)) + 1
        return diagnostics(
            count=features.shape[1],
            patterns_a_feature=common / (features.shape[1] + 1),
            mean_dip=densities.mean(),
            most_dip=densities.max(),
            least_dip_errors=errors.min(),
            mean_dip_errors=errors.mean(),
            certainty=np.abs(2 * features - 1).mean(),
            rarest=np.minimum(present.mean(axis=0), 1 - present.mean(axis=0)).min(),
        )


def _spanning_tree(distances: Array) -> list[tuple[int, int]]:
    """Prim's. SciPy's takes longer to check so small a graph than all the dips take."""
    nearest, source, edges = distances[0].copy(), np.zeros(len(distances), int), []
    outside = np.arange(len(distances)) > 0
    while outside.any():
        joined = int(np.where(outside, nearest, np.inf).argmin())
        edges.append((int(source[joined]), joined))
        outside[joined] = False
        source = np.where(distances[joined] < nearest, joined, source)
        nearest = np.minimum(nearest, distances[joined])
    return edges
