"""Puts a factorisation into the basis and order in which people read it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.arrays import Array, scatter, square_root
from ngsi.matrix.evidence import Posterior
from ngsi.matrix.outcome import Side, Summary
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.chain import Chain
from ngsi.matrix.priors.scale_mixture import ScaleMixture
from ngsi.matrix.structure import Structure

DISCRETE = ("clusters", "features")


@dataclass(frozen=True)
class Basis:
    """Shown codes are ``(codes - origin) @ turn``. The product with the loadings does not change."""

    origin: Array
    turn: Array

    @classmethod
    def of(cls, left: Prior, right: Prior, codes: Array, loadings: Array) -> Basis:
        size = codes.shape[1]
        origin = codes.mean(axis=0)
        if left.kind in DISCRETE or right.kind in DISCRETE:
            order = np.argsort(-(codes if left.kind in DISCRETE else loadings).sum(axis=0), kind="stable")
            return cls(np.zeros(size) if left.kind in DISCRETE else origin, np.eye(size)[:, order])
        spread = scatter(codes)
        spread += np.eye(size) * (1e-12 * np.trace(spread) + 1e-100)
        if (own := _own_basis(left)) is not None:
            turn, origin = own, left.moments()[0]
        elif (own := _own_basis(right)) is not None:
            turn = np.linalg.inv(own).T
        else:
            root = square_root(spread)
            turn = np.linalg.inv(root).T @ np.linalg.eigh(root.T @ loadings.T @ loadings @ root)[1]
        turn = turn / np.sqrt(np.diagonal(turn.T @ spread @ turn))
        shown = loadings @ np.linalg.inv(turn).T
        signs = np.where(shown.max(axis=0) >= -shown.min(axis=0), 1.0, -1.0)
        return cls(origin, (turn * signs)[:, np.argsort(-(shown**2).sum(axis=0))])

    def codes(self, codes: Array) -> Array:
        return (codes - self.origin) @ self.turn

    def loadings(self, loadings: Array) -> Array:
        return loadings @ np.linalg.inv(self.turn).T


def _own_basis(prior: Prior) -> Array | None:
    if isinstance(prior, ScaleMixture):
        return np.linalg.inv(prior.mixing)
    return prior.track.basis if isinstance(prior, Chain) else None


def present(
    structure: Structure,
    basis: Basis,
    left: tuple[Prior, Posterior],
    right: tuple[Prior, Posterior],
    offsets: Array,
    noise: Array,
) -> Summary:
    shown = basis.codes(left[1].mean), basis.loadings(right[1].mean)
    sizes, extras, sides = {}, {}, []
    if left[0].kind not in DISCRETE and right[0].kind not in DISCRETE:
        sizes["rank"] = len(basis.origin)
    for axis, (prior, posterior), codes in zip(("row", "column"), (left, right), shown, strict=True):
        parts = prior.parts(posterior)
        for part, size in (("memberships", "clusters"), ("features", "features")):
            if part in parts:
                parts[part] = parts[part][:, np.argsort(-parts[part].sum(axis=0), kind="stable")]
                sizes[f"{axis}_{size}"] = parts[part].shape[1]
        if "persistence" in parts:
            extras[f"{axis}_persistence"] = _persistence(prior, basis, axis)
        sides.append(Side(prior.kind, codes, parts.get("memberships"), parts.get("features")))
    return Summary(
        structure, sides[0], sides[1], offsets + right[1].mean @ basis.origin, noise, sizes, extras=extras
    )


def _persistence(prior: Prior, basis: Basis, axis: str) -> Array:
    """The coefficient of the chain that lies nearest to each shown signal."""
    while not isinstance(prior, Chain):
        prior = prior.source  # type: ignore[attr-defined]
    turn = basis.turn if axis == "row" else np.linalg.inv(basis.turn).T
    persistence = prior.track.chains.persistence
    if len(persistence) != len(turn):
        return persistence
    return persistence[np.abs(np.linalg.solve(prior.track.basis, turn)).argmax(axis=0)]
