"""A program written against the first release: it uses every public name, argument and flag."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ngsi
from ngsi.cli import main
from ngsi.programs import ParseError, Parser
from ngsi.search import Domain, Guider, Option, Step, Trace, search
from tests.released.make_fixtures import SUMS

DATA = {"missing": -999.0, "log": False, "scale": "auto"}
SEARCH = {"depth": 2, "guider": "default", "beam": 2, "order": "none", "time_limit": 600, "n_jobs": 1}


@pytest.fixture
def table():
    values, planted = ngsi.simulate("MG+G", shape=(60, 12), size=3, noise=0.1, seed=1, return_components=True)
    assert {"signal", "row_clusters", "row_factors", "column_factors"} <= set(planted)
    values[0, 0] = -999
    return pd.DataFrame(values, columns=list("abcdefghijkl"))


@pytest.mark.usefixtures("shortcuts")
def test_results(table, tmp_path):
    found = ngsi.discover(table, seed=1, drop="l", repeats=2, **DATA, **SEARCH)
    assert isinstance(found, ngsi.Result) and isinstance(ngsi.__version__, str)
    assert (str(found.structure), found.name, found.sizes) == ("MG+G", "clustering", {"row_clusters": 3})
    assert found.complete and found.seconds > 0 and found.notes and found.stability.share[0] == 1
    columns = "structure name picked parent level probability score gain stderr seconds status"
    assert set(columns.split()) <= set(found.candidates)
    assert {"row_clusters", "row_memberships", "cluster_centres", "column_noise"} <= set(found.components)
    assert found.column_clusters is None and (found.row_clusters == found.clusters("rows", k=3)).all()
    assert found.memberships(axis="rows", k=None).shape == (60, 3)
    filled, spread = found.impute(return_std=True)
    assert filled.shape == spread.shape == found.reconstruct().shape == (60, 12) and filled.a[0] > -9
    assert "MG+G" in str(found) and "MG+G" in repr(found) and "MG+G" in found._repr_html_()
    found.export(folder=tmp_path / "parts")
    found.report(path=tmp_path / "report.html")
    found.save(path=tmp_path / "model.ngsi")
    assert ngsi.load(path=tmp_path / "model.ngsi").to_dict() == found.to_dict()
    fitted = ngsi.fit(
        data=table, structure=found.structure, sizes={"row_clusters": 2}, seed=0, drop=["l"], **DATA
    )
    assert fitted.sizes == {"row_clusters": 2}
    with pytest.raises(ngsi.InputError):
        ngsi.fit(table, "nonsense")


def test_the_estimator(table):
    model = ngsi.StructureModel(structure="GG+G", sizes=2, random_state=0, **DATA, **SEARCH).fit(table)
    assert (model.structure_, model.sizes_, model.result_.name) == ("GG+G", {"rank": 2}, "low rank")
    assert model.inverse_transform(model.transform(table)).shape == table.shape
    assert model.score(table) == pytest.approx(model.score_samples(table).mean())
    assert list(model.get_feature_names_out()) == ["factor_0", "factor_1"]


def test_the_reader(tmp_path):
    (tmp_path / "t.dat").write_text("title\nid;a;b;c\nx;1,5;?;7\ny;2,5;3;8\n", encoding="cp1252")
    layout = {"format": "text", "delimiter": ";", "decimal": ",", "encoding": "cp1252", "skip_rows": 1}
    roles = {"header": True, "row_labels": "id", "keep": "a", "drop": "c", "missing": "?"}
    found = ngsi.read_matrix(tmp_path / "t.dat", select=None, pad_rows=True, **layout, **roles)
    np.testing.assert_array_equal(found.loc[["x", "y"], ["a", "b"]], [[1.5, np.nan], [2.5, 3]])


@pytest.mark.usefixtures("shortcuts")
def test_the_commands(tmp_path, monkeypatch):
    def run(line):
        done = CliRunner().invoke(main, shlex.split(line))
        assert done.exit_code == 0, done.output
        return done.stdout

    monkeypatch.chdir(tmp_path)
    run("simulate MG+G -o t.csv --shape 60 12 --size 3 --noise 0.1 --seed 1")
    reader = "--format text --delimiter , --decimal . --encoding utf-8 --skip-rows 0 --no-header --pad-rows"
    steering = (
        "--seed 1 --depth 2 --guider default --beam 2 --repeats 2 --time-limit 600 --order none --jobs 1"
    )
    outputs = "--json --report r.html --save m.ngsi --export parts -q"
    found = json.loads(run(f"discover t.csv --missing -999 --scale auto {reader} {steering} {outputs}"))
    assert found["structure"] == "MG+G" and (tmp_path / "parts" / "candidates.csv").exists()
    run("impute t.csv -o filled.csv --transpose --structure GG+G --size rank=2")
    assert np.loadtxt("filled.csv", delimiter=",").shape == (60, 12)
    (tmp_path / "program.txt").write_text("x = 1")
    assert "assign" in run("parse program.txt")
    assert all(flag in run("discover --help") for flag in FLAGS.split())


FLAGS = "--drop --log --select --header --row-labels --keep --scheduler --quiet"


def test_parsers(tmp_path):
    parser = Parser.builtin(language="while")
    parser.save(path=tmp_path / "while.parser")
    assert Parser.load(path=tmp_path / "while.parser").parse(text="x = 1", search=False).data == "assign"
    with pytest.raises(ParseError) as error:
        parser.parse("x = = 1")
    assert (error.value.line, error.value.column) == (1, 5)
    pytest.importorskip("torch")
    trained = Parser.train(grammar=SUMS, start="start", examples=None, seed=0, steps=2)
    assert len(trained.parse("1 + 2").children) == 2


@pytest.mark.usefixtures("shortcuts")
def test_layers(tmp_path):
    torch = pytest.importorskip("torch")
    model, inputs = torch.nn.Sequential(torch.nn.Linear(2, 12)), torch.randn(40, 2)
    limits = {"max_rows": 30, "max_units": 10, "seed": 0, "depth": 1, "guider": "default", "n_jobs": 1}
    layers = ngsi.inspect_layers(model=model, inputs=inputs, layers="0", **limits)
    layers.report(tmp_path / "layers.html")
    assert len(layers) == 1 and "structure" in layers


def test_the_search_core():
    class Countdown(Domain):
        def moves(self, state):
            return [1, 2]

        def apply(self, pairs):
            return [state - move if state >= move else None for state, move in pairs]

        def select(self, beam, steps):
            return sorted(step.state for step in steps if step.state is not None)

        def rounds(self, state, options):
            assert all(isinstance(option, Option) and option.probability for option in options)
            return super().rounds(state, options)

    def guider(states, moves):
        return [[0.2, 0.8] for _ in states]

    guide: Guider = guider
    trace = search(
        domain=Countdown(), starts=[6], guider=guide, width=1, max_levels=2, should_stop=lambda: False
    )
    assert isinstance(trace, Trace) and trace.complete and trace.beam == [2]
    assert trace.steps[0] == Step(parent=6, move=2, probability=0.8, level=1, state=4)
