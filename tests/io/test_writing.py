"""Written tables match their input, appear atomically, and hold no formulas."""

import os

import click
import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

from ngsi import InputError, read_matrix
from ngsi.cli.reading import read_from_options, reader_options
from ngsi.io.files.atomic import atomic_path, check_writable
from ngsi.io.read import load_table
from ngsi.io.write import write_frame, write_table

UNTIDY = 'name,a,zip,b\nNA,0.30000000000000004,007,\n,,,\n"Köln, Süd",,x,2.5\nc,1e-300,y,3.5\n'


@pytest.fixture
def untidy(tmp_path):
    (tmp_path / "in.csv").write_text(UNTIDY, encoding="utf-8")
    return load_table(tmp_path / "in.csv")


def test_only_the_gaps_change(untidy, tmp_path):
    write_table(untidy, np.nan_to_num(untidy.values, nan=9.5), tmp_path / "out.csv")
    expected = UNTIDY.replace("007,", "007,9.5").replace('",,x', '",9.5,x')
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == expected


@pytest.mark.parametrize("text", ["1.5,2.5\n4.5,3.5\n", "a,b\n1.5,2.5\n4.5,3.5\n", "x,1.5,2.5\ny,4.5,3.5\n"])
def test_no_header_or_index_is_invented(text, tmp_path):
    (tmp_path / "in.csv").write_text(text)
    table = load_table(tmp_path / "in.csv")
    write_table(table, table.values, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize("name", ["o.tsv", "o.txt", "O.CSV.GZ", "O.NPY", "o.xlsx", "o.parquet"])
def test_formats_read_back(name, untidy, tmp_path):
    write_table(untidy, untidy.values, tmp_path / name)
    np.testing.assert_allclose(read_matrix(tmp_path / name), untidy.values, rtol=1e-15 * (name == "o.xlsx"))


def test_standard_output_is_utf8_in_any_locale(untidy):
    command = click.command("write")(lambda: write_table(untidy, untidy.values, "-"))
    assert CliRunner(charset="ascii").invoke(command).stdout_bytes.decode() == UNTIDY


def test_labels_never_become_formulas(tmp_path):
    labels = ["=cmd()", "+1+1", "@SUM(A1)", "-2+3"]
    frame = pd.DataFrame(
        {"=a": [-1.5, 2, 7, 3], "-4": [1, 5, 2, 2], "t": labels}, pd.Index(labels, name="=n")
    )
    write_frame(frame, tmp_path / "o.csv")
    assert (tmp_path / "o.csv").read_text().splitlines()[:2] == ["'=n,'=a,-4,t", "'=cmd(),-1.5,1,'=cmd()"]
    assert list(read_matrix(tmp_path / "o.csv").index) == labels
    write_frame(frame, tmp_path / "o.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "o.xlsx").active
    assert sheet["A2"].value == "=cmd()"
    assert all(cell.data_type != "f" for row in sheet.iter_rows() for cell in row)


def test_the_input_is_never_overwritten(untidy, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    for name in ("in.csv", "link.csv"):
        with pytest.raises(InputError, match="it is the input"):
            write_table(untidy, untidy.values, tmp_path / name)
    assert (tmp_path / "in.csv").read_text(encoding="utf-8") == UNTIDY


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (target := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with atomic_path(pipe) as temporary:
        temporary.write_text("through")
    assert os.read(reader, 99) == b"through"
    os.close(reader)


def test_unwritable_places(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        check_writable(tmp_path / "absent" / "out.csv")
    with pytest.raises(InputError, match="is a folder"):
        check_writable(tmp_path)
    with pytest.raises(InputError, match="ends in .csv"):
        write_frame(pd.DataFrame([[1]]), tmp_path / "out.doc")


def test_command_line_options_reach_the_reader():
    @click.command()
    @click.option("--missing")
    @reader_options
    def command(**options):
        click.echo(f"{read_from_options('-', options).values.tolist()} {options}")

    arguments = ["--delimiter", ":", "--decimal", ",", "--skip-rows", "1", "--no-header", "--missing", "lost"]
    result = CliRunner().invoke(command, arguments, input="9:9\n1,500:lost\n3:4\n")
    assert result.output == "[[1.5, nan], [3.0, 4.0]] {'missing': 'lost'}\n"


SEMICOLONS = "name;a;note;b\nKöln, Süd;-1,5;1.5 kg;2,25\n;;;\nUlm;3,5;x;\nEly;0,5;y;4,5\n"
TABS = SEMICOLONS.replace(";", "\t")
COMMAS = 'name,a,note,b\n"Köln, Süd",-1.5,1.5 kg,2.25\n,,,\nUlm,3.5,x,\nEly,0.5,y,4.5\n'


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        (SEMICOLONS, "o.csv", SEMICOLONS),
        (SEMICOLONS, "o.txt", SEMICOLONS),
        (SEMICOLONS, "-", SEMICOLONS),
        ("a;b\n1,5;2,5\n4,5;3,5\n", "o.csv", "a;b\n1,5;2,5\n4,5;3,5\n"),
        ("a;b\n1,5;2,5\n4,5;3,5\n", "o.tsv", "a\tb\n1.5\t2.5\n4.5\t3.5\n"),
        (TABS, "o.tsv", TABS),
        (TABS, "o", TABS),
        (TABS, "o.csv", COMMAS),
        (COMMAS, "o.txt", COMMAS),
        ('a,b\n"1,5","2,5"\n"4,5","3,5"\n', "o.csv", "a,b\n1.5,2.5\n4.5,3.5\n"),
        ("a|b\n1.5|2.5\n4.5|3.5\n", "-", "a|b\n1.5|2.5\n4.5|3.5\n"),
        ("a   b\n1.5 NA\n4.5 3.5\n", "-", "a\tb\n1.5\t\n4.5\t3.5\n"),
    ],
)
def test_the_name_picks_the_separator_and_otherwise_the_input_does(text, name, expected, tmp_path, capsys):
    (tmp_path / "in").write_text(text, encoding="utf-8")
    table = load_table(tmp_path / "in")
    write_table(table, table.values, name if name == "-" else tmp_path / name)
    assert (capsys.readouterr().out if name == "-" else (tmp_path / name).read_text("utf-8")) == expected


def test_an_id_column_stays_whole_beside_a_blank_row(tmp_path):
    text = "a,id,b\n1.5,9007199254740993,2.5\n,,\n4.5,7,3.5\n"
    (tmp_path / "in.csv").write_text(text)
    table = load_table(tmp_path / "in.csv", drop="id", row_labels="none")
    write_table(table, table.values, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text
