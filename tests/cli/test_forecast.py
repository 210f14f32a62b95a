import io

import numpy as np
import pandas as pd
import pytest

import ngsi


@pytest.fixture
def sales(tmp_path):
    """sales.csv: two shops that drift for 30 quarters."""
    values = 100 + np.random.default_rng(0).normal(size=(60, 3)).cumsum(axis=0).round(2)
    frame = pd.DataFrame(values, columns=["tea", "coffee", "cake"])
    frame.insert(0, "quarter", np.tile(pd.period_range("2010Q1", periods=30, freq="Q").astype(str), 2))
    frame.insert(0, "shop", np.repeat(["Leeds", "York"], 30))
    frame.to_csv(tmp_path / "sales.csv", index=False)
    return frame


def test_a_panels_forecast_is_printed_as_python_gives_it(run, sales):
    outcome = run("forecast", "sales.csv", "--steps", "2", "--structure", "CG+G", "--std", "doubt.csv")
    expected = ngsi.fit(sales, "CG+G").forecast(2, return_std=True)
    for source, own in zip((io.StringIO(outcome.stdout), "doubt.csv"), expected, strict=True):
        written = pd.read_csv(source, index_col=["shop", "quarter"])
        assert list(written.loc["York"].index) == ["2017Q3", "2017Q4"] and np.allclose(
            written, own, rtol=1e-4
        )


@pytest.mark.bench_but("ahead.tsv")
@pytest.mark.parametrize("name", ["ahead.tsv", "ahead.xlsx", "ahead.parquet", "ahead.npy"])
def test_every_format_holds_the_forecast(run, sales, name):
    sales[:30].drop(columns="shop").to_csv("one.csv", index=False)
    run("forecast", "one.csv", "--steps", "4", "--time", "quarter", "--structure", "CG+G", "-o", name)
    assert np.allclose(ngsi.read_matrix(name), ngsi.fit(sales[:30], "CG+G").forecast(4), rtol=1e-4)


def test_a_table_with_no_order_says_so(run, shops):
    shops.sample(frac=1, random_state=0).to_csv("shops.csv")
    outcome = run("forecast", "shops.csv", "--steps", "2", "--structure", "GG+G")
    assert "no order" in outcome.stderr and len(outcome.stdout.splitlines()) == 3


@pytest.mark.parametrize(
    "options",
    [[], ["--steps", "0"], ["--steps", "1", "-o", "sales.csv"], ["--steps", "1", "--time", "shop"]],
)
def test_bad_options_leave_the_file_alone(run, sales, options):
    run("forecast", "sales.csv", *options, status=2)
    pd.testing.assert_frame_equal(pd.read_csv("sales.csv"), sales)


def test_bounds_stand_beside_each_column_and_are_printed_with_few_digits(run, sales):
    sales.assign(offer=np.arange(60) % 3).to_csv("sales.csv", index=False)
    pd.DataFrame({"offer": [2, 0]}).to_csv("plan.csv", index=False)
    options = "--steps", "2", "--structure", "CG+G", "--covariates", "offer"
    printed = run("forecast", "sales.csv", *options, "--level", "80", "--future", "plan.csv").stdout
    written = pd.read_csv(io.StringIO(printed), index_col=[0, 1])
    found = ngsi.fit(pd.read_csv("sales.csv"), "CG+G", covariates="offer")
    assert written.columns[:4].tolist() == ["tea", "tea_lower", "tea_upper", "coffee"]
    assert np.allclose(
        written, np.dstack(found.forecast(2, level=80, future=[2, 0])).reshape(4, 9), rtol=1e-4
    )
    assert max(map(len, printed.splitlines()[1].split(",")[2:])) <= 7
    assert "--future" in run("forecast", "sales.csv", *options).stderr


def test_a_backtest_is_printed_and_the_forecast_goes_to_its_file(run, sales, monkeypatch):
    monkeypatch.setattr("ngsi.backtesting.ORIGINS", 1)
    outcome = run(
        "forecast", "sales.csv", "--steps", "2", "--structure", "CG+G", "--backtest", "-o", "ahead.csv"
    )
    scores = pd.read_csv(io.StringIO(outcome.stdout), index_col=0)
    assert np.allclose(scores, ngsi.fit(sales, "CG+G").backtest(2, origins=1), atol=1e-3)
    assert len(pd.read_csv("ahead.csv")) == 4


def test_a_backtest_alone_asks_for_no_plan(run, sales, monkeypatch):
    monkeypatch.setattr("ngsi.backtesting.ORIGINS", 1)
    options = "--steps", "2", "--structure", "CG+G", "--covariates", "cake"
    sales.assign(tea=sales["tea"] + 3 * sales["cake"]).to_csv("sales.csv", index=False)
    assert "--future" in run("forecast", "sales.csv", *options).stderr
    told = run("forecast", "sales.csv", *options, "--backtest").stderr
    assert "Backtested 2 steps from 1 origin" in told and "--future" not in told


@pytest.mark.parametrize("newer", [0, 1, 6])
def test_a_saved_model_or_result_forecasts_as_in_python(run, sales, newer):
    one = sales[:30].drop(columns="shop")
    found = ngsi.fit(one[:24], "CG+G")
    found.save("result.ngsi")
    found.model.save("model.ngsi")
    one[24:][:newer].to_csv("new.csv", index=False)
    expected = found.model.forecast(2, one[24:][:newer] if newer else None)
    for saved in ("model.ngsi", "result.ngsi"):
        outcome = run("forecast", saved, "--steps", "2", *["--history", "new.csv"] * bool(newer))
        written = pd.read_csv(io.StringIO(outcome.stdout), index_col="quarter")
        assert list(written.index) == list(map(str, expected.index))
        assert np.allclose(written, expected, rtol=1e-4)


def test_what_a_saved_model_cannot_do_is_refused(run, sales):
    ngsi.fit(sales, "CG+G").model.save("model.ngsi")
    for arguments, words in {
        "model.ngsi": "--history FILE",
        "model.ngsi --backtest": "takes no model",
        "model.ngsi --history sales.csv --log": "--log does not apply",
        "model.ngsi --history sales.csv -o sales.csv": "sales.csv",
        "sales.csv --history sales.csv": "sales.csv is none",
    }.items():
        outcome = run("forecast", *arguments.split(), "--steps", "2", status=2)
        assert words in outcome.stderr
    assert "York,2017Q4" in run("forecast", "model.ngsi", "--history", "sales.csv", "--steps", "2").stdout
