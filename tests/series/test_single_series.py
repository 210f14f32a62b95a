"""One column of values goes through the same search as any table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ngsi
from ngsi.matrix.fit.trimmed import fit_reference
from ngsi.record.forecasting import has_order
from ngsi.report.answers import oddities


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


def test_a_trend_and_a_season_that_grows_with_the_level_are_named_and_go_on(make):
    truth = 100 * np.exp(0.01 * np.arange(108) + 0.15 * make.season(108, 12, 1)[:, 0])
    found = ngsi.discover(truth[:96] * np.exp(0.01 * make.rng.normal(size=96)))
    words = " ".join(str(found).split())
    assert "rises by about 1% every step" in words and "every 12 steps, and grow with the level" in words
    assert np.allclose(found.forecast(12), truth[96:], rtol=0.03)
    rows = found.to_dict()
    names = {found.name, found.answers["name"][0], rows["name"], rows["answers"][0]["name"]}
    assert names | {own["name"] for own in rows["candidates"] if own["picked"]} == {"trend and seasons"}
    assert "trend and seasons" in words and "trend and seasons" in repr(found.model)
    assert "has a trend" in words.partition("The likeliest answers")[2]


@pytest.mark.parametrize("columns", [1, 3])
def test_seasons_alone_are_not_called_no_structure(make, columns):
    values = 3 * make.season(84, 7, columns) + make.rng.normal(size=(84, columns))
    found = ngsi.fit(make.named(values, "D"), "G")
    assert found.name == "seasons" and "no structure" not in str(found).lower()


def test_a_slip_of_the_pen_is_left_out_and_is_the_oddest_point(make):
    values = 50 + make.rng.normal(size=80).cumsum()
    values[[40, 60]] = values[40] * 10, np.nan
    found = ngsi.discover(values)
    assert str(found.structure) == "CG+G" and found.odd_rows().index[0] == 40
    assert "trend" not in str(found) and abs(found.impute()[60] - values[[59, 61]].mean()) < 1


def test_a_gap_in_noise_gets_the_mean(make):
    values = np.append(5 + make.rng.normal(size=59), np.nan)
    filled, std = ngsi.fit(values, "G").impute(return_std=True)
    assert abs(filled[-1] - 5) < 0.5 and 0.7 < std[-1] < 1.3


def test_fills_and_odd_points_follow_a_season_that_changes(make):
    values = (
        np.linspace(0.5, 6, 160) * np.tile([1, -1, 0.5, -0.5], 40) + make.drifting(160, 1, noise=0.1)[:, 0]
    )
    given = values.copy()
    given[[9, 149, 80]] = np.nan, np.nan, given[80] + 3
    found = ngsi.fit(given, "CG+G")
    assert np.abs(found.impute() - values)[[9, 149]].max() < 0.8 and found.odd_rows().index[0] == 80


@pytest.mark.parametrize(
    ("flaw", "words"),
    [("", "passed"), ("spells", "change in size"), ("leaps", "heavy tails"), ("echo", "17 steps apart")],
)
def test_the_model_check_reads_the_one_step_errors(make, flaw, words):
    steps = make.rng.normal(size=300)
    flawed = {
        "spells": steps * np.repeat([1, 1, 5], 100),
        "leaps": steps + 9 * (np.arange(300) % 71 == 70),
        "echo": steps + 0.8 * np.roll(steps, 17),
    }
    assert words in " ".join(str(ngsi.fit(flawed.get(flaw, steps).cumsum(), "CG+G")).split())


def shops_of(values):
    days = pd.date_range("2024-01-01", periods=values.shape[1])
    keys = {
        "shop": np.repeat(list("abcdefghijkl")[: len(values)], len(days)),
        "day": np.tile(days, len(values)),
    }
    return pd.DataFrame(keys | {"sales": values.ravel()})


def test_units_at_levels_of_their_own_are_not_said_to_wander(make):
    noise, levels = make.rng.normal(size=(5, 30)), 10 * np.arange(5)[:, None]
    steady, walks = (str(ngsi.fit(shops_of(levels + own), "CG+G")) for own in (noise, noise.cumsum(axis=1)))
    assert steady.startswith("Each unit's series is noise around a steady level of its own.")
    assert walks.startswith("Each unit's series has a level that wanders")


def test_the_report_names_a_panels_odd_point_by_its_unit_and_day(make):
    values = make.rng.normal(size=(3, 40)).cumsum(axis=1)
    values[1, 9] += 15
    tables = oddities(ngsi.fit(shops_of(values), "CG+G")._record)
    assert [table.lines[0][0] for table in tables] == ["b / 2024-01-10"] * 2


def test_the_ages_at_which_all_named_units_were_measured_are_the_time(make):
    ages = np.array([3, 5, 10, 15, 20, 25])
    heights = 2.5 * ages * make.rng.normal(1, 0.04, (12, 1)) + make.rng.normal(0, 0.3, (12, 6))
    trees = pd.DataFrame(
        {"tree": np.repeat(range(12), 6), "age": np.tile(ages, 12), "height": heights.ravel()}
    )
    ahead = ngsi.discover(trees, unit="tree", n_jobs=1).forecast(1)
    assert list(ahead.index) == [(tree, 30) for tree in range(12)]
    assert (ahead["height"] > heights[:, -1]).all()
    assert "Took the time" not in " ".join(
        ngsi.fit(trees.sample(frac=1, random_state=0), "G", unit="tree").notes
    )


def test_a_slow_level_shows_although_next_neighbours_are_unalike(make):
    values = np.linspace(-1, 1, 120) + np.diff(make.rng.normal(size=121)) * 0.55
    assert np.corrcoef(values[1:], values[:-1])[0, 1] < 0.2
    record = ngsi.fit(values, "G")._record
    searched = replace(record.options, structure=None)
    assert has_order(replace(record, options=searched))
    shuffled = ngsi.fit(make.rng.permutation(values), "G")._record
    assert not has_order(replace(shuffled, options=searched))


def test_holidays_that_have_a_regime_of_their_own_are_still_odd_cells(make):
    labels = (np.arange(365) % 45 == 20).astype(int)
    scores = (make.rng.normal(size=365) - 8 * labels)[:, None]
    reference = fit_reference(scores, np.zeros(1), labels, np.bincount(labels), 1)
    mean, std = reference.from_the_rest(scores, np.zeros((365, 0)))
    assert list(reference.major) == [True, False]
    assert np.array_equal(np.abs(scores - mean)[:, 0] > 5 * std[:, 0], labels == 1)
