"""Curved gradients, and the tables that must not pass for one. No generator here is the simulator's.

Positions are compared with the truth by Spearman's correlation, beside those of Isomap and of the first
principal component. With --search, the picks of `discover` are counted too.
"""

import argparse
import warnings
from collections import Counter

import numpy as np
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap

import ngsi
from benchmarks.printing import out_of, print_table, row


def along(rng):
    rows = rng.choice([80, 150, 300, 500])
    return rng.beta(*[(1, 1), (1, 1), (2, 2), (1, 2)][rng.integers(4)], rows)


def species(rng):
    """Gaussian responses to a gradient of 100 units, counted at sites of unequal effort."""
    sites, count = 100 * along(rng), rng.choice([20, 40, 80])
    optima, tolerances = rng.uniform(-5, 105, count), rng.choice([10, 15, 22]) * rng.uniform(0.7, 1.3, count)
    means = rng.lognormal(rng.choice([1.2, 2.5]), 0.6, count) * np.exp(
        -((sites[:, None] - optima) ** 2) / (2 * tolerances**2)
    )
    means *= rng.lognormal(0, rng.choice([0, 0.3]), (len(sites), 1))
    shape = rng.choice([3, 1000])
    return rng.negative_binomial(shape, shape / (shape + means)), sites


def bumps(rng):
    sites, count = along(rng), rng.choice([10, 25, 60])
    peaks = (np.arange(count) + rng.random(count)) / count
    signal = np.exp(-(((sites[:, None] - peaks) / rng.uniform(0.12, 0.35)) ** 2))
    return signal + rng.choice([0.05, 0.12, 0.25]) * rng.normal(size=signal.shape), sites


def _genes(rng):
    age, count = along(rng), rng.choice([15, 40, 80])
    signal = np.tanh(rng.uniform(6, 16, count) * (age[:, None] - rng.uniform(0.1, 0.9, count)))
    return signal * rng.choice([-1, 1], count) * rng.uniform(0.6, 1.4, count), age


def switches(rng):
    signal, age = _genes(rng)
    return signal + rng.choice([0.2, 0.4, 0.6]) * rng.normal(size=signal.shape), age


def counted_switches(rng):
    signal, age = _genes(rng)
    levels = rng.normal(1.5, 0.7, signal.shape[1]) + rng.normal(0, 0.4, (len(age), 1))
    return rng.poisson(np.exp(1.2 * signal + levels)), age


def arcs(rng):
    """Half or three quarters of a circle, turned into some columns."""
    angles, columns = along(rng) * rng.choice([1, 1.5]) * np.pi, rng.choice([2, 3, 10, 30])
    plane = np.linalg.qr(rng.normal(size=(columns, 2)))[0].T
    signal = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane
    return signal + rng.choice([0.04, 0.08, 0.13]) * rng.normal(size=signal.shape), angles


def _mixed(rng, codes):
    columns = rng.choice([4 * codes.shape[1] + 2, 25, 60])
    signal = codes @ rng.normal(size=(codes.shape[1], columns))
    return signal / signal.std() + rng.choice([0.25, 0.5, 1]) * rng.normal(size=signal.shape)


def plain_factors(rng):
    return _mixed(rng, rng.normal(size=(len(along(rng)), rng.integers(1, 5))))


def skewed_factors(rng):
    return _mixed(rng, rng.gamma(rng.choice([1, 2, 4]), size=(len(along(rng)), rng.integers(1, 4))))


def skewed_columns(rng):
    values = plain_factors(rng)
    return np.exp(rng.uniform(0.3, 1, values.shape[1]) * values / values.std(axis=0))


def straight_gradients(rng):
    sites = along(rng)[:, None]
    if rng.random() < 0.6:
        return _mixed(rng, sites - sites.mean())
    count = rng.choice([20, 50])
    return rng.poisson(np.exp((sites - 0.5) * rng.normal(0, 2.5, count) + rng.normal(1.5, 0.7, count)))


def clusters(rng):
    """Anywhere, or strung along an arc."""
    count = rng.integers(3, 7)
    angles = np.linspace(0, np.pi, count)
    centres = np.eye(count) if rng.random() < 0.6 else np.column_stack([np.cos(angles), np.sin(angles)])
    signal = centres[rng.integers(count, size=len(along(rng)))] @ rng.normal(size=(centres.shape[1], 25))
    return signal + rng.choice([0.3, 0.5]) * rng.normal(size=signal.shape)


CURVES = (species, bumps, switches, counted_switches, arcs)
OTHERS = (plain_factors, skewed_factors, skewed_columns, straight_gradients, clusters)


def tables(kind, options):
    seeds = range(options.first_seed, options.first_seed + options.count)
    return (kind(np.random.default_rng([seed, (CURVES + OTHERS).index(kind)])) for seed in seeds)


def agreements(values, truth):
    """Ours, Isomap's and the first component's. The last two get counts as the roots of shares."""
    ours = ngsi.fit(values, "TG+G").components["row_positions"]["position"]
    if values.dtype.kind == "i":
        values = np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1))
    peers = (Isomap(n_neighbors=10, n_components=1), PCA(1))
    orders = [ours, *(peer.fit_transform(values)[:, 0] for peer in peers)]
    return [abs(spearmanr(order, truth, nan_policy="omit")[0]) for order in orders]


def searched(options):
    picks = {}
    for kind in CURVES + OTHERS:
        drawn = (table[0] if kind in CURVES else table for table in tables(kind, options))
        picks[kind] = [str(ngsi.discover(values).structure) for values in drawn]
        row(kind.__name__, dict(Counter(picks[kind])))
    yield "Finds the gradient", out_of(pick == "TG+G" for kind in CURVES for pick in picks[kind])
    others = (pick for kind in OTHERS for pick in picks[kind])
    yield "Gives other tables no gradient or parts", out_of(pick not in ("TG+G", "DG+G") for pick in others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=30, help="seeds for each kind")
    parser.add_argument("--search", action="store_true", help="also count the picks of discover")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for kind in CURVES:
        found = np.array([agreements(*table) for table in tables(kind, options)])
        rows.append([kind.__name__.replace("_", " "), *(f"{own:.3f}" for own in np.median(found, axis=0))])
        row(*rows[-1], "from 0.95: " + ", ".join(f"{own:.0%}" for own in np.mean(found >= 0.95, axis=0)))
    print_table(["Gradient", "ngsi", "Isomap", "First component"], rows)
    if options.search:
        print_table(["A search", "Right"], searched(options))


if __name__ == "__main__":
    main()
