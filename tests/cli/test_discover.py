import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ngsi

pytestmark = pytest.mark.usefixtures("shops")

QUICK = ("--depth", "1", "--order", "none")


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_the_result_goes_to_stdout_and_progress_and_notes_to_stderr(run):
    outcome = run("discover", "shops.csv", *QUICK)
    (pick,) = [line for line in outcome.stdout.splitlines() if re.match(r"\*\s+\d", line)]
    assert "MG+G" in pick and "clustering" in pick
    assert "The rows fall into 3 clusters" in outcome.stdout
    assert "Note" not in outcome.stdout and outcome.stdout.isascii()
    assert all(words in outcome.stderr for words in ("Fitting MG+G", "45 rows x 12 columns", "town"))


def test_json_from_standard_input_is_strict_and_agrees_with_python(run, shops):
    outcome = run(
        "discover", "-", "--json", "-q", "--seed", "3", *QUICK, stdin=Path("shops.csv").read_bytes()
    )
    found = strict(outcome.stdout)
    expected = ngsi.discover(shops, seed=3, depth=1, order="none").to_dict()
    for key in ("structure", "name", "shape", "missing", "row_clusters", "column_clusters", "complete"):
        assert found[key] == expected[key]
    assert [c["score"] for c in found["candidates"]] == pytest.approx(
        [c["score"] for c in expected["candidates"]]
    )
    assert {line.split()[0] for line in outcome.stderr.splitlines()} == {"Note:"}


@pytest.mark.usefixtures("shortcuts")
def test_one_run_writes_the_report_the_model_and_the_components(run, shops):
    args = ["discover", "shops.csv", "--structure", "mg + g", "--size", "3", "--drop", "item_a"]
    args += ["--report", "my report.html", "--save", "model.ngsi", "--export", "parts"]
    run(*args)
    quoted = re.search("<pre>(.*)</pre>", Path("my report.html").read_text(encoding="utf-8"))[1]
    assert shlex.split(html.unescape(quoted)) == ["ngsi", *args]
    labels = pd.read_csv("parts/row_clusters.csv", index_col=0)["cluster"]
    assert labels.index.equals(shops.index)
    assert labels.tolist() == labels.tolist()[:3] * 15 and labels.nunique() == 3
    np.testing.assert_allclose(pd.read_csv("parts/row_memberships.csv", index_col=0).sum(axis=1), 1)
    assert "item_a" not in pd.read_csv("parts/cluster_centres.csv")
    assert ngsi.load("model.ngsi").row_clusters.tolist() == labels.tolist()


def test_transposing_comes_after_dropping_and_sizes_can_be_named(run):
    options = ("--transpose", "--drop", "item_a", "--structure", "GM'+G", "--size", "column_clusters=2")
    found = strict(run("discover", "shops.csv", "--json", *options).stdout)
    assert found["shape"] == [11, 45] and len(set(found["column_clusters"])) == 2


def test_types_name_the_columns_of_the_transposed_table(run, shops):
    options = ("--transpose", "--structure", "G", "--types", "continuous", "--types", "shop 3=positive")
    types = strict(run("discover", "shops.csv", "--json", *options).stdout)["types"]
    assert types.pop("shop 3") == "positive" and set(types.values()) == {"continuous"}


def test_a_first_column_of_words_can_be_modelled_or_be_a_covariate(run, shops):
    shops.set_index("town").to_csv("towns.csv")

    def found(*options):
        return strict(run("discover", "towns.csv", "--json", "--structure", "G", *options).stdout)

    assert "town" not in found()["types"]
    assert found("--categories", "town")["types"]["town"] == "category"
    assert found("--categories", "all")["types"]["town"] == "category"
    assert "Fitted the effects of 'town'" in " ".join(found("--covariates", "town")["notes"])


def test_repeats_say_how_stable_the_pick_is(run):
    summary = " ".join(run("discover", "shops.csv", "--repeats", "2", *QUICK).stdout.split())
    assert "picked with 2 of 2 seeds" in summary


def test_a_time_limit_gives_an_incomplete_result(run):
    assert "Incomplete" in run("discover", "shops.csv", "--time-limit", "0").stdout


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("absent.csv", "absent.csv"),
        ("empty.csv", "empty.csv"),
        ("shops.csv --drop nothing", "no column 'nothing'"),
        ("shops.csv --depth 0", "--depth"),
        ("shops.csv --guider absent.safetensors", "absent.safetensors"),
        ("shops.csv --structure MG+", "Cannot read the structure"),
        ("shops.csv --size 3", "--size needs --structure"),
        ("shops.csv --structure MG+G --size three", "cannot read --size three"),
        ("shops.csv --structure MG+G --size rank=3", "row_clusters"),
        ("shops.csv --structure MG+G --repeats 3", "--repeats steers the search"),
        ("shops.csv --report shops.csv", "it is the input"),
        ("shops.csv --report nowhere/report.html", "does not exist"),
        ("shops.csv --report out --save ./out", "two outputs"),
        ("shops.csv --save -", "need a file name"),
        ("shops.csv --export shops.csv", "not a folder"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(run, args, cause):
    Path("empty.csv").touch()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = run("discover", *args.split(), status=2)
    assert cause in outcome.stderr and not outcome.stdout
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
