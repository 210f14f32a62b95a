"""A finite mixture of Gaussians over the codes of some rows, and its product with Gaussian evidence.

Every prior can be written so, at least near the rows at hand. Under the component ``N(m, R R')``, the
evidence ``(h, J)`` gives the root ``S = R chol(I + R'JR)^-T``, the mean ``m + S S' (h - J m)`` and the log
evidence ``m'h - m'Jm / 2 + (|S' (h - J m)|² - log|I + R'JR|) / 2``.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise, square_root
from ngsi.matrix.algebra.stacks import inverse_roots


@dataclass(frozen=True)
class Gaussians:
    """Each array starts with the axes (components, rows). Either has the length 1 where it is shared."""

    log_weights: Array
    means: Array
    roots: Array
    """A code is ``mean + root @ z``, with standard normal ``z``. A point's root has no columns."""
    parts: dict[str, Array] = field(default_factory=dict)
    """The "memberships" or "features" that each component stands for."""
    noise_scales: Array = field(default_factory=lambda: np.ones((1, 1)))
    """The factor on the variance of the cells' noise."""

    @classmethod
    def single(cls, mean: Array, covariance: Array) -> Gaussians:
        return cls(np.zeros((1, 1)), mean[None, None], square_root(covariance)[None, None])

    @classmethod
    def points(cls, points: Array, weights: Array, **parts: Array) -> Gaussians:
        no_root = np.zeros((1, 1, points.shape[1], 0))
        own = {name: part[:, None] for name, part in parts.items()}
        return cls(np.log(weights)[:, None], points[:, None], no_root, own)

    def given(self, linear: Array, precision: Array, places: Array | slice = slice(None)) -> Gaussians:
        """Times the evidence. Each weight then includes its component's evidence.

        Rows that share their components may share precisions too: ``places`` then says which is each row's.
        """
        pushed = times(precision, self.means)
        log_weights = self.log_weights + times(self.means[:, :, None], linear)[..., 0]
        log_weights = log_weights - 0.5 * dot_rows(self.means, pushed)[:, places]
        if not (rank := self.roots.shape[3]):
            return replace(self, log_weights=log_weights)
        inner = _product(_product(precision, self.roots).mT, self.roots) + np.eye(rank)
        halves, log_volume = inverse_roots(inner.reshape(-1, rank, rank))
        turned = _product(halves.reshape(inner.shape), self.roots.mT)[:, places]
        step = times(turned, linear - pushed[:, places])
        log_volume = log_volume.reshape(inner.shape[:2])[:, places]
        log_weights = log_weights + 0.5 * (dot_rows(step, step) - log_volume)
        means = times(turned.mT, step)
        means += self.means
        return replace(self, log_weights=log_weights, means=means, roots=turned.mT)

    @property
    def is_shared(self) -> bool:
        """Whether all rows have the same components, whatever their weights."""
        return self.means.shape[1] == self.roots.shape[1] == self.noise_scales.shape[1] == 1

    def weighted(self, log_factors: Array) -> Gaussians:
        return replace(self, log_weights=self.log_weights + log_factors)

    def chances(self) -> tuple[Array, Array]:
        """Each component's probability, (components, rows), and the log of each row's total weight."""
        chances, log_total = normalise(self.log_weights.T)
        return chances.T, log_total

    def mean_of(self, values: Array) -> Array:
        """The expectation in each row of a vector that each component has."""
        return averaged(self.chances()[0], values)

    def moments(self) -> tuple[Array, Array]:
        """Each row's mean and covariance."""
        chances, mean = self.chances()[0], self.mean_of(self.means)
        apart = ((self.means - mean) * np.sqrt(chances)[..., None]).transpose(1, 0, 2)
        return mean, apart.mT @ apart + np.einsum("cn,cnjk->njk", chances, self.roots @ self.roots.mT)

    def through(self, mixing: Array, origin: Array, noise_root: Array) -> Gaussians:
        """Of ``code @ mixing + origin + noise_root @ z``."""
        roots = mixing.T @ self.roots
        added = np.broadcast_to(noise_root, (*roots.shape[:2], *noise_root.shape))
        return replace(self, means=self.means @ mixing + origin, roots=np.concatenate([roots, added], axis=3))

    def beside(self, roots: Array) -> Gaussians:
        """With further, independent coordinates that have the mean 0 and these roots, (rows or 1, a, b)."""
        if not (size := roots.shape[1]):
            return self
        components, rows, before, rank = self.roots.shape
        joined = np.zeros((components, max(rows, len(roots)), before + size, rank + roots.shape[2]))
        joined[..., :before, :rank], joined[..., before:, rank:] = self.roots, roots
        return replace(self, means=np.pad(self.means, ((0, 0), (0, 0), (0, size))), roots=joined)

    def along(self, loadings: Array) -> tuple[Array, Array]:
        """Under each component, the mean and variance of ``loadings @ code``. Each row may have its own."""
        spread = _product(self.roots.mT, np.array(loadings.mT, copy=None, ndmin=4))
        mean = self.means @ loadings.T if loadings.ndim == 2 else times(loadings[None], self.means)
        return mean, np.einsum("cnkp,cnkp->cnp", spread, spread)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Components and codes for ``count`` draws of the first row."""
        chosen = rng.choice(len(self.log_weights), count, p=self.chances()[0][:, 0])
        return chosen, self.draw_from(chosen, rng)

    def draw_from(self, chosen: Array, rng: np.random.Generator) -> Array:
        codes, normal = self.means[chosen, 0], rng.standard_normal((len(chosen), self.roots.shape[3]))
        components, counts = np.unique(chosen, return_counts=True)
        members = np.split(np.argsort(chosen, kind="stable"), counts.cumsum())
        for component, own in zip(components, members, strict=False):
            codes[own] += normal[own] @ self.roots[component % len(self.roots), 0].T
        return codes


def averaged(chances: Array, values: Array) -> Array:
    """(components, rows) and (components, rows or 1, size) give (rows, size)."""
    return chances.T @ values[:, 0] if values.shape[1] == 1 else np.einsum("cn,cnk->nk", chances, values)


def times(matrices: Array, vectors: Array) -> Array:
    """``matrix @ vector`` by component and row. A shared matrix makes it one long, quick product."""
    if matrices.shape[1] == 1:
        return np.asarray(vectors @ matrices[:, 0].mT)
    return np.asarray(np.einsum("cnjk,cnk->cnj", matrices, vectors))


def _product(first: Array, second: Array) -> Array:
    """The same for two matrices."""
    if second.shape[1] > 1:
        return np.asarray(first @ second)
    components, rows, height, width = first.shape
    found = first.reshape(components, rows * height, width) @ second[:, 0]
    return np.asarray(found.reshape(len(found), rows, height, second.shape[3]))
