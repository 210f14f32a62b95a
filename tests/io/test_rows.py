"""Which lines are rows, wherever they stand, and however the file falls into blocks and chunks."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ngsi import InputError, read_matrix, read_table
from ngsi.io.grid import body, plain_lines
from ngsi.io.read import load_table

NUMBERS = np.round(np.random.default_rng(0).normal(size=(40, 3)) * 30, 2)
LABELS = [f"item {row}" for row in range(40)]
HEADER = ["name", "a", "b", "c"]


def text_of(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def labelled(labels=LABELS):
    return [[label, *row] for label, row in zip(labels, NUMBERS.tolist(), strict=True)]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "t.csv"

    return save


@pytest.fixture(params=["whole", "in pieces"])
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(plain_lines, "BLOCK_BYTES", 200)
        monkeypatch.setattr(body, "_LEAST_CHUNK_ROWS", 9)
        monkeypatch.setattr(body, "_LEAST_CHUNK_CELLS", 0)


@pytest.mark.parametrize("places", [[0], [0, 1], [20], [39], range(1, 38), range(40)], ids=str)
@pytest.mark.parametrize("header", [HEADER, ["% of total", "2021", "2022", "2023"], None], ids=str)
def test_a_full_row_is_data_whatever_its_label_opens_with(places, header, saved, tmp_path):
    marks = ["% fat", "# of children", "! urgent", "// split", "#"]
    labels = [f"{marks[row % 5]} {row}" if row in places else label for row, label in enumerate(LABELS)]
    rows = [header] * bool(header) + labelled(labels)
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(tmp_path / "t.xlsx")
    for path in (saved("# by us\n" + text_of(rows) + "# end, really\n"), tmp_path / "t.xlsx"):
        frame = read_matrix(path)
        assert list(frame.index) == labels
        np.testing.assert_array_equal(frame, NUMBERS)


def test_marked_rows_of_gaps_or_words_and_marked_names(saved):
    frame = read_table(saved("# of kids,size\n2,1.5\n0,2.5\n2,0.5\n"))
    assert list(frame) == ["# of kids", "size"]
    frame = read_matrix(saved("n,a,b\nx,1.5,2\n% fat,NA,NA\ny,2.5,1\nz,0.5,4\n"))
    assert list(frame.index) == ["x", "% fat", "y", "z"]
    frame = read_table(saved("n,a,b\nx,lo,red\n# of kids,hi,red\ny,lo,blue\n"))
    assert list(frame.index) == ["x", "# of kids", "y"]


@pytest.mark.parametrize(
    "dialect", [{}, {"quoting": csv.QUOTE_ALL}, {"delimiter": " "}, {"delimiter": "§"}], ids=str
)
@pytest.mark.parametrize(
    "other",
    [
        ["# so", "we", "then", "saw"],
        ["Source: us", "", "", ""],
        ["", "", "Note: x", ""],
        [""] * 4,
        [],
        HEADER,
    ],
    ids=str,
)
def test_what_is_no_row_is_skipped_among_the_rows(other, dialect, pieces, saved):
    rows = labelled()
    frame = read_matrix(
        saved(text_of([HEADER, *rows[:21], other, *rows[21:]], **dialect)), delimiter=dialect.get("delimiter")
    )
    assert list(frame.index) == LABELS
    np.testing.assert_array_equal(frame, NUMBERS)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("x,1.5,2.5", "has 3 fields"),
        ('"x, y",1.5,2.5', "has 3 fields"),
        ("x,1.5,2.5,3.5,4.5", "has 5 fields"),
        ('5" x,3" y,1.5,2.5,3.5', "has 5 fields"),
        ("x,1.5,oops,3.5", "holds 'oops'"),
        ("x,1.5,inf,3.5", "is infinite"),
        ("x,1\0005,2.5,3.5", "NUL"),
    ],
)
def test_a_faulty_line_is_named_under_cells_of_several_lines(line, complaint, pieces, saved):
    rows = labelled(['one\n"two",\n\nfour'] * 3 + LABELS[3:])
    with pytest.raises(InputError, match=f"line 32 .*{complaint}"):
        read_matrix(saved(text_of([HEADER, *rows[:21]]) + line + "\n" + text_of(rows[21:])))


def test_text_keeps_its_spelling_where_it_looks_like_numbers_or_gaps(pieces, saved):
    kinds = (
        ["Na", "NA", "K", "null", "", "Ca", "two\nlines", 'a "b", c', "M\0g"] * 3
        + ["01", "1.50"] * 6
        + ["True"]
    )
    rows = [[*row, kind] for row, kind in zip(labelled(), kinds, strict=True)]
    table = load_table(saved(text_of([[*HEADER, "kind"], *rows])), keep_original=True)
    assert table.set_aside[3].tolist() == kinds
    assert np.transpose(table.original.columns).tolist() == [list(map(str, row)) for row in rows]


def test_limits_and_a_last_row_called_total_keep_their_places(pieces, saved):
    rows = labelled([*LABELS[:-1], "Total"])
    rows[30][2], rows[39][1] = "<0.5", "<2"
    table = load_table(saved(text_of([HEADER, *rows])))
    assert table.row_labels[-1] == "Total"
    assert [part.tolist() for part in table.upper_limits] == [[30, 39], [1, 0], [0.5, 2]]


def test_lines_that_end_in_several_ways(saved):
    lines = text_of([HEADER, *labelled()]).splitlines()
    text = "".join(line + "\r\n"[at % 2] for at, line in enumerate(lines))
    np.testing.assert_array_equal(read_matrix(saved(text)), NUMBERS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("n_rows", "end"), [(2, "\n"), (2, "\r"), (20_000, "\r\n")])
def test_one_foreign_word_reads_right_however_late(encoding, n_rows, end, saved):
    for word in ("€", "Zoë’s") if n_rows < 10 else ("é",):
        text = end.join(["name,a", *["x,1.25"] * n_rows, f"{word},2.5", ""])
        assert read_matrix(saved(text.encode(encoding))).index[-1] == word


def test_files_with_a_byte_order_mark_that_were_joined(saved):
    halves = (text_of([HEADER, *rows], quoting=csv.QUOTE_ALL) for rows in (labelled()[:20], labelled()[20:]))
    path = saved(b"".join(half.encode("utf-8-sig") for half in halves))
    expected = pd.DataFrame(NUMBERS, pd.Index(LABELS, name="name"), HEADER[1:])
    for encoding in (None, "utf-8"):
        pd.testing.assert_frame_equal(read_matrix(path, encoding=encoding), expected)


def test_a_column_that_only_a_second_table_uses_is_spacing(saved):
    first = [[*row, ""] for row in [HEADER, *labelled()]]
    second = [["name", "d", "e", "f", "g"], *([*row, 1.5] for row in labelled())]
    np.testing.assert_array_equal(read_matrix(saved(text_of([*first, [], *second]))), NUMBERS)


def test_a_long_column_of_numbers_then_marks(saved):
    """pandas guesses types for so many cells at a time, and then gives numbers and text in one column."""
    lines = [f"x{row},{row % 7}.5,{row % 5}" + ",0" * 125 for row in range(4200)]
    lines[4100:] = [f"0{row},<0.5,ND" + ",0" * 125 for row in range(4100, 4200)]
    table = load_table(saved("n," + ",".join(f"v{at}" for at in range(127)) + "\n" + "\n".join(lines)))
    np.testing.assert_array_equal(table.values[:4100, :2], [[row % 7 + 0.5, row % 5] for row in range(4100)])
    assert table.row_labels[-1] == "04199" and table.n_missing == len(table.upper_limits.rows) == 200
