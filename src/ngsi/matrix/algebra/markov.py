"""The forward and backward recursions of a hidden Markov chain.

With ``S[t] = transitions ** gap[t] @ diag(likelihood[t])``, the forward message is a product of the ``S`` so
far, and the backward one of those to come. Each is the solution of one banded triangular system. A sequence
whose products would underflow is first shortened, by taking the products of neighbouring pairs.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtbtrs

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise

NEAR = 4
"""Rows further apart than this many steps may hide several switches, and say little of one."""
FORGOTTEN = 2**20
"""After so many steps any chain is back at its stationary distribution."""
LONGEST_BAND, HUGE, TINY = 512, 1e280, 1e-200
"""Messages are not rescaled along a band, so they start huge, and must not end tiny."""


@dataclass(frozen=True)
class Passage:
    """What a chain says of each row's state. Arrays are (rows, states) unless they say otherwise."""

    smoothed: Array
    bridged: Array
    """Given all the other rows."""
    log_evidence: Array
    """Of each row given those before it."""
    moves: Array
    """The expected number of steps from each state to each, (states, states)."""
    pairs: Array
    """The chances of the row before and of this one, (rows, states, states)."""


def stationary(transitions: Array) -> Array:
    size = len(transitions)
    return np.linalg.solve(np.eye(size) - transitions.T + 1, np.ones(size)).clip(1e-12)


def transitions_from(moves: Array) -> Array:
    """The posterior mean under a weak prior that favours staying."""
    counts = moves + np.eye(len(moves)) + 0.5 / len(moves)
    return counts / counts.sum(axis=1, keepdims=True)


def gaps_between(positions: Array) -> Array:
    """The whole number of steps from each row to the next."""
    return np.rint(np.abs(np.diff(positions))).clip(1, FORGOTTEN).astype(np.int64)


def forward_backward(log_likelihoods: Array, transitions: Array, gaps: Array) -> Passage:
    """The chain starts in its stationary distribution.

    Likelihoods may depend on the state before too, as (rows, states, states). ``bridged`` is then void.
    """
    count, size = len(log_likelihoods), len(transitions)
    likelihoods, log_total = normalise(log_likelihoods.reshape(count, -1))
    likelihoods = likelihoods.reshape(count, -1, size)
    links = np.empty((count, size, size))
    links[0], links[1:] = stationary(transitions), transitions
    if len(far := (gaps > 1).nonzero()[0]):
        lengths, which = np.unique(gaps[far], return_inverse=True)
        links[far + 1] = np.array([np.linalg.matrix_power(transitions, n) for n in lengths.tolist()])[which]
    steps = links * likelihoods
    before, after = _messages(steps)
    bridged = _unit(np.einsum("ni,nij->nj", before, links) * after)
    reached = np.einsum("ni,nij->nj", before, steps)
    after /= dot_rows(reached, after)[:, None]
    pairs = np.einsum("ni,nj->nij", before, after) * steps
    smoothed, near = reached * after, gaps <= NEAR
    moves = (near @ pairs[1:].reshape(-1, size * size)).reshape(size, size)
    if len(far):
        # Regimes last, so the further steps of a short gap are taken for stays.
        moves += np.diag(near * (gaps - 1) @ smoothed[:-1])
    return Passage(smoothed, bridged, log_total + np.log(reached @ np.ones(size)), moves, pairs)


def smoothed_chances(chances: Array, transitions: Array, positions: Array) -> Array:
    """The states of rows in any order, from each row's own posterior under the stationary distribution."""
    order = np.argsort(positions)
    log_likelihoods = np.log(chances[order] / stationary(transitions) + 1e-300)
    found = forward_backward(log_likelihoods, transitions, gaps_between(positions[order]))
    return np.asarray(found.smoothed[np.argsort(order)])


def draw_path(transitions: Array, count: int, rng: np.random.Generator) -> Array:
    below, uniform = transitions.cumsum(axis=1)[:, :-1], rng.random(count)
    path = [int(rng.choice(len(transitions), p=_unit(stationary(transitions)[None])[0]))]
    for chance in uniform[1:]:
        path.append(int(below[path[-1]].searchsorted(chance)))
    return np.array(path)


def _messages(steps: Array) -> tuple[Array, Array]:
    """For each matrix, a row vector times all those before it, and all those after it times a column."""
    count, size, _ = steps.shape
    if count <= LONGEST_BAND:
        before, after = _along_a_band(steps)
        if count == 1 or min(before[-1].max(), after[0].max()) > TINY:
            return _unit(before), _unit(after)
    if count % 2:
        steps = np.concatenate([steps, np.eye(size)[None]])
    first, second = steps[0::2], steps[1::2]
    pairs = first @ second
    outer_before, outer_after = _messages(pairs / np.einsum("nij->n", pairs)[:, None, None])
    before, after = np.empty((2, len(steps), size))
    before[0::2], after[1::2] = outer_before, outer_after
    before[1::2] = _unit(np.einsum("ni,nij->nj", outer_before, first))
    after[0::2] = _unit(np.einsum("nij,nj->ni", second, outer_after))
    return before[:count], after[:count]


def _along_a_band(steps: Array) -> tuple[Array, Array]:
    """The same up to each one's scale, from ``x[t + 1] - x[t] @ steps[t] = 0`` and its transpose."""
    count, size, _ = steps.shape
    band, ends = np.zeros((count + 1, 2 * size * size)), np.zeros((2, (count + 1) * size))
    # LAPACK holds each column from its diagonal down, which shears the blocks.
    np.negative(steps, out=band[:-1, size:].reshape(count, size, -1)[..., :size])
    ends[0, :size] = ends[1, -size:] = HUGE
    before, after = (
        dtbtrs(band.reshape(-1, 2 * size).T, end, uplo="L", trans=way, diag="U")[0].reshape(-1, size)
        for end, way in zip(ends, "NT", strict=True)
    )
    return before[:-1], after[1:]


def _unit(weights: Array) -> Array:
    return weights / (weights @ np.ones(weights.shape[1]))[:, None]
