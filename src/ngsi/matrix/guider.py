"""Guiders for the matrix grammar, and the default one: a small network over statistics, run in NumPy."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path as FilePath
from typing import Protocol

import numpy as np
from safetensors import SafetensorError, safe_open

from ngsi.errors import InputError
from ngsi.matrix.arrays import Array, normalise
from ngsi.matrix.productions import CLASSES
from ngsi.matrix.statistics import PLACES, STATISTICS_VERSION, describe
from ngsi.matrix.structure import C, Path, Scaled, Structure, has_factors, is_special

WEIGHTS = FilePath(__file__).parent / "weights" / "default.safetensors"

AXES = ("rows", "columns")
TRANSPOSED = np.array([CLASSES.index(rule.T) for rule in CLASSES])


class MatrixGuider(Protocol):
    def probabilities(self, component: Array) -> Array:
        """A probability for each of ``productions.CLASSES``."""


@dataclass(frozen=True)
class StatisticsGuider:
    tensors: dict[str, Array]

    def probabilities(self, component: Array, place: str = "root") -> Array:
        return self.from_statistics(describe(component, place))

    def from_statistics(self, statistics: Array) -> Array:
        hidden = np.clip((statistics - self.tensors["centre"]) / self.tensors["scale"], -6, 6)
        layers = (len(self.tensors) - 2) // 2
        for layer in range(layers):
            hidden = hidden @ self.tensors[f"weight{layer}"].T + self.tensors[f"bias{layer}"]
            if layer < layers - 1:
                hidden = np.maximum(hidden, 0)
        return normalise(hidden)[0]


def place_of(structure: Structure, path: Path) -> tuple[str, bool]:
    """Which of ``PLACES`` a leaf stands in, and whether it is seen transposed.

    A right-hand factor is turned into a left-hand one, so that the network learns each case once.
    """
    if not path:
        return PLACES[0], False
    parent, turned = structure.at(path[:-1]), False
    for length, side in enumerate(path):
        node = structure.at(path[:length])
        if has_factors(node):
            turned = side == 1
            break
    if isinstance(parent, Scaled):
        return "log-scales", turned
    partner = parent.children[1 - path[-1]]
    if partner in (C, C.T):
        return "steps", turned
    if len(path) > 1:
        return "inner", turned
    return ("beside groups" if is_special(partner) else "factor"), turned


def advise(
    guider: MatrixGuider, structure: Structure, components: dict[Path, Array], chains: Collection[str] = AXES
) -> dict[Path, Array]:
    """The guider's probabilities for each component. Axes that may not hold a chain are shown shuffled."""
    found = {}
    for path, component in components.items():
        for axis, name in enumerate(AXES):
            if name not in chains:
                component = np.random.default_rng(0).permutation(component, axis)
        if isinstance(guider, StatisticsGuider):
            place, turned = place_of(structure, path)
            own = guider.probabilities(component.T if turned else component, place)
            found[path] = own[TRANSPOSED] if turned else own
        else:
            found[path] = guider.probabilities(component)
    return found


def load_guider(source: str | os.PathLike[str]) -> MatrixGuider:
    """``"default"``, ``"cnn"``, or the file that ``ngsi train`` wrote."""
    if source == "default":
        return _default()
    if source == "cnn":
        return _load_cnn(None)
    return _from_file(FilePath(source))


@cache
def _default() -> MatrixGuider:
    return _from_file(WEIGHTS)


def _load_cnn(path: FilePath | None) -> MatrixGuider:
    from ngsi.matrix.cnn import load_cnn

    return load_cnn(path)


def _from_file(path: FilePath) -> MatrixGuider:
    if not path.is_file():
        raise InputError(f'No guider at {path}. Use "default", "cnn", none, or a file from `ngsi train`.')
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") == "cnn":
                return _load_cnn(path)
            tensors = {name: file.get_tensor(name).astype(float) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{path} is damaged or is not a guider's weights: {error}.") from error
    if metadata.get("kind") != "matrix":
        raise InputError(f"{path} is not a matrix guider. `ngsi train matrix` writes one.")
    if metadata.get("statistics") != str(STATISTICS_VERSION):
        raise InputError(f"{path} was trained by a newer ngsi. Upgrade ngsi to use it.")
    guider = StatisticsGuider(tensors)
    try:
        usable = np.isfinite(guider.probabilities(np.eye(4))).sum() == len(CLASSES)
    except (KeyError, ValueError):
        usable = False
    if not usable:
        raise InputError(f"{path} is damaged: its weights do not form a network.")
    return guider
