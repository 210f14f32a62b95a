"""How often plain Gaussian factors get their planted rank, when the columns differ in noise."""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np

import ngsi
from benchmarks.printing import row
from benchmarks.suite import with_gaps

CLEAR = 3.0
"""A factor stands clear if its variance, in units of the noise, is this many times the least detectable."""


@dataclass(frozen=True)
class Factors:
    values: np.ndarray
    rank: int
    loadings: str
    noise_ratio: float


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw(seed):
    """6 to 100 columns, 100 to 5,000 rows, and noise whose standard deviation differs up to tenfold."""
    rng = np.random.default_rng([seed, 0x72616E6B])
    while True:
        rows, columns = round(log_uniform(rng, 100, 5000)), round(log_uniform(rng, 6, 100))
        rank, ratio = int(rng.integers(1, min(8, columns // 3) + 1)), float(rng.choice([1, 1.2, 3, 10]))
        noise = rng.uniform(0.5, 1) * ratio ** rng.uniform(-0.5, 0.5, columns)
        kind = str(rng.choice(["dense", "one to a column"]))
        loadings = rng.normal(size=(rank, columns))
        if kind != "dense":
            loadings = np.eye(rank)[:, np.arange(columns) % rank] * rng.uniform(0.7, 1.5, columns)
        # A factor that one column carries alone cannot be told from that column's noise.
        without_each = (np.delete(loadings / noise, column, axis=1) for column in range(columns))
        weakest = min(np.linalg.eigvalsh(rest @ rest.T)[0] for rest in without_each)
        if weakest > CLEAR * max(np.sqrt(columns / rows), 0.4):
            values = rng.normal(size=(rows, rank)) @ loadings + rng.normal(size=(rows, columns)) * noise
            return Factors(values, rank, kind, ratio)


def is_right(found, case):
    """Where each column loads on one factor, as many clusters of columns say the same."""
    if case.loadings != "dense" and found.sizes == {"column_clusters": case.rank}:
        return True
    return found.sizes.get("rank") == case.rank and not any(key.startswith("row") for key in found.sizes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--gaps", type=float, default=0, help="the share of cells to hide")
    options = parser.parse_args()
    right, drawn = Counter(), Counter()
    for seed in range(options.first_seed, options.first_seed + options.count):
        case = draw(seed)
        found = ngsi.discover(with_gaps(case.values, options.gaps))
        for group in ("all", f"loadings {case.loadings}", f"noise ratio {case.noise_ratio:g}"):
            drawn[group] += 1
            right[group] += is_right(found, case)
        if not is_right(found, case):
            row(seed, case.values.shape, case.loadings, f"rank {case.rank}", found.structure, found.sizes)
    for group in sorted(drawn):
        row(group, f"{right[group]}/{drawn[group]}")
