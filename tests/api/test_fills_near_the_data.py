"""Expected values stay near the data, although a fit on a logarithmic scale can be off by decades."""

import numpy as np
import pytest

import ngsi

pytestmark = pytest.mark.filterwarnings("error")


def assays(seed, decades, rows=120):
    """Three log-normal clusters that lie decades apart, with gaps."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, decades, (3, 5))[rng.integers(3, size=rows)]
    values = 10 ** (centres + 0.4 * rng.normal(size=centres.shape))
    return np.where(rng.random(values.shape) < 0.1, np.nan, values)


def assert_near(found, data):
    top = np.nanmax(data, axis=0) * (1 + 1e-9)
    (filled, std), odd = found.impute(return_std=True), found.odd_cells()
    for values in (filled, found.reconstruct(), found.sample(200)):
        assert np.nanmin(values) >= 0 and np.nanmax(values / top) <= 1.51
    assert np.nanmax(std / top) <= 0.75 and (std[np.isnan(data)] > 0).mean() > 0.9
    assert (odd["expected"] <= 1.5 * top[odd["column"].to_numpy(int)]).all()


@pytest.mark.bench_but("options1-0")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("options", [{}, {"log": True}])
def test_log_normal_clusters_under_the_wrong_structure(seed, options):
    data = assays(seed, 2 + 4 * seed)
    found = ngsi.fit(data, "GG+G", sizes=1, **options)
    assert_near(found, data)
    assert np.nanmin(found.impute() / np.nanmin(data, axis=0)) > 0.49


def test_counts_over_decades():
    data = np.floor(assays(1, 2) * 10)
    assert_near(ngsi.fit(data, "GG+G", sizes=1, types="count"), data)


@pytest.mark.bench
def test_a_search_and_its_blend_after_loading(tmp_path):
    data = assays(4, 4, rows=40)
    ngsi.discover(data, depth=1, n_jobs=1).save(tmp_path / "assays.ngsi")
    assert_near(ngsi.load(tmp_path / "assays.ngsi"), data)


def test_a_trend_may_pass_the_highest_value():
    rng = np.random.default_rng(0)
    truth = np.arange(100.0)[:, None] * [1, 2, 3, 4] + rng.normal(size=(100, 4))
    data = truth.copy()
    data[80:, 0] = np.nan
    assert np.abs(ngsi.fit(data, "GG+G", sizes=1).impute() - truth).max() < 4
