"""Noise variances that differ by column, shrunk toward a shared value.

With ``1 / variance ~ Gamma(a, rate=a t)``, a sum of squares ``q`` on ``n`` degrees of freedom gives the
variance ``(2 a t + q) / (2 a + n)``.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from ngsi.matrix.algebra.arrays import LOG_2PI, Array

MAX_SHAPE = 400.0
"""A prior this tight treats all columns as alike."""


@dataclass(frozen=True)
class NoisePrior:
    """A column's noise precision is Gamma with this shape and the mean ``1 / typical``."""

    shape: float
    typical: float

    @classmethod
    def estimate(cls, squares: Array, freedom: Array, floor: Array) -> NoisePrior:
        """Match the mean and variance of the log variances, less what sampling alone would give."""
        half = np.maximum(freedom, 1) / 2
        logs = np.log(np.maximum(squares / (2 * half), floor)) + np.log(half) - digamma(half)
        weights = half / half.sum()
        centre = float(weights @ logs)
        sampling = 1 / half + 0.5 / half**2 + 1 / (6 * half**3)
        excess = float(weights @ ((logs - centre) ** 2 - sampling))
        # Solves trigamma(shape) = excess to second order.
        shape = MAX_SHAPE if excess < 1 / MAX_SHAPE else (1 + np.sqrt(1 + 2 * excess)) / (2 * excess)
        return cls(shape, float(np.exp(centre + digamma(shape) - np.log(shape))))

    def raised(self, extra: Array, variances: Array) -> NoisePrior:
        """The prior once columns with these variances have each had some more added."""
        before, after = np.log(variances), np.log(variances + extra)
        shape = 1 / (1 / self.shape + max(float(after.var() - before.var()), -0.5 / self.shape))
        return NoisePrior(shape, self.typical * float(np.exp((after - before).mean())))

    def variances(self, squares: Array, freedom: Array, floor: Array) -> Array:
        """The reciprocal of each column's posterior mean precision."""
        return np.maximum((2 * self.shape * self.typical + squares) / (2 * self.shape + freedom), floor)

    def log_factor(self, variances: Array, freedom: Array) -> Array:
        """What a Gaussian density needs beside its exponent when the precision is integrated out.

        This is the variational bound for a Gamma posterior with the mean ``1 / variances``. It is exact
        when the residuals are known and ``variances`` is their posterior's.
        """
        shape = self.shape + freedom / 2
        rate = self.shape * self.typical
        return (
            gammaln(shape)
            - gammaln(self.shape)
            + self.shape * np.log(rate)
            - shape * np.log(shape * variances)
            + shape
            - rate / variances
            - freedom / 2 * LOG_2PI
        )
