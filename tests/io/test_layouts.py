"""Layouts that surveys, laboratories and statistical offices export, and advice that works."""

import re
import shlex

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from ngsi import InputError, read_matrix, read_table
from ngsi.cli import main
from ngsi.cli.reading import read_from_options, reader_options
from ngsi.io.frames.convert import as_table
from ngsi.io.read import load_table

NUMBERS = np.round(np.random.default_rng(1).uniform(10, 90, size=(24, 4)), 1)
FRAME = pd.DataFrame(NUMBERS, pd.Index([f"k{row}" for row in range(24)], name="key"), list("abcd"))
BODY = FRAME.to_csv(header=False)
DATED = FRAME.set_axis(pd.date_range("2021-03-01", periods=24)).to_csv(header=False)
LONG = FRAME.reset_index().melt("key", var_name="part", value_name="size")


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return tmp_path / "t.csv"

    return save


def notes(frame):
    return " ".join(frame.attrs["notes"])


@pytest.mark.parametrize(
    ("text", "names", "note"),
    [
        ("day,a,b,c,d\nCode:,5,1,2,5\n" + DATED, "abcd", "'Code:'"),
        ("Kind,p,p,q,q\nWho,x,y,x,y\nDay,,,,\n" + DATED, ["p x", "p y", "q x", "q y"], "Joined 2 rows"),
        ('key,a,b,c,d\nKey,"Why\nso?",How,When,Who\n{0},{1},{2},{3},{4}\n' + BODY, "abcd", "Skipped 2"),
        ("!title,x\n!count,1,2,3,4\n!begin\nkey,a,b,c,d\n" + BODY + "!end\n", "abcd", "'!title"),
        (f"One\nkey,a,b,c,d\n{BODY}\nTwo\nkey,e,f\nk0,1,2\n", "abcd", "second table starts at line 28"),
    ],
    ids=["codes", "levels", "questions", "metadata", "two tables"],
)
def test_rows_around_the_table(text, names, note, saved):
    frame = read_matrix(saved(text))
    np.testing.assert_array_equal(frame, NUMBERS)
    assert list(frame) == list(names) and note in notes(frame)


def test_flags_limits_and_non_detects(saved):
    path = saved("n,a,b\nx,1.5 p,<0.2\ny,: c,ND\nz,3.5,0.7\nw,4.5*,< 0.3\n")
    frame = read_matrix(path)
    np.testing.assert_array_equal(frame, [[1.5, np.nan], [np.nan, np.nan], [3.5, 0.7], [4.5, np.nan]])
    assert all(phrase in notes(frame) for phrase in ("flags after 2", "2 cells below", "1 cell marked 'ND'"))
    for table in (load_table(path), as_table(frame), as_table(pd.read_csv(path, index_col=0))):
        assert sorted(zip(*table.upper_limits, strict=True)) == [(0, 1, 0.2), (1, 1, 0.2), (3, 1, 0.3)]
    assert as_table(frame[::-1]).upper_limits.rows.tolist() == [3, 2, 0]


def test_ticked_options_are_not_decimals(saved):
    ticked = ["1", "2,4", "3", "1,3", "4", "1,2"] * 4
    path = saved(FRAME.assign(ticked=ticked).to_csv())
    np.testing.assert_array_equal(read_matrix(path), NUMBERS)
    assert read_table(path)["ticked"].tolist() == ticked


def test_the_keys_of_a_panel_label_its_rows(saved):
    frame = read_matrix(
        saved(
            FRAME.set_axis(
                pd.MultiIndex.from_product([list("wxyz"), range(2001, 2007)], names=["firm", "year"])
            ).to_csv()
        )
    )
    assert frame.shape == (24, 4) and frame.loc[("x", 2002), "b"] == NUMBERS[7, 1]


