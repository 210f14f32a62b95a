"""`ngsi apply` and `ngsi sample` give a saved model's answers for the cells of a file."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import ngsi
from ngsi.io import pieces

ADDED = ["cluster", "cluster_probability", "surprise"]


def customers(count, seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=count)
    centres = np.array([[30, 5, 20, 1], [50, 9, 10, 2], [70, 2, 15, 4]])
    frame = pd.DataFrame(centres[group] + rng.normal(size=(count, 4)) * [3, 0.5, 1, 0.2]).round(2)
    frame = frame.set_axis(["age", "spend", "a=b", "lead"], axis=1)
    frame["region"] = np.array(["NA", "EU", "APAC"])[(group + (rng.random(count) < 0.1)) % 3]
    frame["plan"] = rng.choice(["007", "1.10", "1.1"], count)
    frame["member"] = rng.random(count) < 0.2 + 0.3 * group
    frame.insert(0, "id", [f"{at:05}" for at in range(count)])
    return frame


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, old = tmp_path_factory.mktemp("saved"), customers(150, 0).astype({"lead": object})
    old.loc[old.lead < 0.8, "lead"] = "<0.8"
    old.loc[3, "spend"] = -99
    found = ngsi.fit(old, "MG+G", sizes=3, categories=["region", "plan"], missing=[-99, "unknown"])
    found.save(folder / "result.ngsi")
    found.model.save(folder / "model.ngsi")
    return str(folder / "model.ngsi")


@pytest.fixture
def new(run):
    frame = customers(40, 1)
    frame.to_csv("new.csv", index=False)
    return frame


def read(text, **options):
    return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""], **options)


def read_sheet(path, **options):
    return pd.read_excel(path, engine="openpyxl", **options)


def assert_scores(scored, saved, rows):
    model = ngsi.load(saved)
    assert scored["cluster"].tolist() == model.clusters(rows).tolist()
    np.testing.assert_allclose(scored["cluster_probability"], model.memberships(rows).max(axis=1))
    np.testing.assert_allclose(scored["surprise"], model.odd_rows(rows).sort_index(), rtol=1e-6)


def test_the_cells_stay_as_written_and_the_answers_are_the_models(run, saved, new):
    outcome = run("apply", saved, "new.csv", "--predict", "spend", "--predict", "region")
    assert "Warning" not in outcome.stderr
    lines = zip(Path("new.csv").read_text().splitlines(), outcome.stdout.splitlines(), strict=True)
    assert all(scored.startswith(own + ",") for own, scored in lines)
    scored = read(outcome.stdout)
    assert list(scored) == [*new, *ADDED, "predicted_spend", "predicted_region"]
    assert_scores(scored, saved, new)
    np.testing.assert_allclose(
        scored.predicted_spend, ngsi.load(saved).predict(new, ["spend", "region"]).spend
    )
    assert (scored.predicted_region == new.region).mean() > 0.7
    of_result = run("apply", saved.replace("model.ngsi", "result.ngsi"), "new.csv").stdout
    pd.testing.assert_frame_equal(read(of_result), scored.iloc[:, :-2])


def test_a_row_alone_gets_what_it_gets_among_others(run, saved, new):
    header, *lines = Path("new.csv").read_text().splitlines()
    whole = read(run("apply", saved, "new.csv").stdout)
    for row in [new.region.eq("NA").idxmax(), new.plan.eq("1.10").idxmax(), new.plan.eq("007").idxmax()]:
        alone = run("apply", saved, "-", stdin=f"{header}\n{lines[row]}\n")
        assert "Warning" not in alone.stderr
        np.testing.assert_allclose(read(alone.stdout)[ADDED], whole[ADDED].iloc[[row]])
        assert_scores(read(alone.stdout), saved, new.iloc[[row]])


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_pieces_make_no_difference_and_each_doubt_is_told_once(run, saved, new, monkeypatch, name):
    rows = new.drop(columns="age").assign(note=[*"1" * 30, *"x" * 10])
    rows.loc[[2, 35], "region"] = "Mars"
    rows.to_csv("new.csv", index=False)
    run("apply", saved, "new.csv", "-o", "whole" + name)
    monkeypatch.setattr(pieces, "PIECE_CELLS", 1)
    monkeypatch.setattr(pieces, "FEWEST_ROWS", 13)
    told = run("apply", saved, "new.csv", "-o", name).stderr
    assert told.count("Warning") == 2 and told.count("'Mars'") == told.count("'age'") == 1
    load = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": read_sheet}[name[4:]]
    pd.testing.assert_frame_equal(load(name), load("whole" + name))


def test_rows_are_written_before_the_file_is_read_to_its_end(run, saved, new, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_CELLS", 1)
    monkeypatch.setattr(pieces, "FEWEST_ROWS", 30)
    new.astype({"age": object}).replace({"age": {new.age[39]: "old"}}).to_csv("new.csv", index=False)
    outcome = run("apply", saved, "new.csv", status=2)
    assert len(read(outcome.stdout)) == 30
    assert "line 41 (data row 40), column 'age' holds 'old'" in outcome.stderr
    run("apply", saved, "new.csv", "-o", "out.csv", status=2)
    assert not Path("out.csv").exists()


def test_codes_for_gaps_and_non_detects_are_read_as_in_the_fit(run, saved):
    lines = ["30,-99,1", "30,unknown,1", "30,77,1", "30,,1", "30,5,<0.8", "30,5,ND", "30,5,"]
    text = "\n".join(["age,spend,lead", *lines])
    surprise = read(run("apply", saved, "-", "--missing", "77", stdin=text).stdout).surprise
    assert surprise[:4].tolist() == pytest.approx([surprise[3]] * 4)
    assert surprise[4] == pytest.approx(surprise[5]) and surprise[4] != pytest.approx(surprise[6])


def test_the_dialect_stays_and_a_clash_loses_nothing(run, saved, new):
    rows = new.assign(cluster="=1+1").rename(columns={"age": "AGE"})
    text = rows.to_csv(sep=";", decimal=",", index=False)
    outcome = run("apply", saved, "-", stdin=f"Our customers\n\n{text}")
    scored = read(outcome.stdout, sep=";", decimal=",")
    assert set(scored.pop("cluster")) == {"'=1+1"} and "'cluster_new'" in outcome.stderr
    assert_scores(scored.rename(columns={"cluster_new": "cluster"}), saved, new)


def test_parquet_keeps_its_types_and_labels(run, saved, new, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_CELLS", 1)
    monkeypatch.setattr(pieces, "FEWEST_ROWS", 25)
    rows = new.astype({"region": "category"}).assign(visits=pd.array([None, *range(39)], "Int16"))
    rows.set_index("id").to_parquet("new.parquet")
    run("apply", saved, "new.parquet", "-o", "out.parquet")
    scored = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(scored.drop(columns=ADDED), rows.set_index("id"))
    assert_scores(scored, saved, new)


def test_a_workbook_keeps_its_other_sheets_and_its_looks(run, saved, new):
    with pd.ExcelWriter("new.xlsx") as writer:
        new.to_excel(writer, sheet_name="rows", index=False, startrow=2, startcol=1)
        writer.book.create_sheet("notes")["A1"] = "kept"
        writer.book["rows"]["C4"].number_format = "0.0"
    run("apply", saved, "new.xlsx", "-o", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    assert book["notes"]["A1"].value == "kept" and book["rows"]["C4"].number_format == "0.0"
    assert_scores(read_sheet("out.xlsx", header=2), saved, new)


def test_columns_without_names_are_matched_by_position(run):
    values = ngsi.simulate("GG+G", shape=(60, 6), size=2, noise=0.1)
    np.save("old.npy", values)
    run("discover", "old.npy", "--structure", "GG+G", "--size", "2", "--save-model", "m.ngsi")
    sparse.save_npz("new.npz", sparse.csr_array(values[:3]))
    np.savetxt("one.txt", values[:1])
    for name, count in [("old.npy", 60), ("new.npz", 3), ("one.txt", 1)]:
        run("apply", "m.ngsi", name, "-o", "out.csv")
        scored = pd.read_csv("out.csv")
        assert list(scored) == [*"012345", "factor_0", "factor_1", "surprise"]
        np.testing.assert_allclose(scored.iloc[:, 6:8], ngsi.load("m.ngsi").transform(values[:count]))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["apply", "MODEL", "new.csv", "-o", "new.csv"], "it is the input"),
        (["apply", "MODEL", "new.csv", "-o", "MODEL"], "it is the input"),
        (["apply", "MODEL", "new.csv", "--predict", "id"], "no column 'id' to predict"),
        (["apply", "new.csv", "MODEL"], "not a saved ngsi result or model"),
        (["discover", "MODEL"], "not a table"),
        (["discover", "new.csv", "--save", "a.ngsi", "--save-model", "a.ngsi"], "two outputs"),
        (["sample", "MODEL", "--rows", "2", "-o", "MODEL"], "it is the input"),
        (["sample", "MODEL", "--rows", "2", "--given", "age"], "COLUMN=VALUE"),
        (["sample", "MODEL", "--rows", "2", "--given", "age=old"], "needs a number"),
        (["sample", "MODEL", "--rows", "2", "--given", "age=1,234"], "1234 or 1.234"),
        (["sample", "MODEL", "--rows", "2", "--given", "region=Mars"], "has not seen 'Mars'"),
        (["sample", "MODEL", "--rows", "2", "--given", "height=2"], "no column 'height'"),
    ],
)
def test_refusals_name_their_cause(run, saved, new, args, message):
    assert message in run(*(saved if arg == "MODEL" else arg for arg in args), status=2).stderr


def test_sample_takes_words_numbers_and_truths(run, saved):
    given = {"age": 70.5, "a=b": 15, "region": "NA", "plan": "1.10", "member": True}
    texts = ["age=70,5", "a=b=15", "region=NA", "plan=1.10", "member=true"]
    outcome = run("sample", saved, "--rows", "20", "--seed", "3", *(f"--given={text}" for text in texts))
    drawn = read(outcome.stdout, dtype={"plan": str})
    assert drawn[list(given)].drop_duplicates().to_dict("records") == [given]
    np.testing.assert_allclose(drawn.spend, ngsi.load(saved).sample(20, 3, given=given).spend)
