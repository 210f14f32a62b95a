"""The tables from which the Judge learns."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestCentroid

from ngsi.matrix.prepare.neighbours import Neighbours
from ngsi.training.simulator import groups
from ngsi.training.simulator.planted import standardised, telling_rank
from ngsi.training.simulator.storage import stored
from ngsi.training.simulator.tables import any_table, as_frame, undated_table


@pytest.mark.parametrize("draw", [any_table, lambda rng: undated_table(rng)[0]])
def test_tables_are_seeded_and_finite_and_their_labels_fit_them(draw):
    for seed in range(60):
        planted, again = (draw(np.random.default_rng(seed)) for _ in range(2))
        assert (
            np.array_equal(planted.values, again.values, equal_nan=True)
            and not np.isinf(planted.values).any()
        )
        assert len(as_frame(np.random.default_rng(0), planted)) == len(planted.values)
        assert planted.labels is None or len(planted.labels) == len(planted.values)


def test_storing_keeps_each_row_with_its_label():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        planted = groups.round_groups(rng, (200, 6))
        kept = stored(rng, planted)
        assert np.array_equal(*(own.labels[own.values[:, 0].argsort()] for own in (planted, kept)))
        assert len(set(kept.labels)) == kept.size


def test_planted_groups_can_be_told_apart_and_blurred_classes_hardly():
    def index(kind, seed):
        planted = kind(np.random.default_rng(seed), (300, 8))
        nearest = NearestCentroid().fit(planted.values, planted.labels).predict(planted.values)
        return adjusted_rand_score(planted.labels, nearest)

    plain, blurred = (
        np.median([index(kind, n) for n in range(15)])
        for kind in (groups.round_groups, groups.blurred_classes)
    )
    assert blurred < 0.5 and plain > 0.8


def test_blocks_jump_where_a_walk_drifts():
    rng = np.random.default_rng(0)
    blocks = 3 * rng.normal(size=(10, 5)).repeat(30, axis=0) + rng.normal(size=(300, 5))
    jumps, drifts = (
        Neighbours(standardised(x), np.ones(x.shape, bool))
        for x in (blocks, rng.normal(size=(300, 5)).cumsum(0))
    )
    assert np.array_equal(jumps.blocks, np.arange(300) // 30)
    assert jumps.diagnostics()["abruptness"] > 0.85 and drifts.diagnostics()["abruptness"] < 0.6


def test_a_source_counts_unless_it_is_both_hidden_and_slight():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(200, 3)) * [1, 0.3, 0.02] @ rng.normal(size=(3, 100))
    noise = rng.normal(size=signal.shape)
    assert [telling_rank(signal, level * noise, 3) for level in (0.01, 1, 10)] == [3, 2, 2]
