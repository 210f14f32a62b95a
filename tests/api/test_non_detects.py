"""Cells such as <0.9 are censored: the fit counts them, and fills and draws lie below their limits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ngsi
from ngsi.io.frames.convert import as_table

pytestmark = pytest.mark.filterwarnings("error")
SHAPES = {"Gaussian": lambda z: 10 + 2 * z, "log-normal": np.exp}


def planted(shape, shares, rows=300):
    """The true table, and a limit for each cell of its first column."""
    rng = np.random.default_rng(0)
    truth = SHAPES[shape](0.8 * rng.normal(size=(rows, 1)) + 0.6 * rng.normal(size=(rows, 5))).round(3)
    return truth, np.resize(np.quantile(truth[:, 0], shares).round(2), rows)


def written(folder, truth, limits, gaps=slice(0), transpose=False):
    frame = pd.DataFrame(truth).add_prefix("metal").add_prefix("site", axis=0).astype(object)
    frame["metal0"] = frame["metal0"].mask(truth[:, 0] < limits, [f"<{limit}" for limit in limits])
    frame.iloc[gaps, 0] = None
    (frame.T if transpose else frame).to_csv(folder / "assays.csv")
    table = ngsi.read_table(folder / "assays.csv")
    return as_table(table).transposed() if transpose else table


@pytest.mark.bench_but("log-normal-shares3-False", "Gaussian-shares0-False")
@pytest.mark.parametrize(
    ("shape", "shares", "log"),
    [
        *((shape, shares, False) for shape in SHAPES for shares in ([0.1], [0.7], [0.2, 0.6])),
        ("log-normal", [0.5], True),
    ],
)
def test_fills_and_draws_match_the_hidden_values(tmp_path, shape, shares, log):
    truth, limits = planted(shape, shares)
    gaps = np.arange(len(truth)) % 5 == 0
    found = ngsi.fit(written(tmp_path, truth, limits, gaps), "GG+G", sizes=1, log=log)
    filled, std = (own["metal0"].to_numpy() for own in found.impute(return_std=True))
    true = truth[:, 0]
    hidden = (true < limits) & ~gaps
    assert (filled[hidden] > 0).all() and (filled < limits)[hidden].all()
    assert_array_equal(filled[~hidden & ~gaps], true[~hidden & ~gaps])
    errors = (filled - true)[hidden]
    assert abs(errors.mean()) < 0.25 * (limits - true)[hidden].mean()
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(np.sqrt(np.mean(std[hidden] ** 2)), rel=0.35)
    # A fit to the detected cells alone would fill the true gaps far too high.
    assert abs(np.median((filled - true)[gaps])) < 0.3 * true.std()
    drawn = found.sample(2000)["metal0"]
    assert drawn.min() > 0
    assert np.mean(drawn < limits.max()) == pytest.approx(np.mean(true < limits.max()), abs=0.06)


def test_without_structure_the_fills_are_those_of_the_censored_gaussian(tmp_path):
    truth, limits = planted("Gaussian", [0.3, 0.7])
    true, hidden = truth[:, 0], truth[:, 0] < limits
    found = ngsi.fit(written(tmp_path, truth, limits), "G", types="continuous")
    mean, std = stats.norm.fit(stats.CensoredData(true[~hidden], left=limits[hidden]))
    expected = stats.truncnorm(-mean / std, (limits[hidden] - mean) / std, mean, std)
    filled, spread = (own["metal0"][hidden] for own in found.impute(return_std=True))
    assert_allclose(filled, expected.mean(), rtol=0.005)
    assert_allclose(spread, expected.std(), rtol=0.03)


def test_a_value_at_the_very_limit_was_detected(tmp_path):
    truth, limits = planted("Gaussian", [0.3], rows=60)
    truth[:10, 0] = limits[0]
    found = ngsi.fit(written(tmp_path, truth, limits), "G", types="continuous")
    truth[:10, 0] += 1e-3
    nudged = ngsi.fit(written(tmp_path, truth, limits), "G", types="continuous")
    assert_allclose(found.impute(), nudged.impute(), rtol=1e-3)


def test_transposing_and_saving_change_nothing(tmp_path):
    truth, limits = planted("log-normal", [0.2, 0.5], rows=60)
    found = ngsi.fit(written(tmp_path, truth, limits, slice(3)), "MG+G", sizes=2)
    ngsi.fit(written(tmp_path, truth, limits, slice(3), True), "MG+G", sizes=2).save(tmp_path / "fit.ngsi")
    loaded = ngsi.load(tmp_path / "fit.ngsi")
    assert_allclose(loaded.impute(return_std=True), found.impute(return_std=True))
    assert_allclose(loaded.sample(30), found.sample(30))
    assert found.profile()["metal0"].min() < limits.max()


def test_rows_in_which_nothing_was_detected_all_count(tmp_path):
    truth, _ = planted("log-normal", [0.5], rows=80)
    pd.DataFrame(truth).astype(object).mask(truth < 1.2, "<1.2").add_prefix("m").to_csv(tmp_path / "all.csv")
    found = ngsi.fit(ngsi.read_table(tmp_path / "all.csv"), "GG+G", sizes=1)
    filled = found.impute().to_numpy()[truth < 1.2]
    assert (truth < 1.2).all(axis=1).sum() > 10 and not any("copies" in note for note in found.notes)
    assert filled.max() < 1.2 and filled.mean() == pytest.approx(truth[truth < 1.2].mean(), rel=0.15)


def test_a_column_that_is_hardly_ever_detected_gets_half_its_limit(tmp_path):
    truth, limits = planted("log-normal", [0.97], rows=60)
    found = ngsi.fit(written(tmp_path, truth, limits), "G")
    filled, std = (own["metal0"][truth[:, 0] < limits] for own in found.impute(return_std=True))
    assert_allclose(filled, limits[0] / 2)
    assert_allclose(std, limits[0] / np.sqrt(12))


@pytest.mark.parametrize("types", ["auto", "count"])
def test_the_likeliest_whole_number_is_below_the_limit(tmp_path, types):
    truth = np.rint(4 * planted("log-normal", [0.5], rows=80)[0])
    found = ngsi.fit(written(tmp_path, truth, np.full(80, 3)), "GG+G", sizes=1, types=types)
    assert set(found.impute(values="likeliest")["metal0"][truth[:, 0] < 3]) <= {0, 1, 2}
