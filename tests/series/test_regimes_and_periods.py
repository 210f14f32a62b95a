import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import ngsi
from ngsi.matrix.series.periods import find_periods
from ngsi.matrix.series.season import fit_season, harmonics


def test_regimes_whose_levels_overlap_are_found_with_their_chain(make):
    path = make.regimes(300, 3)
    frame = make.named(2.2 * np.eye(3, 5)[path] + make.rng.normal(size=(300, 5)), "D")
    order = make.rng.permutation(300)
    found = ngsi.discover(frame.iloc[order], depth=1)
    assert (str(found.structure), found.sizes) == ("HG+G", {"regimes": 3})
    assert adjusted_rand_score(path[order], found.row_clusters) > 0.85
    states, moves = found.row_clusters[np.argsort(order)], np.zeros((3, 3))
    np.add.at(moves, (states[:-1], states[1:]), 1)
    assert np.allclose(found.components["transitions"], moves / moves.sum(axis=1, keepdims=True), atol=0.03)


@pytest.mark.bench
def test_regimes_may_differ_in_spread_alone_and_the_forecast_knows_which_it_is_in(make):
    path = np.append(make.regimes(280, 2), np.zeros(20, int))
    for last, (low, high) in ((path, (0.8, 1.7)), (1 - path, (2.4, 3.8))):
        found = ngsi.discover(make.named(make.rng.normal(size=(300, 5)) * 3.0 ** last[:, None]), depth=1)
        assert found.sizes == {"regimes": 2} and adjusted_rand_score(path, found.row_clusters) > 0.85
        assert low < found.forecast(1, return_std=True)[1].mean(axis=None) < high


@pytest.mark.bench
def test_outliers_get_no_regime_of_their_own(make):
    path = make.regimes(400, 2)
    noise = make.rng.normal(size=(400, 4)) / np.sqrt(make.rng.chisquare(3, size=(400, 1)) / 3)
    found = ngsi.fit(make.named(1.5 * path[:, None] + noise, "D"), "HG+G")
    assert found.sizes == {"regimes": 2} and adjusted_rand_score(path, found.row_clusters) > 0.85


@pytest.mark.bench
@pytest.mark.parametrize("kind", ["drift", "spread"])
def test_the_regimes_of_a_chains_steps_are_reported(make, kind):
    path, steps = make.regimes(300, 2)[:, None], make.rng.normal(size=(300, 6))
    steps = steps + 1.5 * (path - path.mean()) if kind == "drift" else steps * 3.0**path
    found = ngsi.fit(make.named(steps.cumsum(axis=0)), "C(HG+G)+G", types="continuous")
    assert found.sizes == {"regimes": 2} and adjusted_rand_score(path[:, 0], found.row_clusters) > 0.85
    assert found.components["transitions"].shape == (2, 2) and "trajectories" in found.components
    assert (np.diff(found.forecast(4, return_std=True)[1], axis=0) > 0).all()


@pytest.mark.bench
def test_undated_regimes_are_not_taken_for_stored_blocks(make):
    """Each half is mostly one regime, which is all that a few cuts can see."""
    path = np.concatenate([np.tile(np.repeat([own, 1 - own], [30, 10]), 4)[:-10] for own in (0, 1)])
    found = ngsi.discover(make.named(1.5 * path[:, None] + make.rng.normal(size=(300, 4))), depth=1)
    assert found.sizes == {"regimes": 2}


def test_regular_visits_are_no_season_but_a_square_wave_over_a_drift_is_one(make):
    path = np.concatenate([np.tile(np.repeat([own, 1 - own], [30, 10]), 4)[:-10] for own in (0, 1)])
    visits = ngsi.fit(make.named(1.5 * path[:, None] + make.rng.normal(size=(300, 4))), "HG+G")
    assert any("recurring states account for that" in note for note in visits.notes)
    assert adjusted_rand_score(path, visits.row_clusters) > 0.9
    wave = ngsi.fit(make.named(make.drifting(300) + 3.0 * (np.arange(300) % 20 < 8)[:, None]), "CG+G")
    assert any("seasonal shape was fitted apart" in note for note in wave.notes)


