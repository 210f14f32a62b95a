"""What a drawn row of counts sums to.

A depth that is independent of the code suits abundances. But where the total is set by the effort, as in
sequencing, the depth makes up for whatever the code's rates sum to, and that is no linear function of it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.observe.observation import Observation
from ngsi.saved import Saved

Rows = tuple[Array, Array]
"""Codes, and their log rates at the depth 0."""


@dataclass(frozen=True)
class Totals(Saved, saved_as="totals"):
    """``log total ~ N(level + slopes @ code + share * log(sum of the rates), spread**2)``"""

    exposed: Array
    """1 for a column that counts toward it, else 0."""
    level: float
    slopes: Array
    share: float
    spread: float

    @classmethod
    def fit(cls, observation: Observation, fitted: Rows, drawn: Rows) -> Totals:
        """From the observation's rows, and some that the prior drew."""
        (depths, variances), exposed = observation.exposure.T, observation.exposed
        design, new = (np.column_stack([np.ones(len(codes)), codes]) for codes, _ in (fitted, drawn))
        sums = _log_sums(fitted[1], exposed)
        both = np.column_stack([sums, sums + depths])
        slopes, _, rank, _ = np.linalg.lstsq(design, both, rcond=1e-4)
        (bend, rest), new_bend = (both - design @ slopes).T, _log_sums(drawn[1], exposed) - new @ slopes[:, 0]
        share = float(np.clip(bend @ rest / (bend @ bend + 4 * rest.var() + 1e-12), 0, 1))
        # The prior may reach codes that no row has, and those must not widen the totals.
        share *= min(1, bend.std() / (new_bend.std() + 1e-12))
        line = slopes[:, 1] - share * slopes[:, 0]
        left = max(rest.var() - share**2 * max(bend.var(), new_bend.var()), 0)
        left *= len(rest) / max(len(rest) - rank, 1)
        # The depths hold the noise of counting, as far as their prior let them follow it.
        unknown = variances.mean()
        followed = max(1 - unknown / observation.exposure_spread, 1e-3)
        spread = np.sqrt(np.clip((left / followed - unknown) / followed, 0, left + unknown))
        return cls(exposed, float(line[0] - share * new_bend.mean()), line[1:], float(share), float(spread))

    def depths(self, codes: Array, log_rates: Array, normal: Array) -> Array:
        """What to add to these log rates, from a standard normal draw for each row."""
        sums = _log_sums(log_rates, self.exposed)
        depths = self.level + codes @ self.slopes + (self.share - 1) * sums + self.spread * normal
        return np.outer(depths, self.exposed)


def _log_sums(log_rates: Array, exposed: Array) -> Array:
    return np.asarray(logsumexp(log_rates[:, exposed > 0], axis=1))
