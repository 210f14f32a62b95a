"""What a release saved opens, whole, in this one. Never rewrite the fixtures."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ngsi
from ngsi.programs import Parser
from tests.released.make_fixtures import TEXT, answers, numbers, with_secrets

FOLDERS = sorted(Path(__file__).parent.glob("version*"))
EXPECTED = {folder: json.loads((folder / "expected.json").read_text()) for folder in FOLDERS}
RESULTS = [folder / f"{name}.ngsi" for folder in FOLDERS for name in EXPECTED[folder]["results"]]
MODELS = [folder / f"{name}.model" for folder in FOLDERS for name in EXPECTED[folder].get("models", ())]


def named(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("path", RESULTS, ids=named)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_result_says_what_it_said(path, saved_again, tmp_path):
    found, expected = ngsi.load(path), EXPECTED[path.parent]["results"][path.stem]
    if saved_again:
        found.save(tmp_path / "again.ngsi")
        found = ngsi.load(tmp_path / "again.ngsi")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        now = numbers(found)
    assert {key: now["findings"][key] for key in expected["findings"]} == expected["findings"]
    assert now["clusters"] == expected["clusters"]
    for role, cells in expected["tables"].items():
        np.testing.assert_allclose(*(np.array(x, float) for x in (now["tables"][role], cells)), atol=1e-6)


@pytest.mark.bench_but("brief-version1/sparse_input", "brief-version1/co_clusters")
@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize("path", RESULTS, ids=named)
def test_a_result_can_still_be_reported_and_clustered_anew(path, tmp_path):
    found = ngsi.load(path)
    found.report(tmp_path / "report.html")
    assert found.name.lower() in (tmp_path / "report.html").read_text(encoding="utf-8").lower()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # The series has an outage, and an empty row is in no cluster.
        assert set(found.clusters(k=3)) == {0, 1, 2} | ({-1} if path.stem == "regimes" else set())


@pytest.mark.parametrize("path", MODELS, ids=named)
def test_a_model_says_what_it_said(path):
    """It works its answers out anew, and a better approximation may move them a little."""
    model, rows = ngsi.load(path), ngsi.load(path.with_suffix(".ngsi")).impute()
    for name, now in answers(model, rows).items():
        np.testing.assert_allclose(now, EXPECTED[path.parent]["models"][path.stem][name], 0.01, 0.02)
    if path.stem in ("regimes", "single_series"):
        assert model.forecast(2).notna().all(axis=None)


@pytest.mark.parametrize("folder", FOLDERS, ids=named)
def test_a_parser_gives_its_tree(folder):
    assert Parser.load(folder / "sums.parser").parse(TEXT).pretty() == EXPECTED[folder]["tree"]


@pytest.mark.parametrize("kind", ["matrix", "cnn"])
def test_weights_still_guide_a_search(kind):
    if kind == "cnn":
        pytest.importorskip("torch")
    values = ngsi.simulate("GG+G", shape=(60, 30), size=2)
    found = ngsi.discover(values, guider=FOLDERS[0] / f"{kind}.safetensors", depth=1)
    assert str(found.structure) == "GG+G"
    assert 0 < found.candidates.set_index("structure").probability["GG+G"] < 1


@pytest.mark.bench_but("version1/co_clusters", "version2/types", "version2-final/long_groups")
@pytest.mark.parametrize("path", RESULTS, ids=named)
def test_a_result_fits_its_model_on_request_and_keeps_its_own_answers(path):
    found, expected = ngsi.load(path), EXPECTED[path.parent]["results"][path.stem]
    rows = found.impute()
    assert np.isfinite(np.asarray(found.model.score_samples(rows))).all()
    assert found.to_dict()["row_clusters"] == expected["findings"]["row_clusters"]
    if found.row_clusters is not None:
        assert np.mean(found.model.clusters(rows) == found.row_clusters) > 0.9


def test_a_file_that_holds_dropped_values_gives_them_to_impute_alone(tmp_path):
    path, given = Path(__file__).parent / "version2-final" / "dropped.ngsi", with_secrets()
    assert b"secret" in path.read_bytes()
    found = ngsi.load(path)
    pd.testing.assert_frame_equal(found.impute()[given.columns].mask(given.isna()), given)
    found.save(tmp_path / "new.ngsi")
    assert b"secret" not in (tmp_path / "new.ngsi").read_bytes()
    assert "secret" not in str(found) + found.profile().to_csv() + found.odd_rows().to_csv()
