"""The benchmark of real tables keeps its seal, and scores findings as it says."""

import zlib

import numpy as np
import pandas as pd
import pytest

import ngsi
from benchmarks import labelled, real
from benchmarks.labelled import Expected


@pytest.fixture(scope="module")
def two_groups():
    classes = np.arange(60) % 3 // 2
    values = np.random.default_rng(0).normal(size=(60, 4)) + 8 * classes[:, None]
    expected = Expected("cross-section", frozenset({"groups"}), range(2, 4), classes)
    return pd.DataFrame(values, columns=[*"abcd"]), expected


def test_the_catalogue_is_well_formed_and_seals_by_the_hash():
    catalogue = labelled.catalogue()
    sealed = catalogue.index[catalogue["half"] == "sealed"]
    assert catalogue.index.is_unique and set(catalogue["half"]) == {"development", "sealed"}
    assert all(zlib.crc32(name.partition("/")[2].lower().encode()) % 2 for name in sealed)
    assert not {*labelled.DEVELOPMENT} & {*sealed}
    families = catalogue["families"].str.get_dummies(" ").astype(bool)
    assert set(families) == {"noise", "factors", "profiles", "groups", "dynamics"}
    assert families["groups"].equals(catalogue["groups"] != "")
    assert families["dynamics"].equals(catalogue["order"].isin(["undated", "dated"]))


def test_a_sealed_table_is_not_run_by_its_name_alone(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["real", "--only", "quakes"])
    with pytest.raises(SystemExit):
        real.main()
    assert "not in development: quakes" in capsys.readouterr().err


def test_groups_need_an_acceptable_count(two_groups):
    _, expected = two_groups
    findings = [("groups", 2), ("groups", 3), ("groups", 4), ("factors", 2), ("features", 2)]
    assert [expected.accepts(*finding) for finding in findings] == [True, True, False, False, False]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("structure", "sizes", "finding"),
    [
        ("G", None, ("noise", None)),
        ("s(G)", None, ("noise", None)),
        ("GG+G", 1, ("factors", 1)),
        ("MG+G", 2, ("groups", 2)),
        ("CG+G", None, ("dynamics", None)),
        ("GC'+G", None, ("profiles", None)),
    ],
)
def test_each_structure_has_its_family(two_groups, structure, sizes, finding):
    frame = two_groups[0].sample(frac=1, random_state=0, ignore_index=True)
    assert real.finding(ngsi.fit(frame, structure, sizes=sizes)) == finding


def test_a_run_goes_on_from_its_checkpoint(two_groups, tmp_path, monkeypatch):
    searched = []

    def search(name, run, frame, seed, classes):
        searched.append((run, len(frame)))
        size = 3 if run == "units" else 2
        return {"table": name, "run": run, "seed": seed, "family": "groups", "size": size, "level": "Strong"}

    monkeypatch.setattr(real, "search", search)
    tables, path = [("planted", *two_groups)], tmp_path / "lines.jsonl"
    list(real.measure(tables, 0, path=path))
    [(_, expected, lines)] = real.measure(tables, 0, stability=True, path=path)
    assert searched == [("as given", 60), ("largest class", 40), ("seed", 60), ("order", 60), ("units", 60)]
    outcomes = dict(real.outcomes(expected, lines))
    assert outcomes["Acceptable answers"] and not outcomes['Wrong among those called "Strong"']
    assert not outcomes["Their largest class alone gets none"]
    assert (
        outcomes["The same finding in a rerun: seed"] and not outcomes["The same finding in a rerun: units"]
    )
