"""Time and memory on large matrices, beside one thin SVD."""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks.accuracy import row
from benchmarks.speed import timed
from benchmarks.suite import Draws, draw, with_gaps


def measure(values):
    """The result, its seconds, and the peak memory with the input's own included, in units of the input."""
    result, seconds = timed(ngsi.discover, values, clock=time.perf_counter)
    del result
    size = values.data.nbytes + values.indices.nbytes if sparse.issparse(values) else values.nbytes
    # Tracing slows Python down, so memory gets a run of its own.
    tracemalloc.start()
    result = ngsi.discover(values)
    peak = tracemalloc.get_traced_memory()[1] + size
    tracemalloc.stop()
    return result.structure, f"{seconds:.1f} s", f"{peak / 1e6:,.0f} MB", f"{peak / size:.1f} x the input"


def sparse_clusters(rows, columns, stored, rng):
    """Counts in which each of five groups of rows favours its own columns."""
    groups = rng.integers(5, size=rows)[:, None]
    favoured = groups * 100 + rng.integers(100, size=(rows, stored))
    indices = np.where(rng.random((rows, stored)) < 0.5, favoured, rng.integers(columns, size=(rows, stored)))
    places = np.repeat(np.arange(rows), stored), indices.ravel()
    return sparse.csr_array((np.ones(rows * stored), places), shape=(rows, columns))


def sparse_counts(seed, rows=50_000, columns=4000):
    """Overdispersed counts of 8 clusters, at about 250 a row and unequal depths."""
    rng = np.random.default_rng(seed)
    labels, depths = rng.integers(8, size=rows), rng.lognormal(np.log(220), 0.5, rows)
    rates = np.exp(rng.normal(0, 1.2, columns) + rng.normal(0, 0.7, (8, columns)))
    parts = []
    for some in np.array_split(np.arange(rows), 50):
        means = (rates / rates.sum(axis=1, keepdims=True))[labels[some]] * depths[some, None]
        parts.append(sparse.csr_array(rng.poisson(means * rng.gamma(5, 0.2, means.shape)), dtype=float))
    return sparse.vstack(parts, format="csr"), labels


def counts(options):
    values, labels = sparse_counts(options.seed)
    svd = timed(TruncatedSVD(50).fit_transform, values)[1]
    found, seconds = timed(ngsi.discover, values)
    row("counts", found.structure, found.sizes, f"ARI {adjusted_rand_score(labels, found.clusters()):.3f}")
    row("", f"{seconds:.1f} s", f"{seconds / svd:.1f} x TruncatedSVD(50)", measure(values)[-1])
    rng = np.random.default_rng(options.seed)
    noise = sparse.csr_array((rng.normal(size=300_000), rng.integers(100_000, size=(2, 300_000))))
    row("scattered noise", ngsi.discover(noise).structure)


def chain_of_factors(rows, columns):
    draws = Draws(np.random.default_rng(0))
    return np.ascontiguousarray(draws.ar(rows, 5) @ draws.g(5, columns) + draws.ar(rows, columns))


def large(_):
    def tall(model):
        return np.ascontiguousarray(draw(model, 0, shape=(100_000, 500)))

    svd = timed(np.linalg.svd, tall("clustering"), full_matrices=False, clock=time.perf_counter)[1]
    row("thin SVD", f"{svd:.1f} s")
    cases = {
        "clusters": lambda: tall("clustering"),
        "clusters, in float32": lambda: tall("clustering").astype(np.float32),
        "clusters, transposed": lambda: np.ascontiguousarray(tall("clustering").T),
        "clusters, with gaps": lambda: with_gaps(tall("clustering")),
        "binary features": lambda: tall("binary features"),
        "sparse coding": lambda: tall("sparse coding"),
        "dynamical system": lambda: tall("linear dynamical system"),
        "dynamical system, with gaps": lambda: with_gaps(tall("linear dynamical system")),
        "random walk": lambda: tall("random walk"),
        "random walk, with gaps": lambda: with_gaps(tall("random walk")),
        "chain of factors": lambda: chain_of_factors(100_000, 500),
        "chain of factors, with gaps": lambda: with_gaps(chain_of_factors(100_000, 500)),
    }
    for label, make in cases.items():
        row(label, *measure(make()))
    row("sparse", *measure(sparse_clusters(100_000, 5000, 50, np.random.default_rng(0))))


def growth(options):
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    counts = (100, 1000, 10_000, 100_000)
    for model, axis in (("clustering", 0), ("linear dynamical system", 0), ("low rank", 1)):
        shapes = [(count, 100) if axis == 0 else (100, count) for count in counts]
        times = [
            timed(ngsi.discover, draw(model, 0, shape=shape), clock=time.perf_counter)[1] for shape in shapes
        ]
        label = f"{model}, more {('rows', 'columns')[axis]}"
        row(label, *(f"{seconds:.2f}" for seconds in times))
        axes.loglog(counts, times, "o-", label=label)
    axes.set(xlabel="length of the long axis (the other is 100)", ylabel="seconds")
    axes.legend(frameon=False)
    figure.savefig(options.plot, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["large", "growth", "counts"])
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("--plot", type=Path, default=Path("docs/images/scale.png"))
    arguments = parser.parse_args()
    ngsi.discover(draw("clustering", 0))
    {"large": large, "growth": growth, "counts": counts}[arguments.part](arguments)
