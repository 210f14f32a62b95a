"""Units in which squares neither overflow nor vanish."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array


def magnitudes(values: Array) -> Array:
    """A power of two near each column's largest size. Dividing by it rounds nothing."""
    largest = np.fmax(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
    return np.asarray(np.ldexp(0.5, np.frexp(largest)[1]))
