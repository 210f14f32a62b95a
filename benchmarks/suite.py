"""The ten synthetic models of the paper's Table 2, drawn without any of ngsi's own code."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter


class Draws:
    def __init__(self, rng):
        self.rng = rng

    def g(self, rows, columns):
        return self.rng.standard_normal((rows, columns))

    def m(self, rows, size):
        return np.eye(size)[self.rng.integers(size, size=rows)]

    def b(self, rows, size):
        return (self.rng.random((rows, size)) < 0.2).astype(float)

    def ar(self, rows, columns, coefficient=0.9):
        steps = self.g(rows, columns)
        steps[1:] *= np.sqrt(1 - coefficient**2)
        return lfilter([1], [1, -coefficient], steps, axis=0)

    def noisy_clusters(self, rows, size, width):
        return unit(self.m(rows, size) @ self.g(size, width)) + self.g(rows, width)

    def scaled(self, log_scales):
        return np.exp(log_scales) * self.g(*log_scales.shape)


def unit(signal):
    return signal / signal.std()


@dataclass(frozen=True)
class Model:
    answers: set[str]
    signal: Callable
    """From a `Draws`, the rows, the columns and the size."""


SUITE = {
    "low rank": Model({"GG+G"}, lambda r, n, d, k: r.g(n, k) @ r.g(k, d)),
    "clustering": Model({"MG+G"}, lambda r, n, d, k: r.m(n, k) @ r.g(k, d)),
    "binary features": Model({"BG+G"}, lambda r, n, d, k: r.b(n, k) @ r.g(k, d)),
    "co-clustering": Model(
        {"M(GM'+G)+G", "(MG+G)M'+G"}, lambda r, n, d, k: r.m(n, k) @ r.g(k, k) @ r.m(d, k).T
    ),
    "binary matrix factorisation": Model(
        {"B(GB'+G)+G", "(BG+G)B'+G"}, lambda r, n, d, k: r.b(n, k) @ r.g(k, k) @ r.b(d, k).T
    ),
    "BCTF": Model(
        {"(MG+G)(GM'+G)+G"}, lambda r, n, d, k: r.noisy_clusters(n, k, 200) @ r.noisy_clusters(d, k, 200).T
    ),
    "sparse coding": Model({"s(G)G+G"}, lambda r, n, d, k: r.scaled(r.g(n, k)) @ r.g(k, d)),
    "dependent GSM": Model(
        {"s(GG+G)G+G"}, lambda r, n, d, k: r.scaled(r.g(n, 1) @ r.g(1, k) + r.g(n, k)) @ r.g(k, d)
    ),
    "random walk": Model({"CG+G"}, lambda r, n, d, k: r.ar(n, d)),
    "linear dynamical system": Model({"(CG+G)G+G", "C(GG+G)+G"}, lambda r, n, d, k: r.ar(n, k) @ r.g(k, d)),
}


def with_gaps(values, share=0.1):
    """Hide this share of the cells at random, in place."""
    values[np.random.default_rng(0).random(values.shape) < share] = np.nan
    return values


def draws_for(name, seed):
    return Draws(np.random.default_rng([seed, zlib.crc32(name.encode())]))


def draw(name, seed, noise=1.0, shape=(200, 200), size=10, models=SUITE):
    """A signal of variance 1 plus noise of this variance."""
    draws = draws_for(name, seed)
    return unit(models[name].signal(draws, *shape, size)) + np.sqrt(noise) * draws.g(*shape)
