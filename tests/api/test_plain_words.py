"""Ordinary tables on which a true sentence or a sensible default could still mislead."""

import numpy as np
import pandas as pd

import ngsi
from ngsi.matrix.rules.names import meaning
from ngsi.matrix.rules.registry import parse


def test_people_who_match_by_chance_all_count():
    rng = np.random.default_rng(0)
    ages = np.r_[rng.integers(1, 70, 790), rng.random(10)]
    people = np.column_stack([ages, rng.random((800, 3)) < [0.2, 0.4, 0.3]])
    assert len(np.unique(people, axis=0)) < 500
    assert len(ngsi.fit(people, "G")._record.prepared.rows) == 800


def test_repeated_measures_that_were_taken_as_data_get_a_note():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"weight": rng.normal(size=60), "Days": np.arange(60) % 6})
    for animal, noted in ((np.arange(60) // 6, True), (rng.integers(10, size=60), False)):
        notes = " ".join(ngsi.fit(table.assign(animal=animal), "G").notes)
        assert ("'Days' and 'animal' together" in notes) == noted


def test_a_walk_that_is_seen_exactly_is_checked_by_its_steps():
    rng = np.random.default_rng(0)
    even = rng.normal(size=(300, 6))
    spells = even * np.where(np.arange(300) // 50 % 2, 4, 1)[:, None]
    sound, unsound = (" ".join(str(ngsi.fit(own.cumsum(axis=0), "CG+G")).split()) for own in (even, spells))
    assert "Model check: passed." in sound
    assert "Model check: The one-step errors" in unsound
    assert "change in size over time" in unsound


def test_clusters_inside_a_chain_are_of_its_steps():
    assert "the steps fall into" in meaning(parse("C(MG+G)+G"))
    assert "the columns fall into" in meaning(parse("C(GM'+G)+G"))
