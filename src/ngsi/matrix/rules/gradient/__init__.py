"""``G → TG+G``: each row has one position, and each column is a smooth function of it, plus noise.

A draw is a curve that winds through the columns. Sorted by position, its rows change gradually.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.algebra.spectrum import Gram
from ngsi.matrix.grammar.structure import Path, Structure
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.curve import GRID, Curve, codes_at
from ngsi.matrix.rules.base import Drawing, Growing, Trait
from ngsi.matrix.rules.gradient.diagnostics import measured
from ngsi.matrix.rules.gradient.exhibit import plots, thirds
from ngsi.matrix.rules.gradient.scales import normal_scores
from ngsi.matrix.rules.gradient.tracing import Tracer
from ngsi.matrix.rules.root import Exhibit, RootRule, Shown
from ngsi.matrix.starts.spectrum import Spectrum, decompose

DRAWN_WAVES, MOST_WAVES = 7, 24
MOST_TYPED_WAVES = 11
"""Peaks that are sharp in the scores are round on a link's scale, where each wave also costs far more."""
MOST_DIMENSIONS = 20
MOST_PIECES, FEWEST_IN_A_PIECE = 5, 15
"""In smaller pieces, a handful of odd rows could pass for usual."""
SAME_SKETCH = 0.95
"""A sketch that correlates more with some positions would be refined to those."""


class GradientRule(RootRule):
    name, symbol, claims = "gradient", "T", 1
    part, profiles_name = "positions", "column_curves"
    loadings_form, noun, has_size = "shrunk", "position", False
    # A curve shows plainly to the guider, and a fold costs two or three of clusters.
    least_probability = 4 * policy.POSSIBLE
    common_names = (("curved gradient", "curved gradient", "TG+G"),)

    def blank(self, size: int) -> Prior:
        return Curve.around(np.zeros(0), size - 1)

    def draw(self, drawing: Drawing, node: Structure, shape: Shape, path: Path) -> Array:
        (left, right), size = node.children, DRAWN_WAVES + 1
        codes = drawing.node(left, (shape[0], size), (*path, 0))
        return codes @ drawing.node(right, (size, shape[1]), (*path, 1))

    def draw_codes(self, drawing: Drawing, rows: int, size: int) -> Array:
        return codes_at(drawing.rng.random(rows), size - 1)

    def start(self, growing: Growing, spectrum: Spectrum, by_column: bool) -> tuple[Prior, Array]:
        tracer = _tracer(spectrum)
        return tracer.refined(tracer.sketch())

    def restart(self, prior: Prior, codes: Array, signal: Array) -> tuple[Prior, Array] | None:
        """The scores of rare counts can join the wrong ends, where the fitted factors do not."""
        squares = (gram := Gram(signal)).squares
        if (rank := int((squares > 1e-8 * squares[0]).sum())) < 2:
            return None
        left = gram.sides(np.sqrt(squares[:rank]))[0]
        tracer = Tracer(Cells.of(left * squares[:rank] ** 0.25), codes.shape[1] - 1)
        sketch = tracer.sketch()
        if abs(np.corrcoef(sketch.codes.mean[:, 0], codes[:, 0])[0, 1]) > SAME_SKETCH:
            return None
        places = tracer.refined(sketch)[1][:, 0] + 0.5
        return Curve.around(places.clip(0, 1), codes.shape[1] - 1), codes_at(places, codes.shape[1] - 1)

    def diagnostics(self, fit: Factorisation) -> dict[str, float]:
        return {f"curve_{name}": float(np.nan_to_num(value)) for name, value in measured(fit).items()}

    def coordinates(self, codes: Array) -> Array:
        return np.clip(codes[:, :1] + 0.5, 0, 1)

    def codes_at(self, coordinates: Array, size: int) -> Array:
        return codes_at(coordinates[:, 0], size - 1)

    def pieces(self, codes: Array) -> Array:
        count = np.clip(len(codes) // FEWEST_IN_A_PIECE, 1, MOST_PIECES)
        return np.asarray(np.argsort(np.argsort(codes[:, 0], kind="stable")) * count // len(codes))

    def headings(self, size: int) -> list[str]:
        return ["position"]

    def landmarks(self, size: int) -> tuple[pd.Index, Array]:
        return pd.Index(GRID, name="position"), codes_at(GRID, size - 1)

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        return "each row has a position along one curve, and the columns change smoothly with it"

    def exhibit(self, shown: Shown) -> Exhibit:
        explanation = (
            "Each row has a position from 0 to 1. Only the order has a meaning: the data cannot tell which "
            "end comes first, nor how fast the gradient is travelled. Bars show how far each column lies "
            "from its mean, in standard deviations."
        )
        return Exhibit("The gradient", explanation, plots(shown), thirds(shown))


def _tracer(spectrum: Spectrum) -> Tracer:
    """Typed cells go by their scores, since factors on a link's scale may be too few to show the bend."""
    assert spectrum.data is not None
    scores, is_plain = normal_scores(spectrum.data), spectrum.data.observation is None
    most = MOST_WAVES if is_plain else MOST_TYPED_WAVES
    if scores.shape[1] >= policy.NARROW:
        spectrum = spectrum if is_plain else decompose(scores)
        points = (spectrum.left * spectrum.values)[:, : np.clip(spectrum.rank, 3, MOST_DIMENSIONS)]
        return Tracer.of_white(points, most)
    # So few columns cannot tell their own noise levels until the curve is known.
    spreads = np.sqrt(scores.spreads / np.maximum(scores.counts, 1) + scores.floor)
    return Tracer(replace(scores, values=scores.centred() / spreads, floor=scores.floor / spreads**2), most)
