"""Habits of real tables: stray lines, numbered categories, IDs, fill values and limits."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ngsi
from ngsi.cli import main
from ngsi.io.frames.convert import as_table
from ngsi.io.read import load_table
from ngsi.matrix.prepare.sentinels import find_sentinels

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(20, 5, (60, 3)).round(2), columns=list("abc"))
CYLINDERS = ["4", "6", "8"] * 19 + ["4", "6", "rotary"]


def imputed(path, *options):
    done = CliRunner().invoke(main, ["impute", str(path), "-o", "-", "-q", "--structure", "G", *options])
    assert done.exit_code == 0, done.output
    return done


@pytest.mark.parametrize("name", ["people.csv", "people.xlsx"])
def test_a_skipped_line_does_not_give_away_a_dropped_value(name, tmp_path):
    rows = [[f"p{at}@x.org", *row] for at, row in enumerate(FRAME.to_numpy())]
    rows = [
        ["secret@x.org", "late", "late", "late"],
        *rows[:9],
        ["# secret@y.org left", "", "", ""],
        *rows[9:],
    ]
    frame, path = pd.DataFrame(rows, columns=["email", *"abc"]), tmp_path / name
    (frame.to_csv if name.endswith("csv") else frame.to_excel)(path, index=False)
    assert " ".join(load_table(path).notes).count("secret") == 2
    notes = " ".join(load_table(path, drop="email").notes)
    assert notes.count("Skipped") == 2
    assert "secret" not in notes


def test_a_copy_keeps_the_mark_before_the_first_name(tmp_path):
    FRAME.rename(columns={"a": "# cases"}).to_csv(tmp_path / "cases.csv", index=False)
    assert imputed(tmp_path / "cases.csv").stdout.startswith("# cases,b,c\n")


@pytest.mark.parametrize("asked", [True, "cylinders"])
def test_a_word_among_numbered_levels_is_a_category_on_request(asked, tmp_path):
    cars = FRAME.assign(cylinders=CYLINDERS)
    assert ngsi.fit(cars, "G", categories=asked).types["cylinders"] == "category"
    cars.to_csv(tmp_path / "cars.csv", index=False)
    done = imputed(tmp_path / "cars.csv", "--categories", "all" if asked is True else asked)
    assert "Modelled the values of 'cylinders'" in done.stderr


@pytest.mark.parametrize(
    ("cells", "asked"), [(CYLINDERS, None), (CYLINDERS, ["a"]), ([*FRAME.a[1:], "rotary"], True)]
)
def test_any_other_word_among_numbers_is_still_refused(cells, asked):
    with pytest.raises(ngsi.InputError, match="'rotary' among numbers"):
        as_table(FRAME.assign(cylinders=cells), categories=asked)


def test_a_limit_outlives_a_selection_but_not_a_change_of_unit(tmp_path):
    FRAME.assign(a=["<5"] * 6 + FRAME.a[6:].tolist()).to_csv(tmp_path / "lab.csv", index=False)
    frame = ngsi.read_table(tmp_path / "lab.csv")
    assert as_table(frame.round(1).iloc[::-2]).upper_limits.limits.tolist() == [5] * 3
    for edited in (frame * 1000, np.log(frame)):
        table = as_table(edited)
        assert not len(table.upper_limits.limits)
        assert "limits no longer apply" in table.notes[-1]


def test_two_ids_do_not_outvote_one_measurement(tmp_path):
    codes = {name: [f"{7**at % prime:05}" for at in range(60)] for name, prime in [("p", 9973), ("q", 9967)]}
    FRAME[["a"]].assign(**codes).to_csv(tmp_path / "codes.csv", index=False)
    assert list(ngsi.read_matrix(tmp_path / "codes.csv")) == ["a"]


def test_a_subject_whose_rows_stand_together_is_an_id():
    numbers = np.repeat(np.arange(300, 360, 3), 3)
    assert "subject" not in as_table(FRAME.assign(subject=numbers)).column_labels
    assert "sample" in as_table(FRAME.assign(sample=np.tile(numbers[::3], 3))).column_labels


@pytest.mark.parametrize("code", [-200, 9.96921e36, -3.4028235e38])
def test_a_fill_value_may_hold_most_of_a_column(code):
    cells = FRAME.to_numpy(copy=True)
    cells[:45, 1] = code
    assert find_sentinels(cells, cells.min(axis=0), cells.max(axis=0)).tolist() == [[1, code]]
