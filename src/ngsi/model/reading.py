"""How a model's own codes and groups are shown: under the names, signs and order of its result."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.outcome import Side, Summary
from ngsi.matrix.rules.registry import code_noun, code_part, root_rule
from ngsi.saved import Saved


@dataclass(frozen=True)
class Reading(Saved, saved_as="reading"):
    noun: str
    """What one of the shown codes is called."""
    source: str
    """The part that they are, or "codes"."""
    maps: dict[str, Array]
    """For each part and for the codes, the weights that show them, and then a line of constants."""
    loadings: Array
    offsets: Array
    """With the loadings, they give the signal that shown codes stand for."""

    @classmethod
    def matching(cls, summary: Summary, rows: Array, found: dict[str, Array]) -> Reading:
        """``found`` is what the model makes of some of the summary's rows."""
        side, maps = summary.rows, {}
        for name, shown in side.parts.items():
            if name in found:
                maps[name] = np.vstack([_pairing(found[name], shown[rows]), np.zeros(shown.shape[1])])
        if "memberships" in maps and np.ptp(shares := side.parts["memberships"][rows], axis=0).max() < 1e-9:
            # Clusters that tell no rows apart have no partners, and a refit would divide the rows by chance.
            maps["memberships"][:-1], maps["memberships"][-1] = 0, shares[0]
        source = next((name for name in maps if name == code_part(side.kind)), "codes")
        if root_rule(summary.structure):
            agreements = (found["codes"] * side.codes[rows]).sum(axis=0)
            maps["codes"] = np.eye(len(agreements) + 1)[:, :-1] * np.where(agreements < 0, -1, 1)
        elif source == "codes":
            design = np.column_stack([found["codes"], np.ones(len(rows))])
            maps["codes"] = np.linalg.lstsq(design, side.codes[rows], rcond=1e-9)[0]
        return cls(code_noun(side.kind), source, maps, summary.columns.codes, summary.offsets)

    @property
    def names(self) -> list[str]:
        return [f"{self.noun}_{at}" for at in range(self.loadings.shape[1])]

    def shown(self, found: dict[str, Array]) -> dict[str, Array]:
        parts = {name: found[name] @ weights[:-1] + weights[-1] for name, weights in self.maps.items()}
        return parts | {"codes": parts[self.source]}

    def reordered(self, order: Array) -> Reading:
        """With the clusters in another order."""
        loadings = self.loadings[:, order] if self.source == "memberships" else self.loadings
        return replace(
            self, maps=self.maps | {"memberships": self.maps["memberships"][:, order]}, loadings=loadings
        )

    def turned(self, axes: Array | None) -> Reading:
        """With other axes for its codes: the new ones are the old times ``axes``."""
        if axes is None:
            return self
        maps = self.maps | {"codes": self.maps["codes"] @ axes}
        return replace(self, maps=maps, loadings=self.loadings @ np.linalg.inv(axes).T)

    def side(self, side: Side, found: dict[str, Array]) -> Side:
        return replace(side, **self.shown(found))  # type: ignore[arg-type]


def _pairing(own: Array, shown: Array) -> Array:
    """1 where one of the model's groups is a shown one. Any that is left over goes to its nearest."""
    alike = (own - own.mean(axis=0)).T @ (shown - shown.mean(axis=0))
    partners = alike.argmax(axis=1)
    first, second = linear_sum_assignment(alike, maximize=True)
    partners[first] = second
    return np.asarray(np.eye(shown.shape[1])[partners])
