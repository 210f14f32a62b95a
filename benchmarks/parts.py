"""Planted topics, ancestries and spectra, drawn without any of ngsi's own code.

Each method is told the number of parts, and gets its shares' correlation with the truth and its CPU seconds.
Then `fit` has to find the number, or with `--discover` a search, there and on tables that hold no parts.
"""

import argparse
import time
import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF, LatentDirichletAllocation

import ngsi
from benchmarks.printing import out_of, print_table, row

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


def found_by(analyse, name, tables):
    """Whether the number of parts is right in each table."""
    right, alike = [], []
    for values, shares in tables:
        found = analyse(values)
        right.append(found.sizes == {"parts": shares.shape[1]})
        alike.append(correlation(found.components["row_shares"], shares) if "parts" in found.sizes else 0)
    row(name, out_of(right), f"mean correlation {np.mean(alike):.3f}", f"least {np.min(alike):.3f}")
    return right


def told(method, tables):
    started = time.process_time()
    alike = [correlation(method(values, shares.shape[1]), shares) for values, shares in tables]
    return np.mean(alike), (time.process_time() - started) / len(tables)


def beside_peers(name, tables):
    """NMF has the better of its two losses."""
    ours, lda, *nmf = (told(method, tables) for method in METHODS.values())
    return name, *("{:.3f}, {:.2f} s".format(*own) for own in (ours, lda, max(nmf)))


def searched(tables, seeds):
    right = [own for name in tables for own in found_by(ngsi.discover, name, tables[name])]
    yield "Finds the parts and their number", out_of(right)
    others = (without_parts(codes, seed) for codes in WITHOUT_PARTS.values() for seed in seeds)
    yield "Gives other tables no parts", out_of("parts" not in ngsi.discover(own).sizes for own in others)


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
    if not options.no_peers:
        print_table(["Told the number", "ngsi", "LDA", "NMF"], map(beside_peers, tables, tables.values()))
    if options.discover:
        print_table(["A search", "Right"], searched(tables, seeds))
    else:
        for name, own in tables.items():
            found_by(lambda values: ngsi.fit(values, PARTS), name, own)


if __name__ == "__main__":
    main()
