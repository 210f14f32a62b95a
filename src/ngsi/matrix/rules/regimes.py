"""``G → HG+G``: like clusters, but a row tends to stay in the state of the one before. A draw has bands."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows, scatter
from ngsi.matrix.algebra.autoregression import bridged, lag_correlations
from ngsi.matrix.algebra.markov import transitions_from
from ngsi.matrix.algebra.mixture import Partition, centres_of
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.markov import Markov, regimes_of, rests_of
from ngsi.matrix.rules.base import Drawing, GroupRule, Growing, Trait, several
from ngsi.matrix.starts.regimes import OrderedPoints, find_regimes
from ngsi.matrix.starts.residual import Residual
from ngsi.matrix.starts.spectrum import Spectrum
from ngsi.matrix.starts.switching import find_switching, jumps_to_and_fro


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
        """Jumps, or spells of high variance. The guider's statistics see levels, and would miss those."""
        if values.shape[1] < policy.NARROW and jumps_to_and_fro(values):
            return True
        # A drift has such spells too, while it is far from its mean, but its steps have none.
        steps = values[1:] - lag_correlations(values, 1) * values[:-1]
        log_squares = np.log(dot_rows(steps, steps) + 1e-12)[:, None]
        return bool(lag_correlations(log_squares, 3)[0] * np.sqrt(3 * len(values)) > policy.SPELLS)

    def start(self, growing: Growing, spectrum: Spectrum, by_column: bool) -> tuple[Prior, Array]:
        """Only the rows of Gaussian cells show their noise, so only there may regimes differ in spread."""
        narrow, unit = spectrum.filled.shape[1] < policy.NARROW, np.sqrt(spectrum.noise)
        if by_column or not growing.plain_cells:
            white = super().start(growing, spectrum, by_column)
            return white if by_column or not narrow else self._drifting(growing, spectrum, white[1]) or white
        cells = spectrum.filled / unit
        points, unseen = (cells, 0) if narrow else spectrum.points(False)
        rest = np.maximum(dot_rows(cells, cells) - dot_rows(points, points), 0) * (unseen > 0)
        found, unsupported = find_regimes(OrderedPoints(points, rest, unseen, True), growing.size_of(self))
        prior, mixture = _markov(found, unsupported), found.mixture
        if narrow:
            prior = replace(prior, covariances=np.linalg.inv(mixture.precisions) * np.outer(unit, unit))
        if narrow and np.isfinite(mixture.degrees):
            prior = replace(prior, centres=mixture.centres * unit + spectrum.means)
        to_beat = found.evidence - len(cells) * np.log(unit).sum()
        drifting = self._drifting(growing, spectrum, found.memberships, to_beat) if narrow else None
        return drifting or (prior, found.memberships)

    def _drifting(
        self, growing: Growing, spectrum: Spectrum, white: Array, to_beat: float = -np.inf
    ) -> tuple[Prior, Array] | None:
        """The regimes under autocorrelated noise, if the cells call for that and hold any."""
        if (data := spectrum.data) is None or data.rows is None:
            return None
        cells, effects = bridged(rests_of(data, None), data.rows), None
        if data.observation is not None:
            design = data.observation.design
            effects = np.linalg.lstsq(design - design.mean(axis=0), cells, rcond=None)[0]
            cells = bridged(rests_of(data, effects), data.rows)
        left = cells - white @ centres_of(cells, white + 1e-9)
        # Many slices of a drift leave little of it, and one typed column has no factor to start from.
        is_sliced = cells.shape[1] == 1 and (white.shape[1] > 2 or effects is not None)
        if not is_sliced and lag_correlations(left, 1).max() * np.sqrt(len(cells)) < policy.SPELLS:
            return None
        found = find_switching(cells, data.rows, white, growing.size_of(self))
        if found is None or found.evidence < to_beat:
            return None
        model, noise = (
            replace(found.model, effects=effects),
            scatter(cells - found.memberships @ found.model.centres),
        )
        covariances = np.tile(noise + 1e-3 * np.diag(noise.diagonal() + 1e-6), (found.size, 1, 1))
        prior = Markov(
            model.transitions, covariances=covariances if effects is None else None, switching=model
        )
        return prior, found.memberships

    def find(
        self, growing: Growing, points: Array, rank: int, residual: Residual, anchored: bool = False
    ) -> tuple[Prior, Array]:
        rest, unseen = growing.leftover() if growing.leftover else (np.zeros(len(points)), 0)
        found, unsupported = find_regimes(
            OrderedPoints(points, rest, unseen, unseen > 0), growing.size_of(self)
        )
        return _markov(found, unsupported), found.memberships

    def blank(self, size: int) -> Prior:
        return Markov(transitions_from(np.eye(size) * policy.SHORTEST_REGIME))

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        if trait.in_scale:
            return f"the {trait.line}s switch between spells of high and low variance"
        regimes = several(sizes.get(self.size_name(trait.axis)), "recurring regime")
        return f"the {trait.line}s switch between {regimes}"
