import io

import numpy as np
import pandas as pd
import pytest

import ngsi


@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize(
    "options",
    [
        ("--missing", "-999", "--depth", "1", "--order", "none"),
        ("--missing", "lost", "--structure", "GM'+G", "--transpose"),
    ],
)
def test_impute_fills_the_gaps_and_keeps_everything_else(run, shops, options):
    gaps = np.zeros(shops.shape, bool)
    gaps[[0, 7, 20, 44], [1, 5, 5, 12]] = True
    shops.astype(object).mask(gaps, options[1]).to_csv("gaps.csv")
    outcome = run("impute", "gaps.csv", "-o", "filled.csv", "--std", "std.csv", "--drop", "item_a", *options)
    assert "Filled 4 of 4 gaps" in outcome.stderr
    filled, std = (pd.read_csv(name, index_col=0) for name in ("filled.csv", "std.csv"))
    pd.testing.assert_frame_equal(filled.mask(gaps), shops.mask(gaps))
    # The planted noise has a standard deviation of 2, against 10 between the kinds of shop.
    assert np.abs(filled.to_numpy()[gaps] - shops.to_numpy()[gaps]).max() < 7
    assert all(1 < value < 5 for value in std.to_numpy()[gaps])
    assert (std.mask(gaps, 0).iloc[:, 3:] == 0).all(axis=None)


def test_impute_says_what_it_could_not_fill(run, shops):
    shops.assign(item_e=np.nan).to_csv("gaps.csv")
    outcome = run("impute", "gaps.csv", "-o", "-", "--structure", "MG+G")
    assert pd.read_csv(io.StringIO(outcome.stdout))["item_e"].isna().all()
    assert "Filled 0 of 45 gaps" in outcome.stderr and "stay empty" in outcome.stderr


def test_impute_never_overwrites_its_input(run, shops):
    assert "it is the input" in run("impute", "shops.csv", "-o", "./shops.csv", status=2).stderr


@pytest.mark.parametrize("name", ["out.csv", "out.npy", "out.tsv.gz"])
def test_simulate_writes_what_python_draws(run, name):
    run(
        "simulate",
        "(CG+G)G+G",
        "-o",
        name,
        "--shape",
        "9",
        "5",
        "--size",
        "2",
        "--noise",
        "0.5",
        "--seed",
        "4",
    )
    expected = ngsi.simulate("(CG+G)G+G", shape=(9, 5), size=2, noise=0.5, seed=4)
    np.testing.assert_allclose(ngsi.read_matrix(name), expected)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("MM+G -o a.csv", "Cannot read the structure"),
        ("G -o a.doc", "a.doc"),
        ("G -o a.csv --noise -1", "noise"),
    ],
)
def test_simulate_refuses_bad_input(run, tmp_path, args, cause):
    assert cause in run("simulate", *args.split(), status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("shortcuts")
def test_impute_takes_several_codes_and_changes_nothing_else(run, shops, tmp_path):
    table = shops.assign(year_built=np.arange(45) % 7 + 2001, ticked=["1,3", "2", "1,2"] * 15).astype(str)
    table.iloc[[2, 9, 30], 0] = ["998", "999", "<85"]
    table.to_csv("gaps.csv")
    outcome = run(
        "impute", "gaps.csv", "-o", "out.csv", "--structure", "MG+G", "--missing", "998", "--missing", "999"
    )
    assert "Filled 3 of 3 gaps" in outcome.stderr
    filled = pd.read_csv("out.csv", index_col=0, dtype=str)
    assert np.argwhere((filled != table).to_numpy()).tolist() == [[2, 0], [9, 0], [30, 0]]
    assert np.abs(filled.iloc[[2, 9], 0].astype(float) - shops.iloc[[2, 9], 0]).max() < 7
    assert float(filled.iloc[30, 0]) <= 85


def test_impute_says_before_the_search_what_the_output_cannot_hold(run, shops):
    assert (
        "numbers alone"
        in run("impute", "shops.csv", "-o", "out.npy", "--structure", "G").stderr.split("\n")[0]
    )


def test_a_table_of_words_has_its_first_column_filled_however_a_word_is_stored(run):
    towns = ["São Paulo", "Sa\u0303o\u00a0Paulo", "são paulo", "Leeds", "Leeds"] * 6
    lines = [f"{town},{'ab'[row % 2]},{'cd'[row // 15]}" for row, town in enumerate(["", *towns[1:]])]
    text = "\n".join(["town,first,second", *lines, ""])
    filled = run("impute", "-", "-o", "-", "--structure", "G", stdin=text).stdout.split("\n")
    # Only together do its three spellings outnumber Leeds.
    assert filled[1].endswith("Paulo,a,c") and filled[2:-1] == lines[1:]
