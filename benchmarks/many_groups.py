"""Many small clusters, and the bent clouds that many small clusters can tile.

Clusters are right with an adjusted Rand index of 0.8, and a continuum if it gets no clusters of rows.
"""

import numpy as np
from sklearn.metrics import adjusted_rand_score


def many_clusters(rng, rows):
    count = rng.integers(10, min(36, rows // 6))
    labels, rank = rng.integers(count, size=rows), rng.choice([8, 12, count])
    spread = rng.choice([0, 0.3, 0.55])
    return rng.normal(size=(count, rank))[labels] + spread * rng.normal(size=(rows, rank)), labels


def many_clusters_with_factors(rng, rows):
    codes, labels = many_clusters(rng, rows)
    return np.column_stack([codes, 1.5 * rng.normal(size=(rows, 2))]), labels


def helix(rng, rows):
    along, turns = rng.random(rows), rng.uniform(4, 14)
    return np.column_stack([np.cos(turns * along), np.sin(turns * along), 4 * along]), None


def moving_bump(rng, rows):
    offsets = rng.random((rows, 1)) - np.linspace(0, 1, 20)
    return np.exp(-(offsets**2) / rng.choice([0.005, 0.02, 0.08])), None


def bent_sheet(rng, rows):
    size = rng.integers(2, 5)
    return np.tanh(rng.normal(size=(rows, size)) @ rng.normal(size=(size, 25)) + rng.normal(size=25)), None


def shares_of_topics(rng, rows):
    return rng.dirichlet(np.full(rng.integers(5, 20), rng.choice([0.3, 0.6])), rows), None


KINDS = (many_clusters, many_clusters_with_factors, helix, moving_bump, bent_sheet, shares_of_topics)


def draw(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    rows, columns = rng.choice([120, 200, 300, 500, 800]), rng.choice([12, 30, 60, 128])
    codes, labels = kind(rng, rows)
    signal = codes @ rng.normal(size=(codes.shape[1], columns))
    noise = rng.choice([0.05, 0.15, 0.4] if labels is None else [0.15, 0.3, 0.6])
    return signal / signal.std(axis=0).mean() + noise * rng.normal(size=signal.shape), labels


def is_right(found, labels):
    if "row_clusters" not in found.sizes:
        return labels is None
    return labels is not None and adjusted_rand_score(labels, found.clusters()) >= 0.8
