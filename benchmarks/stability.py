"""The stability of planted groups, and of segments cut from one cloud: ``python -m benchmarks.stability``"""

import argparse
import time
import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks.printing import row
from ngsi.record.stability import MOST_ROWS


def groups(rng, rows, columns):
    """Four of unequal size, on the corners of a square whose side is 7 standard deviations."""
    corners = np.pad([[0, 0], [0, 1], [1, 0], [1, 1]], ((0, 0), (0, columns - 2)))
    centres = 7 * corners @ np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    return centres[rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])] + rng.normal(size=(rows, columns))


def bars(rng, rows, columns):
    """Four that are 7 standard deviations apart, and longer than all of them are wide."""
    values = rng.normal(size=(rows, columns)) * np.r_[1, 15, np.ones(columns - 2)]
    values[:, 0] += 7 * rng.integers(4, size=rows)
    return values @ np.linalg.qr(rng.normal(size=(columns, columns)))[0]


def cloud(rng, rows, columns, factors=0):
    return rng.normal(size=(rows, factors)) @ rng.normal(size=(factors, columns)) + rng.normal(
        size=(rows, columns)
    )


TABLES = {
    "groups, 300 x 2": lambda rng: groups(rng, 300, 2),
    "groups, 400 x 8": lambda rng: groups(rng, 400, 8),
    "groups, 20,000 x 25": lambda rng: groups(rng, 20_000, 25),
    "parallel bars, 400 x 4": lambda rng: bars(rng, 400, 4),
    "round cloud, 300 x 2": lambda rng: cloud(rng, 300, 2),
    "round cloud, 400 x 8": lambda rng: cloud(rng, 400, 8),
    "long cloud, 400 x 5": lambda rng: cloud(rng, 400, 5, 1),
    "flat cloud, 600 x 25": lambda rng: cloud(rng, 600, 25, 2),
    "ratings, 500 x 16": lambda rng: np.round(cloud(rng, 500, 16, 3) / 2 + 3).clip(1, 5),
    "flat cloud, 5,000 x 6": lambda rng: cloud(rng, 5000, 6, 2),
}


def of_k_means(values, rng, resamples=20):
    """The same for scikit-learn's k-means of the standardised columns, with ten starts."""

    def members(rows):
        return np.eye(4)[KMeans(4, n_init=10, random_state=rng.integers(2**31)).fit_predict(values[rows])]

    values, count = values / values.std(axis=0), len(values)
    whole, overlaps = members(slice(None)), []
    for _ in range(resamples):
        rows = np.unique(rng.integers(count, size=min(count, MOST_ROWS)))
        shared = whole[rows].T @ members(rows)
        overlaps.append((shared / (shared.sum(axis=1)[:, None] + shared.sum(axis=0) - shared)).max(axis=1))
    return np.mean(overlaps, axis=0)


def _figures(stabilities):
    return " ".join(map("{:.2f}".format, stabilities)) + f" (mean {np.mean(stabilities):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, draw in TABLES.items():
        for seed in range(options.first_seed, options.first_seed + options.count):
            values = draw(np.random.default_rng(seed))
            found, started = ngsi.fit(values, "MG+G", sizes=4), time.process_time()
            stability, seconds = found.profile()["stability"], time.process_time() - started
            again = adjusted_rand_score(found.row_clusters, ngsi.fit(values, "G", seed=1).clusters(k=4))
            row(
                name,
                _figures(stability),
                f"{seconds:.1f} s",
                f"k-means: {_figures(of_k_means(values, np.random.default_rng(seed)))}",
                f"another seed: ARI {again:.2f}",
            )


if __name__ == "__main__":
    main()
