"""Planted topics, ancestries and spectra, drawn without any of ngsi's own code.

First, how often the number of parts is right, and how the shares correlate with the truth. Then, with each
method told the number, the same correlation and the CPU seconds, beside scikit-learn's LDA and NMF.
`--discover` searches as well, there and on tables that hold no parts.
"""

import argparse
import time
import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF, LatentDirichletAllocation

import ngsi
from benchmarks.accuracy import row

PARTS = "DG+G"


def topics(rng, shares):
    words = rng.dirichlet(np.full(rng.choice([150, 300, 600]), rng.choice([0.05, 0.1, 0.3])), shares.shape[1])
    lengths = rng.poisson(rng.choice([100, 200, 500]) * rng.uniform(0.5, 1.5, len(shares)))
    return rng.multinomial(lengths, shares @ words)


def ancestries(rng, shares):
    ancestral, drift = rng.uniform(0.1, 0.9, rng.choice([300, 600])), rng.choice([0.15, 0.3])
    own = rng.beta(
        *(np.array([[ancestral], [1 - ancestral]]) * (1 / drift - 1)), (shares.shape[1], len(ancestral))
    )
    return rng.binomial(2, np.minimum(shares @ own, 1))


def spectra(rng, shares):
    bands = np.linspace(0, 1, rng.choice([40, 100, 200]))
    centres = rng.random((shares.shape[1], 4, 1))
    lines = rng.uniform(0.4, 1, centres.shape) / (
        1 + ((bands - centres) / rng.uniform(0.02, 0.06, centres.shape)) ** 2
    )
    clean = shares @ lines.sum(axis=1)
    return np.maximum(clean + rng.choice([0.01, 0.03, 0.08]) * rng.normal(size=clean.shape), 0)


KINDS = (topics, ancestries, spectra)
WITHOUT_PARTS = {
    "plain factors": lambda rng, rows, size: rng.normal(size=(rows, size)),
    "skewed factors": lambda rng, rows, size: rng.gamma(rng.choice([1, 2, 4]), size=(rows, size)),
    "straight gradient": lambda rng, rows, size: rng.uniform(-2, 2, (rows, 1)),
    "clusters": lambda rng, rows, size: 2 * np.eye(size)[rng.integers(size, size=rows)],
}


def draw(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    size = rng.integers(3, 7)
    concentrations = rng.choice([0.2, 0.4, 0.8]) * rng.uniform(0.7, 1.4, size)
    shares = rng.dirichlet(concentrations, rng.choice([200, 300, 500]))
    return kind(rng, shares) * 1.0, shares


def without_parts(codes, seed):
    rng = np.random.default_rng([seed, 99])
    own = codes(rng, rng.choice([150, 300, 500]), rng.integers(2, 6))
    signal = own @ rng.normal(size=(own.shape[1], rng.choice([12, 30, 60])))
    return signal / signal.std(axis=0).mean() + rng.choice([0.3, 0.6, 1]) * rng.normal(size=signal.shape)


def correlation(found, shares):
    """The mean over the planted parts, each with its best match. One that has none counts as 0."""
    size, found = shares.shape[1], np.asarray(found)
    found = found / (found.sum(axis=1, keepdims=True) + 1e-12)
    alike = np.nan_to_num(np.corrcoef(shares.T, found.T)[:size, size:])
    return alike[linear_sum_assignment(alike, maximize=True)].sum() / size


def _nmf(values, size, **options):
    """A component's scale is free. It gets a total of 1 under the Poisson loss, and else a length of 1."""
    model = NMF(size, init="nndsvda", max_iter=500, random_state=0, **options)
    return model.fit_transform(values) * np.linalg.norm(model.components_, 1 if options else 2, axis=1)


METHODS = {
    "ngsi": lambda values, size: ngsi.fit(values, PARTS, sizes=size).components["row_shares"],
    "LDA": lambda values, size: LatentDirichletAllocation(size, random_state=0).fit_transform(values),
    "NMF": _nmf,
    "NMF, Poisson": lambda values, size: _nmf(values, size, beta_loss="kullback-leibler", solver="mu"),
}


def found_by(analyse, tables):
    right, alike = 0, []
    for values, shares in tables:
        found = analyse(values)
        right += found.sizes == {"parts": shares.shape[1]}
        alike.append(correlation(found.components["row_shares"], shares) if "parts" in found.sizes else 0)
    return f"{right}/{len(tables)}", f"{np.mean(alike):.3f}", f"{np.min(alike):.3f}"


def told(method, tables):
    started = time.process_time()
    alike = [correlation(method(values, shares.shape[1]), shares) for values, shares in tables]
    return f"{np.mean(alike):.3f} in {(time.process_time() - started) / len(tables):.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=12, help="seeds for each kind")
    parser.add_argument("--discover", action="store_true", help="search, and do not only fit")
    parser.add_argument("--no-peers", action="store_true", help="leave out the comparison")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.count)
    tables = {kind.__name__: [draw(kind, seed) for seed in seeds] for kind in KINDS}

    ways = {"fit": lambda values: ngsi.fit(values, PARTS)}
    if options.discover:
        ways["discover"] = ngsi.discover
    row("Table", "By", "Right number", "Mean correlation", "Least")
    for way, analyse in ways.items():
        for name, own in tables.items():
            row(name, way, *found_by(analyse, own))
    for name, codes in WITHOUT_PARTS.items() if options.discover else ():
        wrong = sum("parts" in ngsi.discover(without_parts(codes, seed)).sizes for seed in seeds)
        row(name, "discover", f"parts in {wrong}/{len(seeds)}", "", "")
    if not options.no_peers:
        row("Told the number", *METHODS)
        for name, own in tables.items():
            row(name, *(told(method, own) for method in METHODS.values()))


if __name__ == "__main__":
    main()
