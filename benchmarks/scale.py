"""Time and memory on large matrices, beside one thin SVD."""

import argparse
import re
import resource
import tempfile
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
from matplotlib.figure import Figure
from numpy.lib import format as npy_format
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks.printing import print_table, row, span
from benchmarks.speed import timed
from benchmarks.suite import Draws, draw, with_gaps
from ngsi import progress
from ngsi.analysis import analyse
from ngsi.io.read import load_table
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.rules.registry import LOW_RANK
from ngsi.report.terminal import plain_summary


def traced(work, *arguments):
    """The answer, its CPU seconds, and the most bytes that it held. Tracing slows it down."""
    tracemalloc.start()
    answer, seconds = timed(work, *arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return answer, seconds, peak


def measure(values):
    """The result, its seconds, and the peak memory with the input's own included, in units of the input."""
    size = values.data.nbytes + values.indices.nbytes if sparse.issparse(values) else values.nbytes
    # Tracing slows the many small arrays of a search, and not the peer, so the time is from a run without it.
    found, seconds = timed(ngsi.discover, values)
    peak = traced(ngsi.discover, values)[2]
    return found, seconds, 1 + peak / size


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
    found, seconds, memory = measure(values)
    row("counts", found.structure, found.sizes, f"ARI {adjusted_rand_score(labels, found.clusters()):.3f}")
    yield "Sparse counts, 50,000 × 4,000", *(f"{own:.1f}" for own in (seconds, seconds / svd, memory))
    rng = np.random.default_rng(options.seed)
    noise = sparse.csr_array((rng.normal(size=300_000), rng.integers(100_000, size=(2, 300_000))))
    row("scattered noise", ngsi.discover(noise).structure)


def chain_of_factors(rows, columns):
    draws = Draws(np.random.default_rng(0))
    return np.ascontiguousarray(draws.ar(rows, 5) @ draws.g(5, columns) + draws.ar(rows, columns))


def large(options):
    def tall(model):
        return np.ascontiguousarray(draw(model, 0, shape=(100_000, 500)))

    svd = timed(np.linalg.svd, tall("clustering"), full_matrices=False)[1]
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
    figures = {}
    for label in (label for label in cases if re.search(options.only, label)):
        found, seconds, memory = measure(cases[label]())
        row(label, found.structure, f"{seconds:.1f} s", f"{seconds / svd:.1f} SVDs", f"{memory:.1f} inputs")
        kind = "100,000 × 500" + ", with gaps" * ("gaps" in label)
        figures.setdefault(kind, []).append((seconds, seconds / svd, memory))
    return [[kind, *map(span, np.transpose(own))] for kind, own in figures.items()]


def many_factors(options):
    """The final fit alone, of 90 factors with a tenth of the cells missing, and how well it fills those."""
    rng = np.random.default_rng(options.seed)
    loadings = rng.normal(0, 0.3, (90, 500))
    values = rng.standard_normal((100_000, 90)) @ loadings + rng.standard_normal((100_000, 500))
    svd = timed(np.linalg.svd, values, full_matrices=False)[1]
    gaps = rng.random(values.shape) < 0.1
    hidden, values[gaps] = values[gaps], np.nan
    fit, seconds = timed(fit_whole, values, LOW_RANK)
    squares = (fit.summary.signal()[gaps] - hidden) ** 2
    precision = np.linalg.inv(loadings.T @ loadings + np.eye(500))
    least = np.concatenate([np.linalg.inv(precision[np.ix_(own, own)]).diagonal() for own in gaps[:1000]])
    row("90 factors, with gaps", fit.summary.sizes)
    row("squared error", f"{squares.mean():.3f}", f"{least.mean():.3f} under the true model")
    row("over the stated variance", f"{np.mean(squares / fit.summary.gap_variance):.3f}")
    yield "A final fit of 90 factors, with gaps", f"{seconds:.1f}", f"{seconds / svd:.1f}", ""


def write_clusters(path, labels, columns, gaps):
    """In float32, a block at a time, in the format that the name asks for."""
    rng, shape = np.random.default_rng(0), (len(labels), columns)
    centres = rng.standard_normal((labels.max() + 1, columns), np.float32)

    def blocks():
        for start in range(0, len(labels), 20_000):
            cells = centres[labels[start : start + 20_000]]
            cells += rng.standard_normal(cells.shape, np.float32)
            if gaps:
                cells[rng.random(cells.shape, np.float32) < gaps] = np.nan
            yield slice(start, start + len(cells)), cells

    if path.suffix == ".npy":
        with path.open("wb") as file:
            npy_format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
            for _, cells in blocks():
                cells.tofile(file)
    elif path.suffix == ".h5ad":
        import h5py

        with h5py.File(path, "w") as file:
            matrix = file.create_dataset("X", shape, np.float32, chunks=True)
            for rows, cells in blocks():
                matrix[rows] = cells
    else:
        import pyarrow
        from pyarrow import parquet

        schema = pyarrow.schema([(f"x{at}", pyarrow.float32()) for at in range(columns)])
        with parquet.ParquetWriter(path, schema, use_dictionary=False) as file:
            for _, cells in blocks():
                file.write_table(pyarrow.table(list(cells.T.copy()), schema=schema))


def file(options):
    """From a file of ten clusters to the summary that ``ngsi discover`` prints."""

    def run(path):
        record = analyse(load_table(path))
        plain_summary(record)
        return record

    labels, shares = np.random.default_rng(1).integers(10, size=options.rows), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"clusters.{options.format}"
        write_clusters(path, labels, 1000, options.gaps)
        size = path.stat().st_size
        with mock.patch.object(progress, "advance", shares.append):
            record, seconds, peak = traced(run, path)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    agreement = adjusted_rand_score(labels, record.own_labels("rows"))
    row(record.structure, f"{sum(shares):.1f} passes", f"{resident / size:.2f} x with the file's pages")
    figures = f"{size / 1e9:.1f} GB", f"{agreement:.3f}", f"{seconds:.0f}", f"{peak / 1e9:.2f} GB"
    print_table(["File", "ARI", "Seconds", "Memory held"], [figures])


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
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.plot, dpi=110)


PARTS = {part.__name__: part for part in (large, many_factors, file, counts, growth)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", choices=PARTS, nargs="+")
    parser.add_argument("--only", default="", help="large: a pattern for the labels of the cases")
    parser.add_argument("--rows", type=int, default=1_000_000, help="file")
    parser.add_argument("--format", choices=["npy", "h5ad", "parquet"], default="npy", help="file")
    parser.add_argument("--gaps", type=float, default=0, help="file: the share of cells that are missing")
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("--plot", type=Path, default=Path("out/scale.png"))
    arguments = parser.parse_args()
    ngsi.discover(draw("clustering", 0))
    if rows := [cells for part in arguments.parts for cells in PARTS[part](arguments) or ()]:
        print_table(["Matrix", "Seconds", "Over the SVD", "Memory"], rows)
