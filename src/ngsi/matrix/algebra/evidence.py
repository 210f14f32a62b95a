"""Gaussian evidence about the rows of a hidden matrix: the only message that a prior receives.

Under the prior ``N(m, S)``, the evidence ``(h, J)`` gives the covariance ``P = inv(inv(S) + J)``, the mean
``m + P (h - J m)`` and the log evidence ``m'h - m'Jm / 2 + ((h - J m)' P (h - J m) - log|I + S J|) / 2``.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, outer_rows, square_root
from ngsi.matrix.algebra.stacks import in_pieces, inverse_roots, product


@dataclass(frozen=True)
class Evidence:
    """Row ``i`` has the log-likelihood ``linear[i] @ a - a @ J[i] @ a / 2``.

    Complete data share one ``precision`` (size, size), times an optional ``scale`` for each row.
    Gaps give each row its own, (count, size, size).
    """

    linear: Array
    precision: Array
    scale: Array | None = None
    positions: Array | None = None
    """Where each row stands along its axis; None for rows with no place in the order."""
    totals: Array | None = None
    """Each row's sum of squares at ``a = 0`` in units of the noise, and its number of cells, (count, 2).
    Only a prior that scales the noise asks for them."""
    data: Array | None = None
    """The rows' cells, with NaN for gaps. Only a prior whose noise ties neighbours asks for them."""

    @property
    def count(self) -> int:
        return len(self.linear)

    @property
    def size(self) -> int:
        return int(self.linear.shape[1])

    @property
    def per_row(self) -> bool:
        return bool(self.precision.ndim == 3)

    def stacked(self) -> Array:
        """The precisions as (count, size, size), or (1, size, size) when they are all the same."""
        stack = self.precision if self.per_row else self.precision[None]
        return stack if self.scale is None else stack * self.scale[:, None, None]

    def times(self, values: Array) -> Array:
        """``J[i] @ values[i]`` for each row; one vector serves for all."""
        product = (self.precision @ values[..., None])[..., 0] if self.per_row else values @ self.precision
        return product if self.scale is None else product * self.scale[:, None]

    def at(self, points: Array) -> Array:
        """The log-likelihood of each of some points for each row, (count, points)."""
        if self.per_row:
            quadratic = self.precision.reshape(self.count, -1) @ outer_rows(points).reshape(len(points), -1).T
        else:
            quadratic = dot_rows(points @ self.precision, points)[None]
        if self.scale is not None:
            quadratic = quadratic * self.scale[:, None]
        return self.linear @ points.T - 0.5 * quadratic

    def shifted(self, origin: Array) -> tuple[Evidence, Array]:
        """The evidence about ``a - origin``, and the log-likelihood at the origin."""
        pull = self.times(origin)
        return replace(self, linear=self.linear - pull), dot_rows(self.linear - 0.5 * pull, origin)

    def through(self, mixing: Array) -> Evidence:
        """The evidence about ``u``, where ``a = u @ mixing``."""
        precision = (
            product(mixing, self.precision, mixing.T) if self.per_row else mixing @ self.precision @ mixing.T
        )
        return replace(self, linear=self.linear @ mixing.T, precision=precision)

    def stretched(self, factor: Array) -> Evidence:
        """The evidence about ``u``, where ``a[i] = factor[i] * u[i]``."""
        scale = factor**2 if self.scale is None else factor**2 * self.scale
        return replace(self, linear=self.linear * factor[:, None], scale=scale)

    def take(self, rows: slice | Array) -> Evidence:
        return Evidence(
            self.linear[rows],
            self.precision[rows] if self.per_row else self.precision,
            None if self.scale is None else self.scale[rows],
            None if self.positions is None else self.positions[rows],
            None if self.totals is None else self.totals[rows],
        )

    def divergence(self, posterior: Posterior) -> Array:
        """Each row's Kullback-Leibler divergence from the prior that gave this posterior."""
        fit = dot_rows(self.linear - 0.5 * self.times(posterior.mean), posterior.mean)
        spread = np.einsum("...jk,...jk->...", self.precision, posterior.covariance)
        return fit - 0.5 * spread * (1 if self.scale is None else self.scale) - posterior.log_evidence

    def pooled(self, covariances: Array) -> Array:
        """Row covariances in the form that a ``Posterior`` keeps for this evidence."""
        if self.per_row or len(covariances) == 1:
            return covariances
        return np.tensordot(self.shares(), covariances, 1)[None]

    def shares(self) -> Array:
        """Each row's share of the total precision, by its scale."""
        return np.full(self.count, 1 / self.count) if self.scale is None else self.scale / self.scale.sum()


