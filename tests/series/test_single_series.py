"""One column of values goes through the same search as any table."""

import numpy as np
import pytest

import ngsi


def test_a_lone_column_is_tried_as_noise_a_chain_and_regimes(make):
    found = ngsi.discover(make.drifting(100, 1))
    assert set(found.candidates["structure"]) == {"G", "CG+G", "HG+G"} and str(found.structure) == "CG+G"


def test_noise_is_left_as_noise(make):
    found = ngsi.discover(make.named(make.rng.normal(size=(120, 1)), "MS"))
    assert str(found.structure) == "G" and found.periods == []


def test_equal_values_of_a_series_are_no_copies_and_its_regimes_are_found(make):
    path = make.regimes(240, 2)
    found = ngsi.fit(make.rng.poisson(2 + 10 * path)[:, None], "HG+G")
    assert not any("copies" in note for note in found.notes)
    assert found.sizes == {"regimes": 2} and abs(np.corrcoef(path, found.row_clusters)[0, 1]) > 0.9


def test_without_its_order_one_column_has_nothing_to_show(make):
    with pytest.raises(ngsi.InputError, match="a series needs 1"):
        ngsi.discover(make.drifting(40, 1), order="none")
