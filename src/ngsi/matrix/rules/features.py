"""``G → BG+G``: a row is the sum of any subset of a few effects, plus noise."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.binary import Binary
from ngsi.matrix.rules.base import Drawing, GroupRule, Growing, Trait, several
from ngsi.matrix.starts.annealing import redraw_features
from ngsi.matrix.starts.features import binary_sources, find_features, least_useful
from ngsi.matrix.starts.residual import ColumnNoise, Residual
from ngsi.matrix.starts.spectrum import Spectrum


class FeatureRule(GroupRule):
    name, symbol, claims = "features", "B", 3
    part = "features"
    loadings_form, noun = "diagonal", "feature"
    redraw, unmix = staticmethod(redraw_features), staticmethod(binary_sources)
    # They take several times as long to fit as other moves.
    least_probability = 4 * policy.POSSIBLE
    common_names = (
        ("binary features", "column binary features", "BG+G"),
        ("factors with binary features", "factors with column binary features", "(BG+G)G+G"),
        ("binary matrix factorisation", "binary matrix factorisation", "B(GB'+G)+G"),
    )

    def draw_codes(self, drawing: Drawing, rows: int, size: int) -> Array:
        return (drawing.rng.random((rows, size)) < drawing.density).astype(float)

    def find(
        self, growing: Growing, points: Array, rank: int, residual: Residual, anchored: bool = False
    ) -> tuple[Prior, Array]:
        features = find_features(points, rank, residual, growing.size_of(self), growing.rng, anchored)
        return Binary.around(features), features

    def start(self, growing: Growing, spectrum: Spectrum, by_column: bool) -> tuple[Prior, Array]:
        if by_column or not growing.plain_cells or len(spectrum.noise) >= policy.NARROW:
            return super().start(growing, spectrum, by_column)
        # So few columns tell their noise levels only roughly, and spurious features would make up for that.
        return self.find(growing, spectrum.white, max(spectrum.rank, 1), ColumnNoise())

    def fewer(self, prior: Prior, codes: Array, effects: Array) -> tuple[Prior, Array] | None:
        """Drop the least useful feature. If another is much the same, that one takes over its lines."""
        if len(effects) < 2:
            return None
        weakest = least_useful(codes, effects)[0]
        kept, others = np.delete(codes, weakest, axis=1), np.delete(effects, weakest, axis=0)
        distances = ((others - effects[weakest]) ** 2).sum(axis=1)
        if distances.min() < (effects[weakest] ** 2).sum() / 2:
            twin = distances.argmin()
            kept[:, twin] = np.minimum(kept[:, twin] + codes[:, weakest], 1)
        return Binary.around(kept), kept

    def blank(self, size: int) -> Prior:
        return Binary(np.full(size, 0.3))

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        if trait.in_scale:
            return f"on/off features of the {trait.line}s set the size of the swings"
        features = several(sizes.get(self.size_name(trait.axis)), "hidden on/off feature")
        return f"each {trait.line} has its own selection of {features}"
