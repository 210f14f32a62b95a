"""The forward and backward recursions of a hidden Markov chain.

With ``S[t] = transitions ** gap[t] @ diag(likelihood[t])``, the forward message is a product of the ``S`` so
far, and the backward one of those to come. Products of neighbouring pairs, taken over and over, give both
in about ``log2(rows)`` array operations.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.algebra.arrays import Array, normalise

NEAR = 4
"""Rows further apart than this many steps may hide several switches, and say little of one."""
FORGOTTEN = 2**20
"""After so many steps any chain is back at its stationary distribution."""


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
    lengths, which = np.unique(gaps, return_inverse=True)
    powers = [np.linalg.matrix_power(transitions, int(length)) for length in lengths]
    start = np.broadcast_to(stationary(transitions), transitions.shape)
    links = np.array([start, *powers])[np.r_[0, which + 1]]
    steps = links * likelihoods
    before, after = _messages(steps)
    bridged, joint = _unit((before[:, None, :] @ links)[:, 0] * after), before[:, :, None] * steps
    pairs = joint * after[:, None, :]
    pairs /= np.einsum("nij->n", pairs)[:, None, None]
    near = gaps <= NEAR
    moves = np.tensordot(near, pairs[1:], 1)
    # Regimes last, so the further steps of a short gap are taken for stays.
    moves += np.diag(np.tensordot(near * (gaps - 1), pairs[1:], 1).sum(axis=1))
    log_evidence = log_total + np.log(np.einsum("nij->n", joint))
    return Passage(np.einsum("nij->nj", pairs), bridged, log_evidence, moves, pairs)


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
    if count == 1:
        return np.full((1, size), 1 / size), np.full((1, size), 1 / size)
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


def _unit(weights: Array) -> Array:
    return weights / (weights @ np.ones(weights.shape[1]))[:, None]
