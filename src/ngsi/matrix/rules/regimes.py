"""``G → HG+G``: like clusters, but a row tends to stay in the state of the one before. A draw has bands."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.autoregression import lag_correlations
from ngsi.matrix.algebra.markov import transitions_from
from ngsi.matrix.algebra.mixture import Partition
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.markov import Markov, regimes_of
from ngsi.matrix.rules.base import Drawing, GroupRule, Growing, Trait, several
from ngsi.matrix.starts.regimes import Sequence, find_regimes
from ngsi.matrix.starts.residual import Residual
from ngsi.matrix.starts.spectrum import Spectrum


def _markov(found: Partition, unsupported: str) -> Markov:
    mixture = found.mixture
    return Markov(found.transitions, unsupported, mixture.shapes.variance_ratios, degrees=mixture.degrees)


class RegimeRule(GroupRule):
    name, symbol, claims = "regimes", "H", 3
    part = "memberships"
    loadings_form, least_size, noun = "round", 2, "regime"
    needs_order = True
    common_names = (
        ("hidden Markov model", "hidden Markov model across columns", "HG+G"),
        ("regime-switching factor model", "regime-switching factor model across columns", "(HG+G)G+G"),
    )

    def size_name(self, axis: str) -> str:
        return regimes_of(axis)

    def draw_codes(self, drawing: Drawing, rows: int, size: int) -> Array:
        """A row leaves its regime with the chance ``1 - persistence``, or enough for each to recur."""
        rng = drawing.rng
        leaving = min(max(1 - drawing.persistence, 4 * size / rows), 1 / (policy.SHORTEST_REGIME + 2))
        visits = np.cumsum(rng.random(rows) < leaving)
        # Visits are dealt in rounds, so that no regime is left out by chance.
        order: list[int] = []
        while len(order) <= visits[-1]:
            dealt = rng.permutation(size).tolist()
            order += dealt[::-1] if order[-1:] == dealt[:1] else dealt
        return np.eye(size)[np.array(order)[visits]]

    def evident(self, values: Array) -> bool:
        """High variance comes in spells. The guider's statistics see levels, and would miss that."""
        # A drift has such spells too, while it is far from its mean, but its steps have none.
        steps = values[1:] - lag_correlations(values, 1) * values[:-1]
        log_squares = np.log(dot_rows(steps, steps) + 1e-12)[:, None]
        return bool(lag_correlations(log_squares, 3)[0] * np.sqrt(3 * len(values)) > policy.SPELLS)

    def start(self, growing: Growing, spectrum: Spectrum, by_column: bool) -> tuple[Prior, Array]:
        """Only the rows of Gaussian cells show their noise, so only there may regimes differ in spread."""
        if by_column or not growing.plain_cells:
            return super().start(growing, spectrum, by_column)
        narrow, unit = spectrum.filled.shape[1] < policy.NARROW, np.sqrt(spectrum.noise)
        cells = spectrum.filled / unit
        points, unseen = (cells, 0) if narrow else spectrum.points(False)
        rest = np.maximum(dot_rows(cells, cells) - dot_rows(points, points), 0) * (unseen > 0)
        found, unsupported = find_regimes(Sequence(points, rest, unseen, True), growing.size_of(self))
        prior, mixture = _markov(found, unsupported), found.mixture
        if narrow:
            prior = replace(prior, covariances=np.linalg.inv(mixture.precisions) * np.outer(unit, unit))
        if narrow and np.isfinite(mixture.degrees):
            prior = replace(prior, centres=mixture.centres * unit + spectrum.means)
        return prior, found.memberships

    def find(
        self, growing: Growing, points: Array, rank: int, residual: Residual, anchored: bool = False
    ) -> tuple[Prior, Array]:
        rest, unseen = growing.leftover() if growing.leftover else (np.zeros(len(points)), 0)
        found, unsupported = find_regimes(Sequence(points, rest, unseen, unseen > 0), growing.size_of(self))
        return _markov(found, unsupported), found.memberships

    def blank(self, size: int) -> Prior:
        return Markov(transitions_from(np.eye(size) * policy.SHORTEST_REGIME))

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        if trait.in_scale:
            return f"the {trait.line}s switch between spells of high and low variance"
        regimes = several(sizes.get(self.size_name(trait.axis)), "recurring regime")
        return f"the {trait.line}s switch between {regimes}"
