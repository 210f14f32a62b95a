"""Rows that are blends of a few parts: topics, ancestries, spectra and archetypes.

Never of two: those are a straight gradient, which is planted as one factor.
"""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.algebra.spectrum import noise_edge
from ngsi.matrix.rules.registry import LOW_RANK, parse
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, standardised, whole

Rng = np.random.Generator

MOST_CELLS, MOST_COUNTS = 16_000, 24_000
FAINTEST = 1.8
"""How far the weakest direction between the parts must stand above what noise reaches, for their number
to be an answer that the table holds."""


def blends(rng: Rng, shape: Shape) -> Planted:
    """Of any shape, before any column gets its type."""
    rows, columns = shape
    count = whole(rng, 3, min(max(columns // 2, 3), 10))
    shares = rng.dirichlet(np.full(count, log_uniform(rng, 0.3, 1.5)), rows)
    signal = standardised(shares @ rng.normal(size=(count, columns)))
    values = signal + log_uniform(rng, 0.08, 0.7) * rng.normal(size=shape)
    # In a few columns, or a few rows, skewed factors make the same corners.
    is_plain = columns > 3 * count and rows >= 20 * count
    return Planted(values, parse("DG+G"), count) if is_plain else Planted(values, LOW_RANK)


def parts(rng: Rng) -> Planted:
    """From faint to plain. Its cells have their types already."""
    kind = one_of(rng, {_topics: 3, _genotypes: 2, _spectra: 2.5, _archetypes: 3, _compositions: 0.7})
    while True:
        size = whole(rng, 3, 8)
        rows = whole(rng, max(60, 20 * size), 600)
        is_discrete = kind in (_topics, _genotypes)
        most = (MOST_COUNTS if is_discrete else MOST_CELLS) // rows
        columns = whole(
            rng, min(40 if is_discrete else 2 * size + 1, most), min(most, 400 if is_discrete else 200)
        )
        shares = _shares(rng, rows, size)
        values, mean, variance = kind(rng, shares, columns)
        white = (mean - mean.mean(axis=0)) / np.sqrt(variance.mean(axis=0) + 1e-12)
        weakest = np.linalg.svd(white, compute_uv=False)[size - 2] ** 2
        if weakest > FAINTEST * np.maximum(noise_edge(rows, columns), 2 * rows):
            break
    if rng.random() < 0.08:
        values = np.where(rng.random(values.shape) < rng.uniform(0.02, 0.25), np.nan, values)
    return Planted(values, parse("DG+G"), size)


def _shares(rng: Rng, rows: int, size: int) -> Array:
    usual = log_uniform(rng, 0.15, 1.1) if rng.random() < 0.8 else log_uniform(rng, 0.08, 1.6)
    shares = rng.dirichlet(usual * np.exp(rng.normal(0, rng.choice([0, 0.25, 0.5]), size)), rows)
    kind = one_of(rng, {"dirichlet": 7, "some pure": 1.5, "correlated": 1, "few at a time": 0.7})
    if kind == "some pure":
        # Reference samples, or unmixed populations.
        pure = rng.random(rows) < rng.uniform(0.05, 0.35) * min(2 * usual, 1)
        shares[pure] = np.eye(size)[rng.integers(size, size=pure.sum())]
    elif kind == "correlated":
        mixing = np.eye(size) + rng.normal(0, 0.25, (size, size))
        shares = np.exp(rng.uniform(1.3, 2.5) * rng.normal(size=(rows, size)) @ mixing)
    elif kind == "few at a time":
        present = rng.permuted(np.arange(size) < rng.integers(2, 4, (rows, 1)), axis=1)
        shares = rng.exponential(size=(rows, size)) * present
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _topics(rng: Rng, shares: Array, columns: int) -> tuple[Array, Array, Array]:
    """Each generator gives the cells, their means at a common depth, and their variances on that scale."""
    rows, size = shares.shape
    if rng.random() < 0.6:
        profiles = rng.dirichlet(np.full(columns, log_uniform(rng, 0.04, 1)), size)
    else:
        # Common words or genes are common in every part, and some are raised in one.
        raised = (rng.random((size, columns)) < rng.uniform(0.1, 1)) * rng.normal(
            0, rng.uniform(0.7, 2), (size, columns)
        )
        profiles = np.exp(rng.normal(0, rng.uniform(0.3, 1.3), columns) + raised)
    mean = shares @ (profiles / profiles.sum(axis=1, keepdims=True))
    length = log_uniform(rng, 40, 600) if rng.random() < 0.7 else log_uniform(rng, 500, 20_000)
    lengths = length * np.exp(rng.normal(0, rng.choice([0, 0.3, 0.6]), (rows, 1)))
    dispersion = log_uniform(rng, 0.01, 0.3) * (rng.random() < 0.3)
    if dispersion or rng.random() < 0.6:
        extra = rng.gamma(1 / dispersion, dispersion, mean.shape) if dispersion else 1.0
        counts = rng.poisson(lengths * mean * extra)
    else:
        counts = rng.multinomial(np.ceil(lengths[:, 0]).astype(int), mean)
    return counts * 1.0, mean, mean / length + dispersion * mean**2


def _genotypes(rng: Rng, shares: Array, columns: int) -> tuple[Array, Array, Array]:
    """Frequencies drift from a common one (Balding and Nichols), or have nothing in common."""
    size, copies = shares.shape[1], one_of(rng, {2: 6, 1: 1})
    common = rng.uniform(0.05, rng.choice([0.5, 0.95]), columns)
    closeness = 1 / (log_uniform(rng, 0.08, 0.5) * rng.uniform(0.6, 1.4, (size, 1))) - 1
    frequencies = rng.beta(common * closeness, (1 - common) * closeness)
    if rng.random() < 0.3:
        frequencies = rng.beta(evenness := log_uniform(rng, 0.4, 1.5), evenness, (size, columns))
    chances = (shares @ frequencies).clip(0, 1)
    return rng.binomial(copies, chances) * 1.0, chances, chances * (1 - chances) / copies


def _spectra(rng: Rng, shares: Array, columns: int) -> tuple[Array, Array, Array]:
    size, peaks = shares.shape[1], whole(rng, 1, 6)
    places, widths = (
        rng.random((size, peaks, 1)),
        log_uniform(rng, 0.02, 0.12) * rng.uniform(0.6, 1.6, (size, peaks, 1)),
    )
    bumps = np.exp(-0.5 * ((np.linspace(0, 1, columns) - places) / widths) ** 2)
    profiles = (rng.uniform(0.3, 1.5, (size, peaks, 1)) * bumps).sum(axis=1)
    mean = shares @ (profiles + rng.choice([0, 0.05, 0.3]))
    noise, kind = log_uniform(rng, 0.005, 0.2), one_of(rng, {"added": 5, "clipped": 2, "relative": 2})
    if kind == "relative":
        mean = mean + 0.02
        return mean * np.exp(2 * noise * rng.normal(size=mean.shape)), mean, (2 * noise * mean) ** 2
    values = mean + noise * rng.normal(size=mean.shape)
    return values.clip(0) if kind == "clipped" else values, mean, np.full(mean.shape, noise**2)


def _archetypes(rng: Rng, shares: Array, columns: int) -> tuple[Array, Array, Array]:
    shape = shares.shape[1], columns
    profiles = [rng.normal(size=shape), rng.exponential(size=shape), 3 * rng.random(shape)][rng.integers(3)]
    mean = shares @ profiles
    noise = (
        mean.std(axis=0).mean()
        * log_uniform(rng, 0.05, 1.5)
        * np.exp(rng.normal(0, rng.choice([0, 0.3]), columns))
    )
    errors = (
        rng.normal(size=mean.shape) if rng.random() < 0.85 else rng.standard_t(6, mean.shape) / np.sqrt(1.5)
    )
    units = np.exp(rng.normal(0, rng.choice([0, 0, 1.5]), columns))
    return (mean + noise * errors + rng.choice([0, 10])) * units, mean, np.broadcast_to(noise**2, mean.shape)


def _compositions(rng: Rng, shares: Array, columns: int) -> tuple[Array, Array, Array]:
    """End members of a sediment: percentages that sum to 100."""
    mean = shares @ rng.dirichlet(np.full(columns, log_uniform(rng, 0.7, 3)), shares.shape[1])
    noise = log_uniform(rng, 0.03, 0.35)
    values = mean * np.exp(noise * rng.normal(size=mean.shape))
    return 100 * values / values.sum(axis=1, keepdims=True), mean, (noise * mean) ** 2
