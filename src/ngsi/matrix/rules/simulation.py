"""Draws from any structure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.grammar.structure import Path, Product, Structure, is_turned
from ngsi.matrix.rules.registry import group_rule, root_rule, rule_at


@dataclass
class Simulator:
    """Draws matrices, and keeps the value of every node in ``parts``."""

    rng: np.random.Generator
    size: int | Callable[[Path], int] = 10
    """The inner dimension of each product."""
    persistence: float = 0.9
    """The coefficient of each chain; 1 gives a pure random walk."""
    density: float = 0.2
    """The chance that a binary feature is on."""
    inner_noise: float = 0.1
    """The variance of a nested noise term, against a signal of variance 1."""
    concentration: float | None = None
    """The Dirichlet parameter of the cluster weights; None makes them equal."""
    parts: dict[Path, Array] = field(default_factory=dict)

    def draw(self, structure: Structure, shape: tuple[int, int], noise: float) -> Array:
        """A signal of variance 1 plus noise. ``G`` and ``s(·)`` have no noise term, and take none."""
        signal = _unit(self._signal(structure, shape, ()))
        self.parts[()] = signal
        if not isinstance(structure, Product):
            return signal
        return signal + np.sqrt(noise) * self.rng.standard_normal(shape)

    def size_at(self, path: Path) -> int:
        return self.size(path) if callable(self.size) else self.size

    def node(self, node: Structure, shape: Shape, path: Path, noise: float | None = None) -> Array:
        value = self._signal(node, shape, path)
        if isinstance(node, Product):
            spread = np.sqrt(self.inner_noise if noise is None else noise)
            value = _unit(value) + spread * self.rng.standard_normal(shape)
        self.parts[path] = value
        return value

    def planted(self, structure: Structure) -> dict[str, Array]:
        """The last draw's signal, factors and groups, by role."""
        found = {"signal": self.parts[()].copy()}
        if whole := root_rule(structure):
            codes, loadings = self.parts[0,], self.parts[1,]
            profiles = whole.landmarks(len(loadings))[1] @ loadings / (float((codes @ loadings).std()) or 1.0)
            return found | {whole.coordinates_name: whole.coordinates(codes), whole.profiles_name: profiles}
        for side, axis in enumerate(("row", "column")):
            path: Path = ()
            while isinstance(structure.at(path), Product) and (path := (*path, side)) in self.parts:
                part = self.parts[path].T if side else self.parts[path]
                if len(path) == 1:
                    found[f"{axis}_factors"] = part
                if rule := group_rule(structure.at(path)):
                    found[rule.size_name(axis)] = rule.shown(part)
        return found

    def blend(self, structure: Structure) -> tuple[Array, Array] | None:
        """The last draw's shares and profiles, if they mix in the cells' means."""
        if not ((whole := root_rule(structure)) and whole.mixes_in_the_mean):
            return None
        found = self.planted(structure)
        return found[whole.coordinates_name], found[whole.profiles_name]

    def _signal(self, node: Structure, shape: Shape, path: Path) -> Array:
        if groups := group_rule(node):
            return (
                groups.draw_codes(self, *shape[::-1]).T
                if is_turned(node)
                else groups.draw_codes(self, *shape)
            )
        rule = rule_at(node)
        return self.rng.standard_normal(shape) if rule is None else rule.draw(self, node, shape, path)


def _unit(values: Array) -> Array:
    return values / (float(values.std()) or 1.0)
