"""Guiders for the matrix grammar, and the default one: a small network over statistics, run in NumPy."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path as FilePath
from typing import Protocol

import numpy as np
from safetensors import SafetensorError, safe_open

from ngsi.errors import InputError
from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, normalise
from ngsi.matrix.grammar.structure import G, Path, Scaled, Structure, is_special
from ngsi.matrix.guide.statistics import PLACES, STATISTICS_VERSION, statistics_of
from ngsi.matrix.rules.registry import LOW_RANK, PRODUCTIONS, RULES, has_factors

WEIGHTS = FilePath(__file__).parent / "weights" / "default.safetensors"

AXES = ("row", "column")

Advice = dict[Structure, float]
"""A probability for each production, and for ``G``, which means stop."""


class MatrixGuider(Protocol):
    @property
    def classes(self) -> Sequence[str]:
        """The printed forms of the productions that it knows, in the order of its outputs."""

    @property
    def reads_fits(self) -> bool:
        """Whether it was trained on fitted components, each in its place, and not only on whole matrices."""

    def probabilities(self, component: Array, place: str = "root") -> Array: ...


@dataclass(frozen=True)
class StatisticsGuider:
    tensors: dict[str, Array]
    classes: Sequence[str]
    reads_fits = True

    def probabilities(self, component: Array, place: str = "root") -> Array:
        statistics = statistics_of(component, place)[: len(self.tensors["centre"])]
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
    if not has_factors(parent):
        return "steps", turned
    if len(path) > 1:
        return "inner", turned
    return ("beside groups" if is_special(partner) else "factor"), turned


def advise(
    guider: MatrixGuider, structure: Structure, components: dict[Path, Array], ordered: Collection[str] = AXES
) -> dict[Path, Advice]:
    """The guider's probabilities for each component. Axes that are not ordered are shown shuffled."""
    found = {}
    for path, component in components.items():
        for axis, name in enumerate(AXES):
            if name not in ordered:
                component = np.random.default_rng(0).permutation(component, axis)
        place, turned = place_of(structure, path if guider.reads_fits else ())
        outputs = guider.probabilities(component.T if turned else component, place)
        known = dict(zip(guider.classes, outputs.tolist(), strict=True))
        found[path] = {
            form: known.get(str(form.T if turned else form), policy.LIKELY) for form in (*PRODUCTIONS, G)
        }
        for rule in RULES.values() if structure == G or (structure == LOW_RANK and path == (0,)) else ():
            if rule.evident(component):
                found[path][rule.form] = max(found[path][rule.form], policy.LIKELY)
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
    from ngsi.matrix.guide.cnn import load_cnn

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
    if metadata.get("statistics") not in [str(own + 1) for own in range(STATISTICS_VERSION)]:
        raise InputError(f"{path} was trained by a newer ngsi. Upgrade ngsi to use it.")
    guider = StatisticsGuider(tensors, metadata.get("classes", "").split())
    try:
        usable = np.isfinite(guider.probabilities(np.eye(4))).sum() == len(guider.classes) > 0
    except (KeyError, ValueError):
        usable = False
    if not usable:
        raise InputError(f"{path} is damaged: its weights do not form a network.")
    return guider
