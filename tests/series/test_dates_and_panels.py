"""Dates order the rows, and the units of a panel each have their own path."""

import numpy as np
import pandas as pd
import pytest

import ngsi


def notes(found):
    return " ".join(found.notes)


@pytest.mark.bench
def test_the_order_of_the_input_changes_nothing_but_that_of_the_outputs(make):
    frame = make.named(make.drifting(80), "D")
    frame.iloc[5, 1] = np.nan
    mixed = frame.sample(frac=1, random_state=0)
    plain, found = ngsi.discover(frame, depth=1), ngsi.discover(mixed, depth=1)
    assert str(found.structure) == "CG+G"
    assert "out of order" in notes(found) and "out of order" not in notes(plain)
    pd.testing.assert_frame_equal(found.reconstruct(), plain.reconstruct().loc[mixed.index], atol=0.02)
    assert found.impute().index.equals(mixed.index)
    assert found.components["trajectories"].index.equals(mixed.index)
    pd.testing.assert_frame_equal(found.forecast(3), plain.forecast(3))


DAYS = pd.date_range("2023-01-01", periods=40)
BERLIN = "Europe/Berlin"


@pytest.mark.parametrize(
    ("dates", "step", "following"),
    [
        (DAYS.strftime("%d/%m/%Y"), "1 day", pd.Timestamp("2023-02-10")),
        (DAYS.strftime("%m/%d/%y"), "1 day", pd.Timestamp("2023-02-10")),
        (DAYS.strftime("%y-%m-%d"), "1 day", pd.Timestamp("2023-02-10")),
        (DAYS.strftime("%d-%b-%y"), "1 day", pd.Timestamp("2023-02-10")),
        (DAYS.date, "1 day", pd.Timestamp("2023-02-10")),
        (DAYS[::-1], "1 day", pd.Timestamp("2023-02-10")),
        (pd.period_range("1959Q1", periods=40, freq="Q").astype(str), "1 quarter", pd.Period("1969Q1")),
        (pd.date_range("2020-01-31", periods=40, freq="ME"), "1 month", pd.Timestamp("2023-05-31")),
        (pd.date_range("1998", periods=40, freq="MS").strftime("%b-%y"), "1 month", pd.Timestamp("2001-05")),
        (pd.bdate_range("2023-01-02", periods=40), "1 working day", pd.Timestamp("2023-02-27")),
        (pd.date_range("2023-03-01", periods=40, tz=BERLIN), "1 day", pd.Timestamp("2023-04-10", tz=BERLIN)),
        (
            pd.date_range("2023-10-28", periods=40, freq="h", tz=BERLIN),
            "1 hour",
            pd.Timestamp("2023-10-29 15:00", tz=BERLIN),
        ),
        (
            pd.date_range("2023-03-25", periods=40, freq="h", tz=BERLIN).astype(str),
            "1 hour",
            pd.Timestamp("2023-03-26 17:00", tz=BERLIN),
        ),
    ],
)
def test_dates_as_people_write_them_have_even_steps_that_go_on(make, dates, step, following):
    found = ngsi.fit(make.named(make.drifting(40)).assign(when=dates), "CG+G")
    assert f"Took the time from 'when', in steps of {step}." in found.notes
    assert "repeat" not in notes(found) and found.forecast(1).index[0] == following


def test_a_long_absence_parts_the_rows_on_its_two_sides(make):
    values = make.drifting(80, noise=0.5) + np.repeat([0, 6], 40)[:, None]
    dates = pd.date_range("2020", periods=1080)[np.r_[:40, 1040:1080]]
    frame = make.named(values).set_index(dates)
    frame.iloc[39, 0] = np.nan
    found = ngsi.fit(frame, "CG+G")
    assert "1,000 steps with no row" in notes(found)
    assert abs(found.impute().iloc[39, 0] - values[36:39, 0].mean()) < 1


def test_doubtful_dates_get_a_note(make):
    frame = make.named(make.drifting(12))
    found = ngsi.fit(frame.assign(date=[f"{day:02}/03/2023" for day in range(1, 13)]), "CG+G")
    assert "Day and month cannot be told apart" in notes(found)
    assert found.forecast(1).index[0] == pd.Timestamp("2023-03-13")
    assert "Dates repeat: 1 row" in notes(ngsi.fit(frame.assign(date=DAYS[[0, *range(11)]]), "CG+G"))
    assert "do not order the rows" in notes(ngsi.fit(frame.assign(date=DAYS[:3].repeat(4)), "CG+G"))
    assert "none orders the rows" in notes(
        ngsi.fit(frame.assign(start=DAYS[:12], end=DAYS[np.arange(12) * 5 % 12]), "CG+G")
    )
    assert "no place in time" in notes(ngsi.fit(frame.assign(date=[pd.NaT, *DAYS[:11]]), "CG+G"))


def test_time_may_name_a_column_of_numbers(make):
    table = np.column_stack([0.5 * np.arange(40), make.drifting(40)])[::-1]
    found = ngsi.fit(table, "CG+G", time=0)
    assert len(found.types) == 4 and found.forecast(2)[:, 0].tolist() == [20, 20.5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "firm"}, "'firm 0' is not a date"),
        ({"time": "yaer"}, "yaer"),
        ({"time": "year", "unit": "year"}, "both the time and the unit"),
        ({"time": ["firm", "year"]}, "one column"),
    ],
)
def test_a_bad_time_or_unit_is_refused(make, options, message):
    with pytest.raises(ngsi.InputError, match=message):
        ngsi.discover(make.panel(), **options)


