"""A saved model of a series holds no row as it is, and forecasts as if it did."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.signal import lfilter

import ngsi
from ngsi.matrix.algebra.positions import positions_of
from ngsi.matrix.series import blend
from ngsi.matrix.series.autoregressive import Autoregressive
from ngsi.matrix.series.forecast import History, fit_outlook


def walks(rows, columns):
    steps = lfilter([1], [1, -0.6, 0.4], np.random.default_rng(0).normal(size=(rows, columns)), axis=0)
    return steps.cumsum(axis=0) - 50


@pytest.mark.parametrize("columns", [1, 3])
def test_no_value_of_a_series_stands_in_its_model_file(columns, tmp_path):
    values = walks(80, columns)
    ngsi.fit(values, "CG+G").model.save(path := tmp_path / "model.ngsi")
    stored = np.concatenate([own.ravel() for own in load_file(path).values() if own.dtype.kind == "f"])
    scaled = ngsi.load(path)._dynamics.outlook.scale.forward(values)
    assert np.nanmin(np.abs(stored[:, None] - np.ravel([values[-11:], scaled[-11:]]))) > 1e-9


def test_rounding_moves_no_forecast_although_the_past_was_stormy(monkeypatch):
    values = np.diff(walks(131, 3), axis=0) * np.where(np.arange(130) < 90, 100, 1)[:, None]
    values, positions = values.cumsum(axis=0), positions_of(np.arange(120.0), np.zeros(120, int))
    history = History(values[:120], positions, positions[-1:], np.zeros((120, 0)), rank=1)

    def forecasts():
        outlook = fit_outlook(history)[0]
        later = outlook.after(values[120:122], np.array([120.0, 121.0]), np.zeros((2, 0)))
        return np.array([own.scale.back(own.ahead(6).centre) for own in (outlook, later)])

    rounded = forecasts()
    monkeypatch.setattr(blend, "STATE_STEP", 0)
    assert 1e-6 < np.abs(rounded - forecasts()).max() < 0.2


def test_a_lag_is_kept_only_as_finely_as_it_matters():
    recent = np.array([np.nan, 0.4321, 0.4321])[:, None, None]
    found = Autoregressive(np.array([[0.9], [0.01]]), np.zeros((1, 1)), recent, False, 100)
    found = found.coarsened(np.full((1, 1), 0.1))
    assert np.isnan(found.recent[0]) and found.recent[1] == 0 and abs(found.recent[2] - 0.4321) < 0.06
