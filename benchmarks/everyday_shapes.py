"""The everyday suite's "Shapes": ``python -m benchmarks.everyday_shapes shapes``."""

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group

from benchmarks.everyday import Planted, main, shape, signal


def centres(rng, count, columns, gap):
    """Random centres, of which the closest two lie ``gap`` apart."""
    found = rng.normal(size=(count, columns))
    return found * gap / pdist(found).min()


def classes(rng, rows, count):
    return rng.choice(count, rows, p=rng.dirichlet([10] * count))


def own_covariance(rng):
    rows, columns = shape(rng, 4, 12)
    labels = classes(rng, rows, 3)
    roots = ortho_group.rvs(columns, 3, random_state=rng) * np.exp(rng.uniform(-1.2, 0.7, (3, columns, 1)))
    noise = np.einsum("ij,ijk->ik", rng.normal(size=(rows, columns)), roots[labels])
    return Planted(centres(rng, 3, columns, rng.uniform(5, 8))[labels] + noise, labels=labels)


def own_spread(rng):
    rows, columns = shape(rng, 4, 20)
    labels, spreads = classes(rng, rows, 3), np.array([rng.uniform(0.3, 0.5), 1, rng.uniform(1.6, 2.4)])
    noise = rng.normal(size=(rows, columns)) * spreads[labels, None]
    return Planted(centres(rng, 3, columns, rng.uniform(6, 10))[labels] + noise, labels=labels)


def student_noise(rng):
    rows, columns = shape(rng, 5, 30)
    labels, degrees = classes(rng, rows, 4), rng.uniform(3, 5)
    scales = np.sqrt(rng.chisquare(degrees, (rows, rng.choice([1, columns]))) / degrees)
    noise = rng.normal(size=(rows, columns)) / scales
    return Planted(centres(rng, 4, columns, rng.uniform(6, 10))[labels] + noise, labels=labels)


def long_and_parallel(rng):
    rows, columns = shape(rng, 4, 10)
    labels = classes(rng, rows, rng.integers(2, 4))
    values = rng.normal(size=(rows, columns))
    values[:, 0] *= rng.uniform(5, 12)
    values[:, 1] += rng.uniform(5, 8) * labels
    return Planted(values @ ortho_group.rvs(columns, random_state=rng), labels=labels)


def small_beside_large(rng):
    rows, columns = shape(rng, 8, 30)
    labels = rng.permutation(np.searchsorted([0.05, rng.uniform(0.4, 0.65)], np.arange(rows) / rows))
    within = rng.uniform(0.7, 1.5) * signal(rng, rows, columns, 1) + rng.normal(size=(rows, columns))
    return Planted(centres(rng, 3, columns, rng.uniform(7, 11))[labels] + within, labels=labels)


def factors_inside(rng):
    rows, columns = shape(rng, 10, 40)
    labels = classes(rng, rows, 3)
    own = np.array([signal(rng, rows, columns, 2) for _ in range(3)])
    inside = own[labels if rng.random() < 0.5 else 0, np.arange(rows)]
    within = rng.uniform(1, 2) * inside + rng.normal(size=(rows, columns))
    return Planted(centres(rng, 3, columns, rng.uniform(8, 14))[labels] + within, labels=labels)


class Continuum(Planted):
    def is_answered_by(self, found):
        is_factors = set(found.sizes) == {"rank"} and "C" not in str(found.structure)
        return is_factors or str(found.structure) == "TG+G"


def curved_gradient(rng):
    rows, columns = shape(rng, 6, 40)
    along = rng.uniform(-1, 1, (rows, 1)) if rng.random() < 0.7 else rng.normal(0, 0.5, (rows, 1))
    curves = [
        np.exp(-0.5 * ((along - rng.uniform(-1, 1, columns)) / rng.uniform(0.3, 0.6)) ** 2) * 3,
        np.sin(rng.uniform(1, 3, columns) * along + rng.uniform(0, 7, columns)) * 1.5,
        np.hstack([along, along**2, along**3]) @ rng.normal(size=(3, columns)),
    ]
    return Continuum(curves[rng.integers(3)] + rng.uniform(0.1, 0.4) * rng.normal(size=(rows, columns)))


def sorted_by_class(rng):
    rows, columns = shape(rng, 5, 30)
    labels = np.sort(classes(rng, rows, 4))
    noise = rng.normal(size=(rows, columns))
    return Planted(centres(rng, 4, columns, rng.uniform(5, 9))[labels] + noise, labels=labels)


def sorted_by_column(rng):
    rows, columns = shape(rng, 10, 30)
    values = signal(rng, rows, columns, 2) + rng.uniform(0.4, 0.8) * rng.normal(size=(rows, columns))
    return Planted(values[np.argsort(values[:, rng.integers(columns)])], 2)


KINDS = [
    *(own_covariance, own_spread, student_noise, long_and_parallel, small_beside_large, factors_inside),
    *(curved_gradient, sorted_by_class, sorted_by_column),
]

if __name__ == "__main__":
    main({"shapes": KINDS})