@pytest.mark.parametrize("layout", ["columns", "index", "by year", "asked"])
def test_each_unit_of_a_panel_goes_on_from_its_own_end(make, layout):
    panel = make.panel().drop(index=[38, 39])
    given = {"index": panel.set_index(["firm", "year"]), "by year": panel.sort_values("year")}.get(
        layout, panel
    )
    found = ngsi.fit(given, "CG+G", **({"time": "year", "unit": "firm"} if layout == "asked" else {}))
    assert "A panel of 5 units" in notes(found) and list(found.types.index) == list("abcd")
    ahead = found.forecast(2).sort_index()
    assert ahead.index.names == ["firm", "year"]
    assert list(ahead.loc["firm 0"].index) == [2020, 2021] and list(ahead.loc["firm 1"].index) == [2018, 2019]
    assert (ahead.groupby("firm").first() - panel.groupby("firm")[list("abcd")].last()).abs().max(
        axis=None
    ) < 2


def test_no_fill_and_no_surprise_comes_from_the_next_unit(make):
    panel = make.panel().drop(columns="year")
    gappy = panel.copy()
    gappy.loc[19, "a"] = gappy.loc[40, list("abcd")] = np.nan
    filled = ngsi.fit(gappy, "CG+G", unit="firm").impute()
    assert (filled[list("abcd")] - panel[list("abcd")]).abs().max(axis=None) < 2
    cells = ngsi.fit(panel, "CG+G", unit="firm").odd_cells(400)
    assert (cells.value - cells.expected).abs().max() < 3


def test_dated_rows_that_only_cluster_are_clusters(make):
    values = 4 * make.rng.normal(size=(3, 6))[make.rng.integers(3, size=150)] + make.rng.normal(size=(150, 6))
    found = ngsi.discover(make.named(values, "D"), depth=1)
    assert found.sizes == {"row_clusters": 3} and not found.periods


def test_a_file_with_shuffled_dates(make, tmp_path):
    frame = make.named(make.drifting(110, 6).round(1), "D").sample(frac=1, random_state=0)
    frame.to_csv(tmp_path / "days.csv")
    found = ngsi.discover(ngsi.read_matrix(tmp_path / "days.csv"))
    filled = found.impute()
    assert str(found.structure) == "CG+G" and "'date' is out of order" in notes(found)
    assert pd.to_datetime(filled.index).equals(frame.index) and np.array_equal(filled, frame)


def test_a_file_with_a_panel(make, tmp_path):
    values = np.outer(make.rng.normal(size=120), make.rng.uniform(1, 2, 6)) + make.rng.normal(size=(120, 6))
    keys = pd.MultiIndex.from_product([list("ABCDEFGHIJKL"), range(2010, 2020)], names=["country", "year"])
    make.named(values).set_index(keys).to_csv(tmp_path / "panel.csv")
    found = ngsi.discover(ngsi.read_table(tmp_path / "panel.csv"))
    assert (str(found.structure), found.sizes) == ("GG+G", {"rank": 1})
    assert len(found.types) == 6 and "Set aside 'year'" in notes(found)


def test_a_file_with_an_outage(make, tmp_path):
    frame, out = make.named(20 + 5 * make.drifting(110, 5, 0.99, 0.05), "h"), [31, 75]
    frame.mask(np.isin(np.arange(110), out)[:, None].repeat(5, axis=1)).to_csv(tmp_path / "sensors.csv")
    found = ngsi.discover(ngsi.read_matrix(tmp_path / "sensors.csv"))
    filled = found.impute()
    assert filled.shape == (110, 5) and filled.notna().all(axis=None) and "neighbours in time" in notes(found)
    assert np.allclose(filled.iloc[out], frame.iloc[out], atol=1.5)


@pytest.mark.parametrize("drifts", [True, False])
def test_a_trait_that_is_fixed_within_units_adds_neither_signals_nor_drift(make, drifts):
    rng, units, years = make.rng, 40, 15
    values = rng.normal(size=(units, years, 2)) @ rng.normal(size=(2, 8))
    values += 0.4 * rng.normal(size=values.shape)
    if drifts:
        values = values.cumsum(axis=1) + 3 * rng.normal(size=(units, 1, 8))
    frame = make.named(values.reshape(-1, 8)).assign(
        firm=np.repeat([f"firm {unit}" for unit in range(units)], years),
        year=np.tile(2000 + np.arange(years), units),
        trait=np.repeat(rng.normal(size=units), years),
    )
    found = ngsi.discover(frame, n_jobs=1)
    assert (str(found.structure), found.sizes) == ("C(GG+G)+G" if drifts else "GG+G", {"rank": 2})


def test_a_trait_that_never_changed_has_no_interval_to_speak_of(make):
    regions = np.arange(24) % 7 + 1
    frame = make.panel(units=24, years=12).assign(region=np.repeat(regions, 12))
    _, lower, upper = ngsi.fit(frame, "CG+G").forecast(1, level=90)
    np.testing.assert_allclose(lower["region"], upper["region"])
