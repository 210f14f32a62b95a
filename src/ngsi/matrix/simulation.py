"""Draws from any structure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ngsi.matrix.arrays import Array
from ngsi.matrix.structure import B, C, G, M, Path, Product, Scaled, Structure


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

    def _node(self, node: Structure, shape: tuple[int, int], path: Path, noise: float) -> Array:
        value = self._signal(node, shape, path)
        if isinstance(node, Product):
            value = _unit(value) + np.sqrt(noise) * self.rng.standard_normal(shape)
        self.parts[path] = value
        return value

    def _signal(self, node: Structure, shape: tuple[int, int], path: Path) -> Array:
        rows, columns = shape
        if node == G:
            return self.rng.standard_normal(shape)
        if node in (M, B):
            return self._discrete(node, rows, columns)
        if node in (M.T, B.T):
            return self._discrete(node.T, columns, rows).T
        if isinstance(node, Scaled):
            # The clip matters only to s(s(...)), whose scales would overflow.
            log_scales = np.clip(self._node(node.log_scale, shape, (*path, 0), 1.0), -30, 30)
            return np.exp(log_scales) * self.rng.standard_normal(shape)
        assert isinstance(node, Product)
        if node.left == C:
            return self._chain(self._node(node.right, shape, (*path, 1), self.inner_noise))
        if node.right == C.T:
            return self._chain(self._node(node.left, shape, (*path, 0), self.inner_noise).T).T
        size = self.size(path) if callable(self.size) else self.size
        left = self._node(node.left, (rows, size), (*path, 0), self.inner_noise)
        return left @ self._node(node.right, (size, columns), (*path, 1), self.inner_noise)

    def _discrete(self, node: Structure, rows: int, size: int) -> Array:
        if node == B:
            return (self.rng.random((rows, size)) < self.density).astype(float)
        weights = (
            None if self.concentration is None else self.rng.dirichlet(np.full(size, self.concentration))
        )
        return np.eye(size)[self.rng.choice(size, rows, p=weights)]

    def _chain(self, steps: Array) -> Array:
        from scipy.signal import lfilter

        steps = steps.copy()
        if self.persistence < 1:
            steps[0] /= np.sqrt(1 - self.persistence**2)
        return np.asarray(lfilter([1.0], [1.0, -self.persistence], steps, axis=0))


def _unit(values: Array) -> Array:
    return values / (float(values.std()) or 1.0)
