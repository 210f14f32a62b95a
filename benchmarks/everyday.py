"""The everyday suite: tables as people have them, each with a planted answer, drawn without ngsi's code.

Every setting varies with the seed. Right means the family and the size, and for clusters an adjusted Rand
index of 0.8. ``python -m benchmarks.everyday types`` names each miss.
"""

import argparse
import time
import warnings
import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks.printing import row


@dataclass
class Planted:
    values: np.ndarray
    rank: int = 0
    labels: np.ndarray | None = None
    one_to_a_column: bool = False

    @property
    def frame(self):
        return pd.DataFrame(
            self.values, columns=[f"{'qrstuvw'[j % 7]}{j * 37 % 211}" for j in range(self.values.shape[1])]
        )

    def is_answered_by(self, found):
        structure, sizes = str(found.structure), found.sizes
        if self.labels is not None:
            count = len(set(self.labels))
            alone = sizes.keys() <= {"row_clusters", "rank"} and "C" not in structure
            return (
                alone
                and sizes.get("row_clusters") == count
                and adjusted_rand_score(self.labels, found.row_clusters) >= 0.8
            )
        if not self.rank:
            return structure in ("G", "s(G)")
        if self.one_to_a_column and sizes in (
            {"column_clusters": self.rank},
            {"rank": self.rank, "column_clusters": self.rank},
        ):
            return "C" not in structure
        return structure == "GG+G" and sizes == {"rank": self.rank}


def shape(rng, least, most):
    return rng.integers(250, 701), rng.integers(least, most + 1)


def signal(rng, rows, columns, rank):
    """Factors that give each column a variance of about 1."""
    return rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns)) / np.sqrt(rank)


def simple_structure(rng, rows, columns, rank):
    correlation = rng.uniform(0, 0.35)
    codes = np.sqrt(1 - correlation) * rng.normal(size=(rows, rank)) + np.sqrt(correlation) * rng.normal(
        size=(rows, 1)
    )
    loadings = rng.uniform(0.6, 0.85, columns)
    return codes[:, np.arange(columns) % rank] * loadings + np.sqrt(1 - loadings**2) * rng.normal(
        size=(rows, columns)
    )


def ratings(rng, latent):
    cuts = np.array([-1.9, -1.2, -0.5, 0.4]) + rng.normal(0, 0.3, (latent.shape[1], 1))
    return 1.0 + ((latent / latent.std(axis=0))[..., None] > cuts).sum(axis=-1)


def counts(rng, log_rates):
    rows, columns = log_rates.shape
    levels = rng.normal(rng.uniform(0, 2), 1, columns) + rng.normal(0, rng.uniform(0.3, 0.8), (rows, 1))
    dispersion = rng.uniform(0.05, 0.5)
    return rng.poisson(rng.gamma(1 / dispersion, dispersion * np.exp(log_rates + levels))).astype(float)


def unequal_noise(rng):
    (rows, columns), rank = shape(rng, 15, 40), rng.integers(3, 5)
    noise = rng.normal(size=(rows, columns)) * rng.uniform(0.5, 1.5, columns)
    return Planted(np.sqrt(rank) * signal(rng, rows, columns, rank) + noise, rank)


def battery(rng):
    rows, columns = shape(rng, 9, 18)
    scores = simple_structure(rng, rows, columns, 3) * rng.uniform(5, 15, columns) + rng.uniform(
        50, 100, columns
    )
    return Planted(scores.round(rng.integers(2)), 3, one_to_a_column=True)


def right_or_wrong(rng):
    rows, columns = shape(rng, 18, 40)
    odds = rng.uniform(1.4, 2.2) * signal(rng, rows, columns, 2) + rng.normal(0, 1.2, columns)
    return Planted((rng.random((rows, columns)) < expit(odds)).astype(float), 2)


def bunched_ratings(rng):
    rows, columns = shape(rng, 15, 30)
    if rng.random() < 0.5:
        return Planted(ratings(rng, simple_structure(rng, rows, columns, 3)), 3, one_to_a_column=True)
    return Planted(ratings(rng, 1.3 * signal(rng, rows, columns, 3) + rng.normal(size=(rows, columns))), 3)


def concentrations(rng):
    rows, columns = shape(rng, 12, 30)
    logs = signal(rng, rows, columns, 3) + rng.uniform(0.3, 0.7) * rng.normal(size=(rows, columns))
    return Planted(np.exp(rng.uniform(0.5, 1.2) * logs + rng.normal(0, 2, columns)), 3)


def of_every_type(rng, latent):
    values = latent * rng.uniform(1, 20, latent.shape[1])
    values[:, 1::5] = latent[:, 1::5] > rng.normal(0, 0.6, latent[0, 1::5].shape)
    values[:, 2::5] = ratings(rng, latent[:, 2::5])
    values[:, 3::5] = rng.poisson(np.exp(0.6 * latent[:, 3::5] + rng.uniform(0, 2, latent[0, 3::5].shape)))
    values[:, 4::5] = np.exp(0.7 * latent[:, 4::5])
    return values


def mixed(rng):
    rows, columns = shape(rng, 10, 30)
    latent = signal(rng, rows, columns, 2) + 0.6 * rng.normal(size=(rows, columns))
    return Planted(of_every_type(rng, latent), 2)