@dataclass(frozen=True)
class Posterior:
    """Moments of each row, and the log of the evidence integrated over the prior (or a lower bound)."""

    mean: Array
    covariance: Array
    """One for each row if the evidence was ``per_row``; else their mean by ``shares``, (1, size, size)."""
    log_evidence: Array
    inner: Posterior | None = None
    """The posterior of the node below, in a nested prior."""

    @classmethod
    def known(cls, values: Array) -> Posterior:
        """First values, with no posterior variance."""
        count, size = values.shape
        return cls(values, np.zeros((1, size, size)), np.zeros(count))

    def take(self, rows: Array) -> Posterior:
        covariance = self.covariance[rows] if len(self.covariance) > 1 else self.covariance
        inner = self.inner and self.inner.take(rows)
        return Posterior(self.mean[rows], covariance, self.log_evidence[rows], inner)

    def slim(self, outermost: bool = True) -> Posterior:
        """With the mean covariance in place of each row's own, which is most of the bulk."""
        covariance = self.covariance.mean(axis=0, keepdims=True) if outermost else self.covariance
        return replace(self, covariance=covariance, inner=self.inner and self.inner.slim())


@dataclass(frozen=True)
class Observations:
    """Evidence restated as pseudo-observations of the rows. It is exact when all rows share a precision."""

    values: Array
    weights: Array
    noise: Array

    def whitening(self) -> tuple[Array, Array]:
        """A map to coordinates with unit noise, and its inverse."""
        variances, axes = np.linalg.eigh(self.noise)
        spread = np.sqrt(np.maximum(variances, 1e-14 * max(variances[-1], 1e-100)))
        return axes / spread, (axes * spread).T

    def whitened(self) -> Array:
        return self.values @ self.whitening()[0]