@pytest.mark.parametrize("seed", range(3))
def test_walks_have_no_regimes(make, seed):
    walks = np.random.default_rng(seed).normal(size=(200, 5)).cumsum(axis=0)
    assert str(ngsi.discover(make.named(walks, "D"), depth=1).structure) == "CG+G"


@pytest.mark.parametrize(("period", "kept"), [(7, 1), (11, 1), (12, 0.8), (52, 1)])
def test_a_period_is_found_over_drift_and_absent_steps(make, period, kept):
    positions = np.flatnonzero(make.rng.random(400) < kept)
    values = (make.drifting(400) + 0.5 * make.season(400, period))[positions]
    assert find_periods(values, positions * 1.0).lengths.tolist() == [period]


def test_several_periods_come_strongest_first_and_need_not_be_whole(make):
    wave = np.sin(2 * np.pi * np.arange(600) / 29.53)[:, None]
    values = make.drifting(600) + 2 * wave + 0.4 * make.season(600, 7)
    assert np.allclose(find_periods(values, np.arange(600.0)).lengths, [29.53, 7], atol=0.15)


@pytest.mark.parametrize("phase", range(4))
def test_a_slow_strong_wave_has_its_exact_length(make, phase):
    wave = np.sin(2 * np.pi * np.arange(2000) / 168 + phase)[:, None]
    assert find_periods(make.drifting(2000) + 20 * wave, np.arange(2000.0)).lengths.tolist() == [168]


def test_a_week_of_hours_holds_a_day_but_a_day_holds_nothing_more(make):
    hours = np.arange(5000.0)
    days = make.drifting(5000, 12) + 3 * make.season(5000, 24, 12)
    assert find_periods(days, hours).lengths.tolist() == [24]
    weekends = 2 * (hours % 168 >= 120)[:, None]
    assert find_periods(days + weekends, hours, [24.0, 168.0]).lengths.tolist() == [24, 168]


@pytest.mark.bench
def test_walks_and_noise_have_no_period_even_where_the_calendar_suggests_one(make):
    noise = make.rng.normal(size=(50, 200, 4))
    tables = [*noise[:15], *noise[15:].cumsum(axis=1)]
    assert sum(len(find_periods(own, np.arange(200.0), [7.0]).lengths) for own in tables) <= 1


def test_a_trend_does_not_leak_into_the_seasonal_shape(make):
    season, positions = make.season(48, 12), np.arange(48.0)
    values = season + 0.3 * positions[:, None] + 0.05 * make.rng.normal(size=season.shape)
    assert np.abs(fit_season(values, positions, harmonics(12, 6)).at(positions) - season).max() < 0.35


def test_every_answer_has_the_season_back_in_it(make):
    season = 3 * make.season(143, 7)
    frame = make.named(10 + season + 0.3 * make.rng.normal(size=season.shape), "D")
    frame.iloc[50, 2] += 2.5
    found = ngsi.discover(frame, depth=1)
    assert found.periods == found.to_dict()["periods"] == [7] and str(found.structure) == "G"
    assert "repeat every 7 steps" in str(found).splitlines()[0] and "passed" in str(found)
    assert np.abs(found.reconstruct() - 10 - season).max(axis=None) < 0.3
    odd = found.odd_cells(1).iloc[0]
    assert (odd.row, odd.column) == (frame.index[50], "c") and abs(odd.expected - 10 - season[50, 2]) < 0.5
    drawn = found.sample(300).to_numpy()
    assert (drawn[7:] - drawn[:-7]).std() < 0.6 and np.allclose(drawn.std(axis=0), frame.std(), rtol=0.1)
