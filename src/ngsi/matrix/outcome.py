"""What fitting and searching hand upward: plain values, free of the engine's own state."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.observe.observation import Observation
from ngsi.saved import Saved

Diagnostic: TypeAlias = Any
"""A finite number, or a list or a dictionary of diagnostics."""
Diagnostics: TypeAlias = dict[str, Diagnostic]


def diagnostic(value: Array | float) -> Diagnostic:
    """As a value that strict JSON can hold."""
    return np.nan_to_num(value).tolist()


def diagnostics(**values: Array | float) -> Diagnostics:
    """Single numbers, to the precision at which the Judge reads them."""
    return dict(zip(values, diagnostic(np.array(list(values.values()), np.float32)), strict=True))


@dataclass
class Candidate(Saved, saved_as="candidate"):
    """One structure that the search fitted."""

    structure: Structure
    parent: Structure | None
    level: int
    probability: float
    """The guider's probability of the move from the parent; NaN without a guider."""
    score: float
    """Held-out nats per row or column; NaN if the fit failed."""
    gain: float
    stderr: float
    seconds: float
    status: str = ""
    """Empty if it was scored in full. Otherwise why it failed, was dropped early, or cannot be picked."""
    lead: float = float("nan")
    """How far the pick is ahead of this candidate, by the paired estimator that gives ``gain``."""
    lead_stderr: float = float("nan")
    diagnostics: Diagnostics = field(default_factory=dict)
    """Those that the Judge asked for."""

    @property
    def was_dropped(self) -> bool:
        """Whether it was scored on only some of the folds, as it fell behind or time ran out."""
        return self.status.startswith("dropped")


@dataclass
class Side(Saved, saved_as="side"):
    """What a fit says about the rows, or about the columns. Arrays have a line for each of them."""

    kind: str
    """What ``codes`` are: the name of a rule, or "none"."""
    codes: Array
    """Posterior means of the top-level factor, (count, size)."""
    memberships: Array | None = None
    """Cluster probabilities, top-level or nested, (count, clusters), largest cluster first."""
    features: Array | None = None
    """Probabilities of the binary features, top-level or nested, (count, features)."""

    @property
    def parts(self) -> dict[str, Array]:
        found = {"memberships": self.memberships, "features": self.features}
        return {name: part for name, part in found.items() if part is not None}


@dataclass
class Summary(Saved, saved_as="summary"):
    """A fit to a whole prepared matrix, in its units.

    The signal is ``dense_signal`` where there is one (a chain at the root), and otherwise
    ``rows.codes @ columns.codes.T + offsets``. The size is 0 for ``G``, ``s(·)`` and root chains.
    """

    structure: Structure
    rows: Side
    columns: Side
    offsets: Array
    noise_variance: Array
    """One value for each column."""
    sizes: dict[str, int]
    """Some of "rank", "row_clusters", "column_clusters", "row_features" and "column_features"."""
    dense_signal: Array | None = None
    gap_variance: Array | None = None
    """The predictive variance, noise included, of each NaN cell in the order of ``np.nonzero``.
    None if that is just its column's noise."""
    extras: dict[str, Array] = field(default_factory=dict)
    """For chains, "row_persistence" or "column_persistence": the lag-one coefficient of each signal."""
    converged: bool = True
    observation: Observation | None = None
    """The fitted likelihoods, where there are any. The signal is then latent, ``noise_variance`` is theirs,
    and ``gap_variance`` leaves the noise out."""
    noise_root: Array | None = None
    """Where clusters have shapes, the standardised loadings of the noise on what its columns share."""

    def side(self, axis: str) -> Side:
        return self.rows if axis.startswith("row") else self.columns

    def transitions(self, axis: str) -> Array | None:
        """If the groups along this axis are regimes, the chance of each after each."""
        return self.extras.get(transitions_key(axis))

    def variance_of_gaps(self, gaps: Array) -> Array:
        if self.gap_variance is not None:
            return self.gap_variance
        return np.broadcast_to(self.noise_variance * (self.observation is None), gaps.shape)[gaps]

    def signal(self, rows: slice | Array = slice(None), columns: slice | Array = slice(None)) -> Array:
        if self.dense_signal is not None:
            return self.dense_signal[rows][:, columns]
        return self.rows.codes[rows] @ self.columns.codes[columns].T + self.offsets[columns]


def transitions_key(axis: str) -> str:
    return f"{axis}_transitions"


@dataclass
class PredictiveMoments(Saved, saved_as="predictive moments"):
    """For each NaN cell, in the order of ``np.nonzero``."""

    mean: Array
    variance: Array
