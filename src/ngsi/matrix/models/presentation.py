"""Puts a factorisation into the basis and order in which people read it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.algebra.arrays import Array, scatter, square_root
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.outcome import Side, Summary, transitions_key
from ngsi.matrix.priors.base import Prior


@dataclass(frozen=True)
class Basis:
    """Shown codes are ``(codes - origin) @ turn``. The product with the loadings does not change."""

    origin: Array
    turn: Array

    @classmethod
    def of(cls, left: Prior, right: Prior, codes: Array, loadings: Array) -> Basis:
        size = codes.shape[1]
        origin = codes.mean(axis=0)
        if left.keeps_order:
            return cls(np.zeros(size), np.diag(left.signs(codes, loadings)))
        if left.discrete or right.discrete:
            order = np.argsort(-(codes if left.discrete else loadings).sum(axis=0), kind="stable")
            return cls(np.zeros(size) if left.discrete else origin, np.eye(size)[:, order])
        spread = scatter(codes)
        spread += np.eye(size) * (1e-12 * np.trace(spread) + 1e-100)
        if (own := left.own_basis()) is not None:
            turn, origin = own, left.moments()[0]
        elif (own := right.own_basis()) is not None:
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


def present(
    structure: Structure,
    basis: Basis,
    left: tuple[Prior, Posterior],
    right: tuple[Prior, Posterior],
    offsets: Array,
    noise: Array,
) -> Summary:
    shown = basis.codes(left[1].mean), basis.loadings(right[1].mean)
    sizes, sides = {}, []
    extras: dict[str, Array] = {}
    if not (left[0].discrete or right[0].discrete):
        sizes["rank"] = len(basis.origin)
    for axis, (prior, posterior), codes in zip(("row", "column"), (left, right), shown, strict=True):
        parts = {
            role: part[:, np.argsort(-part.sum(axis=0), kind="stable")]
            for role, part in prior.parts(posterior).items()
        }
        sizes |= prior.sizes(axis)
        turn = basis.turn if axis == "row" else np.linalg.inv(basis.turn).T
        extras |= {f"{axis}_{name}": value for name, value in prior.extras(turn).items()}
        if (key := transitions_key(axis)) in extras:
            order = np.argsort(-prior.parts(posterior)["memberships"].sum(axis=0), kind="stable")
            extras[key] = extras[key][np.ix_(order, order)]
        sides.append(Side(prior.kind, codes, **parts))
    return Summary(
        structure, sides[0], sides[1], offsets + right[1].mean @ basis.origin, noise, sizes, extras=extras
    )
