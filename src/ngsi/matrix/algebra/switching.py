"""Regimes whose noise is autocorrelated (Hamilton 1989).

``x[t] - centre[s[t]] = persistence * (x[t-1] - centre[s[t-1]]) + e[t]``, where ``e`` is a Student t. A switch
then shows as a jump of a known size, however far the noise has drifted. The likelihood is one of each pair
of neighbouring states, so arrays by pair are (rows, earlier state, later state, ...).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.autoregression import Autoregression, bridged
from ngsi.matrix.algebra.markov import Passage, forward_backward, gaps_between, transitions_from
from ngsi.matrix.algebra.student import best_degrees, student_deviances, student_weights
from ngsi.saved import Saved

DEGREES = (np.inf, 8.0, 3.0)
MOST_PERSISTENCE, SETTLED = 0.9995, 0.3


@dataclass(frozen=True)
class Switching(Saved, saved_as="switching"):
    centres: Array
    """(regimes, columns)"""
    persistence: Array
    scatter: Array
    """The scale matrix of one step's ``e``."""
    degrees: float
    transitions: Array
    effects: Array | None = None
    """Of the covariates on the cells as they stand, where a likelihood has its own on another scale."""

    @property
    def chain(self) -> Autoregression:
        """That of the noise, in units of one step's."""
        return Autoregression(self.persistence, np.array(1e-3))

    def passage(self, cells: Array, positions: Array) -> Passage:
        """Of rows in order, which may have gaps."""
        return self.passage_of(self.errors(bridged(cells, positions), positions), positions)[0]

    def chances(self, cells: Array, positions: Array) -> Array:
        """The regimes of rows in any order."""
        order = np.argsort(positions)
        return np.asarray(self.passage(cells[order], positions[order]).smoothed[np.argsort(order)])

    def errors(self, cells: Array, positions: Array) -> tuple[Array, Array]:
        """Each pair's ``e``, and each cell's spread over one step's."""
        carry, spread = self._carried(positions)
        rests = cells[:, None] - self.centres
        kept = np.roll(rests, 1, axis=0) * (carry / spread)[:, None]
        return (rests / spread[:, None])[:, None] - kept[:, :, None], spread

    def _carried(self, positions: Array) -> tuple[Array, Array]:
        """For each cell what it keeps of the last, and its spread over one step's."""
        carry = self.persistence ** np.append(np.inf, gaps_between(positions))[:, None]
        return carry, np.sqrt((1 - carry**2) / (1 - self.persistence**2))

    def passage_of(self, errors: tuple[Array, Array], positions: Array) -> tuple[Passage, Array]:
        root = np.linalg.cholesky(self.scatter)
        white = errors[0].reshape(-1, len(root)) @ np.linalg.inv(root).T
        squares = dot_rows(white, white).reshape(errors[0].shape[:3])
        volumes = np.log(errors[1]).sum(axis=1) + np.log(root.diagonal()).sum()
        logs = -0.5 * student_deviances(squares, len(root), self.degrees) - volumes[:, None, None]
        return forward_backward(logs, self.transitions, gaps_between(positions)), squares

    def improved(
        self, cells: Array, positions: Array, pairs: Array, weights: Array
    ) -> tuple[Switching, tuple[Array, Array]]:
        """The M-step by least squares, and its errors. ``weights`` are the pairs' chances times the t's."""
        carry, spread = self._carried(positions)
        before, after, inverse = np.einsum("tjk->tj", weights), np.einsum("tjk->tk", weights), 1 / spread**2
        changes = (cells - carry * np.roll(cells, 1, axis=0)) * inverse
        across = np.tensordot(carry * inverse, weights, (0, 0))
        own = inverse.T @ after + (carry**2 * inverse).T @ before + 1e-9
        gram = own[:, :, None] * np.eye(own.shape[1]) - across - across.swapaxes(1, 2)
        centres = np.linalg.solve(gram, (changes.T @ after - (carry * changes).T @ before)[..., None])[
            ..., 0
        ].T
        rests, near = cells[:, None] - centres, (gaps_between(positions) == 1)[:, None]
        earlier = rests[:-1] * near[:, None]
        products = np.einsum("tjc,tjc->c", earlier, weights[1:] @ rests[1:])
        persistence = products / (np.einsum("tj,tjc->c", before[1:], earlier**2) + 1e-12)
        found = replace(self, centres=centres, persistence=persistence.clip(0, MOST_PERSISTENCE))
        errors = found.errors(cells, positions)
        flat = errors[0].reshape(-1, cells.shape[1])
        # Weights with a mean of 1 lead to the same fit in far fewer steps (Kent, Tyler and Vardi 1994).
        scatter = (flat.T * weights.ravel()) @ flat / weights.sum()
        scatter += np.diag(
            scatter.diagonal() * len(scatter) / len(cells) / 4 + 1e-6 * cells.var(axis=0) + 1e-12
        )
        return replace(found, scatter=scatter, transitions=transitions_from(pairs[1:].sum(axis=0))), errors


@dataclass(frozen=True)
class SwitchingFit:
    model: Switching
    memberships: Array
    evidence: float
    """By BIC, and up to the same constant as a mixture's."""
    cost: float

    @property
    def size(self) -> int:
        return int(self.memberships.shape[1])


def fit_switching(cells: Array, positions: Array, memberships: Array, steps: int) -> SwitchingFit:
    """EM from these memberships. The cells have no gaps."""
    (count, width), size = cells.shape, memberships.shape[1]
    # Soft memberships would pair states that never follow each other.
    labels = np.eye(size)[memberships.argmax(axis=1)]
    pairs = weights = np.roll(labels, 1, axis=0)[:, :, None] * labels[:, None] + 1e-9
    model = Switching(np.zeros((size, width)), np.full(width, 0.7), np.eye(width), np.inf, np.eye(size))
    fit = -np.inf
    for _ in range(steps):
        (model, errors), earlier = model.improved(cells, positions, pairs, weights), fit
        found, squares = model.passage_of(errors, positions)
        pairs, fit = found.pairs, float(found.log_evidence.sum())
        if abs(fit - earlier) < SETTLED:
            break
        model = replace(model, degrees=best_degrees(squares, width, pairs, DEGREES))
        weights = pairs * student_weights(squares, width, model.degrees)
    terms = width * (width + 3) / 2 + np.isfinite(model.degrees)
    cost = (
        terms * np.log(count) + width * np.log1p(pairs.sum(axis=(0, 1))).sum() + np.log1p(found.moves).sum()
    )
    return SwitchingFit(model, found.smoothed, fit - cost / 2 - size, float(cost / 2 + size))
