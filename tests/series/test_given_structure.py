"""A given structure says whether undated rows are a series."""

import numpy as np
import pandas as pd
import pytest

import ngsi


@pytest.mark.parametrize(
    ("structure", "dated", "taken_out"), [("GG+G", False, False), ("GG+G", True, True), ("CG+G", False, True)]
)
def test_undated_rows_lose_a_season_only_under_a_chain(structure, dated, taken_out):
    rng = np.random.default_rng(0)
    level = 2 * np.sin(2 * np.pi * np.arange(160) / 16) + rng.normal(0, 0.2, 160).cumsum()
    frame = pd.DataFrame(np.outer(level, [1, -1, 0.8, 1.2]) + rng.normal(0, 0.3, (160, 4)))
    if dated:
        frame.index = pd.date_range("2024-01-01", periods=160)
    found = ngsi.fit(frame, structure)
    assert found.periods == pytest.approx([16], abs=0.2)
    assert any("fitted apart" in note for note in found.notes) == taken_out
    if not taken_out:
        assert abs(np.corrcoef(found.components["row_factors"].iloc[:, 0], level)[0, 1]) > 0.98
