"""How far EM goes, and which fits start from earlier ones."""

import numpy as np
import pytest

import ngsi
from ngsi.analysis import as_searched
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.rules.clusters import ClusterRule
from ngsi.matrix.rules.registry import LOW_RANK, parse
from ngsi.matrix.select.folds import Folds

CLUSTERS = parse("MG+G")


def whole_and_part(block, rows=None):
    training = Folds.of(block, 0).fold(0).training if rows is None else block.take(rows, block.columns)
    part = Engine(training, 0)
    part.fit(CLUSTERS)
    return Engine(block, 0, part=part)


def labels(model):
    return model.codes.mean.argmax(axis=1)


@pytest.mark.parametrize("width", [8, 40])
def test_plain_clusters_are_carried_from_a_fold_without_a_second_search(width, monkeypatch):
    rng = np.random.default_rng(0)
    planted = rng.integers(4, size=200)
    block = Cells.of(4 * rng.normal(size=(4, width))[planted] + rng.normal(size=(200, width)))
    cold, whole = Engine(block, 0).fit(CLUSTERS), whole_and_part(block)
    monkeypatch.setattr(ClusterRule, "start", None)
    warm = whole.fit(CLUSTERS)
    assert len(set(zip(planted, labels(warm), strict=True))) == warm.size == 4
    assert warm.score_rows(block).mean() == pytest.approx(cold.score_rows(block).mean(), abs=0.02)


def test_a_cluster_that_the_part_lacks_is_still_found():
    rng = np.random.default_rng(0)
    planted = np.repeat(np.arange(4), [60, 60, 60, 8])
    block = Cells.of(3 * rng.normal(size=(4, 40))[planted] + rng.normal(size=(188, 40)))
    assert whole_and_part(block, np.arange(180)).fit(CLUSTERS).size == 4


def test_em_stops_where_held_out_rows_gain_no_more():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 3)) @ rng.normal(size=(3, 8))
    values += rng.normal(size=values.shape) * np.geomspace(0.05, 1, 8)
    model, new = Engine(Cells.of(values[:500]), 0).fit(LOW_RANK), Cells.of(values[500:])
    further = model
    for _ in range(40):
        further = further.iterated(1)
    assert model.score_rows(new).mean() > further.score_rows(new).mean() - 0.02


def test_the_noise_of_typed_cells_settles_without_swinging():
    values = ngsi.simulate("GG+G", shape=(300, 10), size=2, noise=0.2, seed=0)
    values[:, 0] = values[:, 0] > 0
    prepared = as_searched(values)[0]
    block = Cells.of(prepared.values, prepared.steps, prepared.observation)
    model = Engine(block, 0).fit(LOW_RANK).iterated(4, -np.inf)
    assert model.settled
    assert model.emission.sites.pace > 0.5