def test_tables_that_are_not_observations_earn_a_note(saved):
    assert "correlation matrix" in notes(read_matrix(saved(FRAME.corr().round(2).to_csv())))
    export = FRAME.rename(columns={"a": "Progress", "b": "Duration (in seconds)"})
    assert "bookkeeping" in notes(read_matrix(saved(export.to_csv())))
    assert len(read_matrix(saved(FRAME.to_csv())).attrs["notes"]) == 2


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_long_tables_are_made_wide(name, tmp_path):
    lines = LONG.drop(index=30)
    {"csv": lines.to_csv, "xlsx": lines.to_excel, "parquet": lines.to_parquet}[name[2:]](
        tmp_path / name, index=False
    )
    assert "--long key,part,size" in notes(read_matrix(tmp_path / name))
    expected = FRAME.copy()
    expected.iloc[6, 1] = np.nan
    for read in (read_matrix, read_table):
        pd.testing.assert_frame_equal(read(tmp_path / name, long=("key", "part", "size")), expected)


@pytest.mark.parametrize(
    ("names", "options", "refused"),
    [
        ("user,item,rating", [], True),
        ("user,item,rating", ["--types", "continuous"], False),
        ("heat,dose,yield", [], False),
        ("subject,dose,reaction", [], False),
    ],
)
def test_commands_refuse_a_grid_of_numbers_only_if_its_keys_are_named_as_such(names, options, refused, saved):
    lines = "".join(f"{row + 1},{column + 1},{value}\n" for (row, column), value in np.ndenumerate(NUMBERS))
    run = CliRunner().invoke(
        main, ["discover", str(saved(f"{names}\n{lines}")), "--structure", "G", *options]
    )
    assert run.exit_code == 2 * refused and f"--long {names}" in run.stderr


def test_a_long_table_with_two_values_for_a_cell(saved):
    with pytest.raises(InputError, match="different values for key 'k0' and part 'a'"):
        read_matrix(saved(LONG.to_csv(index=False) + "k0,a,1\n"), long=("key", "part", "size"))


@pytest.mark.parametrize(
    ("text", "flag", "shape"),
    [
        (LONG.to_csv(index=False), "--long", (24, 4)),
        (f"key,a,b,c,d\n{BODY}x,lost,1,2,3\ny,1,not asked,2,3\n", "--missing", (26, 4)),
        (f"key,a,b,c,d\n{BODY}x,lost,1,2,3\ny,1,not asked,2,3\n", "--drop", (26, 2)),
        (f"key,a,b,c,d\nx,1.5,2.5\n{BODY}", "--pad-rows", (25, 4)),
    ],
    ids=lambda value: value if str(value).startswith("--") else "",
)
def test_advice_leads_to_a_table(text, flag, shape):
    @click.command()
    @click.option("--missing", multiple=True)
    @click.option("--drop", multiple=True)
    @reader_options
    def command(**options):
        click.echo(read_from_options("-", options).shape)

    refusal = str(CliRunner().invoke(command, input=text).exception)
    advice = " ".join(re.findall(rf"{flag}(?: '[^']*'| [\w,]*\w)?", refusal))
    assert CliRunner().invoke(command, shlex.split(advice), input=text).output == f"{shape}\n"


@pytest.mark.parametrize(
    "dialect", [{}, {"sep": ";", "decimal": ","}, {"sep": " ", "na_rep": "NA"}, {"quoting": 1}]
)
def test_a_long_file_reads_exactly_and_names_its_faulty_line(dialect, saved):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((3000, 5)) < 0.05, np.nan, rng.normal(size=(3000, 5)))
    frame = pd.DataFrame(values, pd.Index([f"é{row}" for row in range(3000)], name="n"), list("abcde"))
    pd.testing.assert_frame_equal(read_matrix(saved(frame.to_csv(**dialect))), frame, check_exact=True)
    frame.iloc[2500, 1] = np.inf
    with pytest.raises(InputError, match="line 2502 .*'oops'"):
        read_matrix(saved(frame.to_csv(**dialect).replace("inf", "oops")))
