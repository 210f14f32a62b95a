"""Numbers that tell groups which stand apart from those that only tile a cloud. Nothing here decides.

They are functions of the labels alone, so that any partition can be compared with any other. Many
partitions are measured in one batch.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import entr

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly, scatter, square_root
from ngsi.matrix.algebra.batch import Batch, renumbered
from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS, Cloud
from ngsi.matrix.algebra.mixture import ONE_SHAPE, Mixture, fit_mixture
from ngsi.matrix.groups.dip import dips, spanning_trees
from ngsi.matrix.outcome import Diagnostics, diagnostic, diagnostics

MOST_PROBES, NEIGHBOURS, FAR_NEIGHBOURS = 500, 8, 20
MOST_DIPS, SINGLE_STEPS = 7, 5
COMMON_SHARE = 0.93
"""The patterns of features that together cover this share of the rows are the common ones."""


class Separation:
    """A cloud, with the standardised columns that it came from, of which some may be ``discrete``."""

    def __init__(self, cloud: Cloud, cells: Array, discrete: Array) -> None:
        self.cloud, self._discrete = cloud, discrete
        self._cells = cells - cells.mean(axis=0)
        self._probes = evenly(len(cells), MOST_PROBES)

    @cached_property
    def leading(self) -> Cloud:
        """What mixtures are fitted to."""
        return self.cloud.leading(MOST_DIMENSIONS).in_single_precision()

    @cached_property
    def _single(self) -> float:
        return fit_mixture(self.leading, np.ones((len(self._cells), 1)), SINGLE_STEPS).evidence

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
        return np.sqrt(_squared_distances(self._jittered))

    @cached_property
    def _neighbours(self) -> tuple[Array, Array]:
        """Each probe's nearest others, as the points stand and with their correlations taken out."""
        return _nearest(self._distances), _nearest(_squared_distances(self._white))

    @cached_property
    def _radii(self) -> Array:
        return np.take_along_axis(self._distances, self._neighbours[0].T, axis=1).astype(float) + 1e-9

    def of_the_cloud(self) -> Diagnostics:
        radii, lengths = self._radii, dot_rows(self._white, self._white) + 1e-12
        count, size = self._white.shape
        near, middle, far = (radii[:, max(radii.shape[1] // share - 1, 0)] for share in (4, 2, 1))
        standard = self._cells / (self._cells.std(axis=0) + 1e-12)
        squares = standard**2
        kurtosis, skew = (squares**2).mean(axis=0), np.abs((squares * standard).mean(axis=0))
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
        return self.of_each([labels])[0] if labels.any() else {"count": 1}

    def of_each(self, labellings: Sequence[Array]) -> list[Diagnostics]:
        """Each has at least two groups."""
        if not labellings:
            return []
        labels = np.array(labellings)
        members = (batch := Batch.of(labels)).members(labels)
        sizes = members.sum(axis=0, dtype=float)
        shares = sizes / len(members)
        found = {
            "count": batch.sizes,
            "smallest": batch.least(sizes),
            "smallest_share": batch.least(shares) * batch.sizes,
            "largest_share": batch.most(shares),
            "evenness": batch.sums(entr(shares)) / np.log(batch.sizes),
            **self._variances(batch, members, sizes),
            **self._mixtures(batch, members, sizes, labels),
        }
        # The probes of a large table may all lie in one group.
        seen = np.flatnonzero(np.ptp(probed := labels[:, self._probes], axis=1))
        described = _rows(found)
        for at, own in zip(seen, _rows(self._neighbourhoods(probed[seen])) if len(seen) else [], strict=True):
            described[at] |= own
        return described

    def _variances(self, batch: Batch, members: Array, sizes: Array) -> dict[str, Array]:
        """How much the centres explain, in how many directions, and of which columns."""
        points, scaled = (
            self.cloud.points - self.cloud.points.mean(axis=0),
            members.T / np.sqrt(sizes)[:, None],
        )
        between = np.linalg.svd(batch.padded(scaled @ points), compute_uv=False) ** 2 + 1e-12
        total = between.sum(axis=1)
        explained = total / (np.vdot(points, points) + 1e-9)
        columns = batch.sums((scaled @ self._cells) ** 2) / ((self._cells**2).sum(axis=0) + 1e-9)
        ranked = np.sort(columns, axis=1)
        return {
            "explained": explained,
            "variance_ratio": explained / (1 - explained + 1e-6) / (batch.sizes - 1),
            "first_direction": between[:, 0] / total,
            "directions_a_group": total**2 / (between**2).sum(axis=1) / (batch.sizes - 1),
            "best_column": ranked[:, -1],
            "second_column": ranked[:, -2:][:, 0],
            "median_column": np.median(ranked, axis=1),
            "best_discrete_column": columns[:, self._discrete].max(axis=1, initial=0),
            "best_measured_column": columns[:, ~self._discrete].max(axis=1, initial=0),
        }

    def _mixtures(self, batch: Batch, members: Array, sizes: Array, labels: Array) -> dict[str, Array]:
        """How well the groups do as a density."""
        found, (total, size) = dict[str, Array](), self.leading.points.shape
        shared = fit_mixture(self.leading, members, 1, covariances=ONE_SHAPE, batch=batch)
        own = fit_mixture(self.leading, members, 1, shared.t_weights, batch=batch)
        for name, fit in (("shared", shared), ("own", own)):
            chances = fit.memberships.T
            found |= {
                f"{name}_evidence": fit.evidences - self._single,
                f"{name}_gain": (fit.evidences - self._single) / total,
                f"{name}_entropy": -batch.sums(dot_rows(chances, np.log(chances))) / total,
                f"{name}_least_certainty": batch.least(dot_rows(chances, members.T) / sizes),
            }
        volumes = own.mixture.shapes.log_volumes / 2
        found["spread_of_spreads"] = (batch.most(volumes) - batch.least(volumes)) / size
        return found | self._borders(shared.mixture, members.T > 0)

    def _borders(self, mixture: Mixture, members: Array) -> dict[str, Array]:
        """How far each group is from its neighbours, and how deep the density dips between them."""
        batch, found = mixture.batch, dict[str, Array]()
        edges, gaps, typical = spanning_trees(mixture)
        tree, measured = Batch(batch.sizes - 1), Batch(np.minimum(batch.sizes - 1, MOST_DIPS))
        order = np.lexsort([gaps, tree.owners])
        some = np.concatenate([order[own][evenly(own.stop - own.start, MOST_DIPS)] for own in tree.slices])
        densities, errors = dips(self.leading, *members[edges[:, some]])
        for name, values, own in (
            ("gap", gaps, tree),
            ("dip", densities, measured),
            ("dip_errors", errors, measured),
        ):
            found |= {
                f"least_{name}": own.least(values),
                f"mean_{name}": own.sums(values) / own.sizes,
                f"most_{name}": own.most(values),
            }
        # Tiles of a curve lie far nearer to the next one than to the rest.
        return found | {"spacing": found["mean_gap"] / (typical + 1e-9)}

    def _neighbourhoods(self, labels: Array) -> dict[str, Array]:
        """Whether the probes' near neighbours are their fellows, and how crowded it is where they are not."""
        labels, count = np.array(list(map(renumbered, labels))), labels.shape[1]
        batch = Batch.of(labels)
        clusters, members = batch.clusters(labels), batch.members(labels).T
        sizes, own = np.bincount(clusters.ravel()), (clusters, np.arange(count))

        def means(values: Array) -> Array:
            return np.bincount(clusters.ravel(), values.ravel()) / sizes

        closeness = members @ self._distances / -sizes.astype(np.float32)[:, None]
        fellows = sizes[clusters] - 1
        inside, closeness[own] = -closeness[own] * (fellows + 1) / np.maximum(fellows, 1), -np.inf
        outside = -batch.most(closeness)
        widths = (outside - inside) / (np.maximum(inside, outside) + 1e-12) * (fellows > 0)
        found = {"silhouette": widths.mean(axis=1), "least_silhouette": batch.least(means(widths))}
        # A point of a small cluster has only so many fellows to be near.
        most, short = min(NEIGHBOURS, count - 1), labels.astype(np.int16)
        counted, crowding = fellows.clip(1, most), np.tile(np.log(self._radii[:, most - 1]), (len(labels), 1))
        is_counted, crowding = (
            np.arange(most)[:, None] < counted[:, None],
            crowding - means(crowding)[clusters],
        )
        for name, nearest in zip(("", "white_"), self._neighbours, strict=True):
            strange = (short.take(nearest[:most], axis=1) != short[:, None]) & is_counted
            strangeness = strange.sum(axis=1, dtype=np.int8) / counted
            mixed, crossings = means(strangeness) / (1 - sizes / count), strangeness.sum(axis=1)
            found |= {
                f"{name}mixing": batch.sums(mixed * sizes) / count,
                f"{name}least_mixing": batch.least(mixed),
                f"{name}most_mixing": batch.most(mixed),
                f"{name}crossings": crossings / (batch.sizes - 1),
                f"{name}border_sparsity": dot_rows(crowding, strangeness) / (crossings + 1),
            }
        return found

    def of_features(self, features: Array) -> Diagnostics:
        """Of the points' probabilities of binary features."""
        present = features > 0.5
        densities, errors = dips(self.cloud, ~present.T, present.T)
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


def _rows(columns: dict[str, Array]) -> list[Diagnostics]:
    table = diagnostic(np.array(list(columns.values()), np.float32).T)
    return [dict(zip(columns, row, strict=True)) for row in table]


def _squared_distances(points: Array) -> Array:
    """Between all pairs, by one product. Only its result can do with single precision."""
    lengths, ones = dot_rows(points, points), np.ones(len(points))
    squares = np.column_stack([points, lengths, ones]) @ np.vstack([-2 * points.T, ones, lengths])
    np.fill_diagonal(squares, 0)
    return np.abs(squares.astype(np.float32))


def _nearest(distances: Array) -> Array:
    """Each point's nearest others, (neighbours, points)."""
    # Positive numbers sort as their bits do. With its index in the last few, each needs no slow argsort.
    last = 2 ** len(distances).bit_length() - 1
    keys = distances.view(np.int32) & ~last | np.arange(len(distances), dtype=np.int32)
    np.fill_diagonal(keys, -1)
    keys.sort(axis=1)
    return (keys[:, 1 : FAR_NEIGHBOURS + 1].T & last).astype(np.intp)