def count_factors(rng):
    return Planted(counts(rng, rng.uniform(0.5, 0.9) * signal(rng, *shape(rng, 30, 120), 3)), 3)


def count_clusters(rng):
    rows, columns = shape(rng, 40, 120)
    labels = rng.integers(4, size=rows)
    return Planted(counts(rng, rng.normal(0, rng.uniform(0.6, 1), (4, columns))[labels]), labels=labels)


def depth_alone(rng):
    return Planted(counts(rng, np.zeros(shape(rng, 30, 120))))


def sparse_counts(rng):
    rows, columns = shape(rng, 40, 120)
    return Planted(
        rng.poisson(np.exp(rng.normal(rng.uniform(-3.5, -2), 1, columns)), (rows, columns)).astype(float)
    )


def sparse_noise(rng):
    rows, columns = shape(rng, 40, 120)
    return Planted(
        rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < rng.uniform(2, 6) / columns)
    )


def yes_or_no(rng):
    rows, columns = shape(rng, 18, 30)
    labels = rng.choice(3, rows, p=rng.dirichlet([8] * 3))
    chances = np.where(rng.random((3, columns)) < 0.5, 0.15, 0.85) + rng.uniform(-0.08, 0.08, (3, columns))
    return Planted((rng.random((rows, columns)) < chances[labels]).astype(float), labels=labels)


def words(rng):
    rows, columns = shape(rng, 10, 16)
    labels, found = rng.choice(3, rows, p=rng.dirichlet([8] * 3)), []
    for _ in range(columns):
        names = np.array(["red", "green", "blue", "grey", "pink"])[: rng.integers(3, 6)]
        below = rng.dirichlet(np.full(len(names), 0.5), 3).cumsum(axis=1)[labels, :-1]
        found.append(names[(rng.random((rows, 1)) > below).sum(axis=1)])
    return Planted(np.transpose(found), labels=labels)


def floored(rng):
    rows, columns = shape(rng, 10, 30)
    latent = signal(rng, rows, columns, 2) + 0.5 * rng.normal(size=(rows, columns))
    return Planted(np.maximum(latent + rng.normal(0.1, 0.4, columns), 0), 2)


def multivariate_t(rng):
    rows, columns = shape(rng, 10, 30)
    latent = signal(rng, rows, columns, 2) + rng.uniform(0.4, 0.8) * rng.normal(size=(rows, columns))
    return Planted(latent / np.sqrt(rng.chisquare(4, (rows, 1)) / 4), 2)


def independent(rng):
    """Unrelated columns, of one kind or of all, at any sparsity."""
    rows, columns = rng.integers(100, 701), round(np.exp(rng.uniform(np.log(4), np.log(100))))
    size, share = (rows, columns), np.exp(rng.uniform(np.log(0.03), 0, columns))
    draws = [
        lambda: rng.random(size) < share / 2,
        lambda: ratings(rng, rng.normal(size=size)),
        lambda: rng.poisson(rng.gamma(2, 3 * share, size)),
        lambda: rng.poisson(5, size) * (rng.random(size) < share),
        lambda: rng.gamma(rng.uniform(0.5, 3), size=size),
        lambda: rng.exponential(size=size) * (rng.random(size) < share),
        lambda: rng.normal(size=size) * (rng.random(size) < share),
        lambda: rng.random(size),
        lambda: rng.lognormal(size=size),
        lambda: rng.integers(0, 101, size),
        lambda: of_every_type(rng, rng.normal(size=size)),
    ]
    kinds = rng.integers(len(draws), size=columns if rng.random() < 0.3 else 1)
    return Planted(np.choose(kinds, [draw() * 1.0 for draw in draws]))


PARTS = {
    "types": [
        *(unequal_noise, battery, right_or_wrong, bunched_ratings, concentrations, mixed, count_factors),
        *(
            count_clusters,
            depth_alone,
            sparse_counts,
            sparse_noise,
            yes_or_no,
            words,
            floored,
            multivariate_t,
        ),
    ],
    "independent": [independent],
}


def draw(kind, seed):
    return kind(np.random.default_rng([seed, zlib.crc32(kind.__name__.encode())]))


def main(parts):
    parser = argparse.ArgumentParser(description="The everyday suite.")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--count", type=int, default=10, help="seeds for each kind")
    parser.add_argument("--only", nargs="+", metavar="KIND")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    totals = Counter()
    for kind in parts[options.part]:
        if options.only and kind.__name__ not in options.only:
            continue
        wrong, before = [], totals["ngsi"]
        for seed in range(options.first_seed, options.first_seed + options.count):
            planted = draw(kind, seed)
            started = time.process_time()
            found, seconds = ngsi.discover(planted.frame), time.process_time() - started
            totals.update(draws=1, right=int(right := planted.is_answered_by(found)), ngsi=seconds)
            if not right:
                wrong.append(f"{seed}: {found.structure} {list(found.sizes.values())}")
        mean = (totals["ngsi"] - before) / options.count
        row(kind.__name__, f"{options.count - len(wrong)}/{options.count}", f"{mean:.2f} s", "; ".join(wrong))
    row("All", f"{totals['right']}/{totals['draws']}", f"{totals['ngsi'] / totals['draws']:.2f} s")


if __name__ == "__main__":
    main(PARTS)