class Blur:
    """Evidence about ``a = m + e``, with ``e ~ N(0, covariance)`` integrated out."""

    def __init__(self, evidence: Evidence, covariance: Array) -> None:
        self.evidence, self.prior_covariance = evidence, covariance
        root = square_root(covariance)
        if evidence.per_row:
            self._covariances, self._log_volume = _posterior_covariances(evidence, root)
        else:
            # One eigendecomposition serves every row, whatever its scale.
            strengths, axes = np.linalg.eigh(root.T @ evidence.precision @ root)
            scale = np.ones(1) if evidence.scale is None else evidence.scale
            self._basis = root @ axes
            self._shrink = 1 / (1 + scale[:, None] * np.maximum(strengths, 0))
            self._log_volume = -np.log(self._shrink).sum(axis=1)

    def _solve(self, linear: Array) -> Array:
        if self.evidence.per_row:
            return (self._covariances @ linear[..., None])[..., 0]
        return (linear @ self._basis * self._shrink) @ self._basis.T

    def given(self, centre: Array) -> Posterior:
        """The posterior of ``a`` when ``m`` is known."""
        residual, base = self.evidence.shifted(centre)
        step = self._solve(residual.linear)
        log_evidence = base + 0.5 * (dot_rows(step, residual.linear) - self._log_volume)
        if self.evidence.per_row:
            return Posterior(centre + step, self._covariances, log_evidence)
        shrink = self._shrink[0] if len(self._shrink) == 1 else self.evidence.shares() @ self._shrink
        return Posterior(centre + step, ((self._basis * shrink) @ self._basis.T)[None], log_evidence)

    def mean_covariance(self) -> Array:
        """The plain average over rows of the covariance of ``a`` given ``m``."""
        if self.evidence.per_row:
            return self._covariances.mean(axis=0)
        return (self._basis * self._shrink.mean(axis=0)) @ self._basis.T

    @cached_property
    def _passed_axes(self) -> tuple[Array, Array]:
        """Without gaps, row ``i`` has the precision ``axes @ diag(strengths[i]) @ axes.T`` about ``m``."""
        root = square_root(self.evidence.precision)
        spreads, turn = np.linalg.eigh(root.T @ self.prior_covariance @ root)
        scale = np.ones((1, 1)) if self.evidence.scale is None else self.evidence.scale[:, None]
        return root @ turn, scale / (1 + scale * np.maximum(spreads, 0))

    def carried(self, mixing: Array) -> Array:
        """How the mean of ``a`` follows ``u``, where ``m = u @ mixing``: a stack of (size, inner size)."""
        evidence = self.evidence
        if evidence.per_row:
            (found,) = in_pieces(
                lambda rows: (
                    mixing.T - self._covariances[rows] @ (evidence.take(rows).stacked() @ mixing.T),
                ),
                evidence.count,
                evidence.size**2,
            )
            return found
        shrink = self._shrink if evidence.scale is None else self._shrink * evidence.scale[:, None]
        return mixing.T - self._basis @ (shrink[:, :, None] * (self._basis.T @ evidence.precision @ mixing.T))

    def _slope(self, centre: Array) -> Array:
        """The gradient of each row's log evidence at ``m = centre``."""
        linear = self.evidence.linear - self.evidence.times(centre)
        return linear - self.evidence.times(self._solve(linear))

    def _passed_precisions(self, mixing: Array | None) -> Array:
        def piece(rows: slice) -> tuple[Array]:
            stack = self.evidence.take(rows).stacked()
            side = stack if mixing is None else mixing @ stack
            seen = stack if mixing is None else side @ mixing.T
            found = seen - side @ self._covariances[rows] @ side.transpose(0, 2, 1)
            return (0.5 * (found + found.transpose(0, 2, 1)),)

        return in_pieces(piece, self.evidence.count, self.evidence.size**2)[0]

    def passed(self, origin: Array, mixing: Array) -> Evidence:
        """The evidence about ``u`` in ``m = u @ mixing + origin``, less ``given(origin).log_evidence``."""
        evidence = self.evidence
        if evidence.per_row:
            precision = self._passed_precisions(mixing)
        else:
            axes, strengths = self._passed_axes
            precision = (mixing @ axes * strengths[:, None]) @ (mixing @ axes).T
            precision = precision[0] if evidence.scale is None else precision
        if (totals := evidence.totals) is not None:
            totals = totals - np.outer(2 * self.given(origin).log_evidence + self._log_volume, [1, 0])
        return Evidence(self._slope(origin) @ mixing.T, precision, None, evidence.positions, totals)

    def observations(self, centre: Array) -> Observations:
        """Pseudo-observations of ``a``, from one Fisher scoring step about ``m = centre``."""
        evidence = self.evidence
        if evidence.per_row:
            precisions = self._passed_precisions(None)
            total = _inverse(precisions.mean(axis=0))
            weights = precisions.reshape(len(precisions), -1) @ total.ravel()
            floor = _inverse(evidence.stacked().mean(axis=0))
        elif evidence.scale is not None:
            axes, strengths = self._passed_axes
            total = _inverse(axes * strengths.mean(axis=0) @ axes.T)
            weights = strengths @ dot_rows(axes.T @ total, axes.T)
            floor = _inverse(evidence.precision * evidence.scale.mean())
        else:
            noise = _inverse(evidence.precision)
            return Observations(evidence.linear @ noise, np.ones(evidence.count), noise)
        weights = np.maximum((weights + 1e-100) / (weights.mean() + 1e-100), 1e-3)
        # Rounding can push the difference below its true floor, the noise of the mean precision.
        root = square_root(total - self.prior_covariance - floor)
        values = centre + self._slope(centre) @ total / weights[:, None]
        return Observations(values, weights, floor + root @ root.T)


def _posterior_covariances(evidence: Evidence, root: Array) -> tuple[Array, ...]:
    """Each row's covariance under the prior ``root @ root.T``, and the log of how much it shrank."""
    left, spreads, _ = np.linalg.svd(root)
    prior_precision = left / spreads**2 @ left.T if spreads[-1] > 1e-4 * spreads[0] else None

    def piece(rows: slice) -> tuple[Array, Array]:
        stack = evidence.take(rows).stacked()
        if prior_precision is not None:
            halves, log_volume = inverse_roots(stack + prior_precision)
            log_volume += 2 * np.log(spreads).sum()
        else:
            # A nearly singular prior cannot be inverted, and this way round costs three more products a row.
            halves, log_volume = inverse_roots(root.T @ stack @ root + np.eye(len(root)))
            halves = halves @ root.T
        return halves.transpose(0, 2, 1) @ halves, log_volume

    return in_pieces(piece, evidence.count, root.size)


def _inverse(precision: Array) -> Array:
    """An inverse in which a direction with no evidence, such as the sum of one-hot rows, is the weakest one.

    Pseudo-observations are 0 along it. A huge noise there would be as true, but would ruin later algebra.
    """
    strengths, axes = np.linalg.eigh(precision)
    real = strengths[strengths > 1e-9 * strengths[-1]]
    return (axes / np.maximum(strengths, real[0] if len(real) and real[0] > 0 else 1e-6)) @ axes.T
