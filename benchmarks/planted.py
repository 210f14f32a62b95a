"""Planted cases away from the suite: other shapes, sizes, transposes and mixed structures."""

from dataclasses import dataclass

import numpy as np

from benchmarks.suite import SUITE, Model, draw, unit
from ngsi.matrix.rules.registry import parse


def _inner(r, signal, variance=0.1):
    return unit(signal) + np.sqrt(variance) * r.g(*signal.shape)


MODELS = SUITE | {
    "pure walk": Model({"CG+G"}, lambda r, n, d, k: r.g(n, d).cumsum(axis=0)),
    "walking factors": Model(
        {"(CG+G)G+G", "C(GG+G)+G"}, lambda r, n, d, k: r.g(n, k).cumsum(axis=0) @ r.g(k, d)
    ),
    "clustered factors": Model(
        {"(MG+G)G+G"}, lambda r, n, d, k: _inner(r, r.m(n, 6) @ r.g(6, k), 0.25) @ r.g(k, d)
    ),
    "binary factors": Model({"(BG+G)G+G"}, lambda r, n, d, k: _inner(r, r.b(n, 4) @ r.g(4, k)) @ r.g(k, d)),
    "clusters by features": Model(
        {"M(GB'+G)+G", "(MG+G)B'+G"}, lambda r, n, d, k: r.m(n, k) @ r.g(k, 4) @ r.b(d, 4).T
    ),
    "clustered series": Model({"(CG+G)M'+G", "C(GM'+G)+G"}, lambda r, n, d, k: r.ar(n, k) @ r.m(d, k).T),
    "low-rank centres": Model({"M(GG+G)+G"}, lambda r, n, d, k: r.m(n, k) @ _inner(r, r.g(k, 2) @ r.g(2, d))),
    "heavy tails": Model({"s(G)"}, lambda r, n, d, k: r.scaled(r.g(n, d))),
}


@dataclass(frozen=True)
class Case:
    model: str
    shape: tuple[int, int]
    size: int = 0
    noise: float = 1.0
    transposed: bool = False

    def __str__(self):
        rows, columns = self.shape[::-1] if self.transposed else self.shape
        return f"{self.model}{', transposed' * self.transposed}, {rows} x {columns}, size {self.size or '-'}"

    @property
    def answers(self):
        answers = MODELS[self.model].answers
        return {str(parse(answer).T) for answer in answers} if self.transposed else answers

    def draw(self, seed):
        values = draw(self.model, seed, self.noise, self.shape, self.size, MODELS)
        return values.T if self.transposed else values


_UPRIGHT = [
    Case("low rank", (2000, 4), 1, 0.3),
    Case("low rank", (40, 30), 2),
    Case("low rank", (300, 80), 1),
    Case("low rank", (400, 300), 35),
    Case("clustering", (2000, 4), 3, 0.1),
    Case("clustering", (60, 500), 4),
    Case("clustering", (700, 120), 35),
    Case("clustering", (150, 12), 2, 0.5),
    Case("binary features", (500, 60), 3),
    Case("binary features", (600, 250), 20),
    Case("co-clustering", (90, 400), 5),
    Case("binary matrix factorisation", (300, 150), 5),
    Case("BCTF", (300, 250), 5),
    Case("sparse coding", (1000, 50), 6),
    Case("random walk", (500, 8)),
    Case("pure walk", (300, 40), noise=0.1),
    Case("linear dynamical system", (2000, 30), 3),
    Case("walking factors", (250, 60), 4, 0.5),
    Case("clustered factors", (300, 100), 8),
    Case("binary factors", (400, 100), 8),
    Case("clusters by features", (240, 180), 6),
    Case("clustered series", (200, 120), 5),
    Case("low-rank centres", (200, 200), 12),
    Case("heavy tails", (150, 70), noise=0.0),
]
CASES = [Case(c.model, c.shape, c.size, c.noise, turned) for c in _UPRIGHT for turned in (False, True)]
