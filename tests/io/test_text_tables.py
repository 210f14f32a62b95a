"""The same table, saved in the ways people save it, gives the same numbers."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

from ngsi import InputError, read_matrix
from ngsi.io.frames.convert import as_table
from ngsi.io.read import load_table

NUMBERS = np.round(np.random.default_rng(0).normal(size=(12, 4)) * 900, 2)
NAMES = ["alpha", "beta", "gämma", "delta"]
LABELS = [f"Zoë {letter}" for letter in "abcdefghijkl"]


def table_text(delimiter=",", spell="{:.2f}".format, header=True, labels=True, names=NAMES):
    rows = [[label] * labels + [spell(x) for x in row] for label, row in zip(LABELS, NUMBERS, strict=True)]
    return "".join(delimiter.join(row) + "\n" for row in [["name"] * labels + names] * header + rows)


def with_comma(number):
    return f"{number:.2f}".replace(".", ",")


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def inserted(text, line_number, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:line_number], line, *lines[line_number:]])


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


PLAIN = table_text()
LABELLED = {
    "plain": PLAIN,
    "semicolons": table_text(";"),
    "tabs": table_text("\t"),
    "bars": table_text("|"),
    "space after comma": table_text(", "),
    "decimal comma": table_text(";", with_comma),
    "decimal comma with tabs": table_text("\t", with_comma),
    "quoted decimal comma": table_text(",", lambda x: f'"{with_comma(x)}"'),
    "thousands commas": table_text(",", '"{:,.2f}"'.format),
    "thousands commas with tabs": table_text("\t", "{:,.2f}".format),
    "thousands points": table_text(";", german),
    "thousands spaces": table_text(";", lambda x: german(x).replace(".", " ")),
    "thousands narrow spaces": table_text("\t", lambda x: german(x).replace(".", "\u202f")),
    "thousands apostrophes": table_text(";", lambda x: f"{x:,.2f}".replace(",", "'")),
    "unicode minus": PLAIN.replace("-", "−"),
    "accounting": table_text(",", lambda x: f"(${-x:.2f})" if x < 0 else f"${x:.2f}"),
    "fortran exponents": table_text(",", lambda x: f"{x:.8E}".replace("E", "D")),
    "utf-8 mark": PLAIN.encode("utf-8-sig"),
    "utf-16": table_text("\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "windows-1252": PLAIN.encode("cp1252"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "doubled line ends": PLAIN.replace("\n", "\r\r\n"),
    "no final newline": PLAIN.rstrip(),
    "sep hint": "sep=;\n" + table_text(";", with_comma),
    "title": "Results of 12 May, 2024\n\n" + PLAIN,
    "padded title": "Results,,,,\nYear,2024,,,\n,,,,\n" + PLAIN,
    "long preamble": "".join(f"setting {n},{n}\n" for n in range(20)) + "\n" + PLAIN,
    "comments": '# made by "x\n# a,b,c,d,e\n' + inserted(PLAIN, 5, "# checked 1,2,3\n") + "# end\n",
    "commented header": "# " + PLAIN,
    "group names": ",A,A,B,B\n" + PLAIN,
    "units": inserted(PLAIN, 1, ",cm,cm,kg,\n"),
    "blank rows": inserted(inserted(PLAIN, 3, ",,,,\n"), 7, "\n") + ",,,,\n\n",
    "margins": ",,,,,,\n" + "".join(f",{line},\n" for line in PLAIN.splitlines()),
    "spacer column": "".join(line.replace(",", ",,", 2) + "\n" for line in PLAIN.splitlines()),
    "separator after rows only": PLAIN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "separator after header only": PLAIN.replace("\n", ",\n", 1),
    "footnote": PLAIN + "\nFigures are provisional\nSource: survey,,,,\n",
    "totals": PLAIN + "Total," + ",".join(f"{x:.2f}" for x in NUMBERS.sum(axis=0)) + "\n",
    "r short header": PLAIN.removeprefix("name,"),
    "r write.table": pd.DataFrame(NUMBERS, LABELS, NAMES).to_csv(sep=" ", index_label=False),
    "markdown": inserted("".join(f"| {x} |\n" for x in table_text(" | ").splitlines()), 1, "|--" * 5 + "|\n"),
    "gzip": gzip.compress(PLAIN.encode()),
    "bzip2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("way", LABELLED)
def test_numbers_and_labels_survive(way, saved):
    frame = read_matrix(saved(LABELLED[way], "TABLE.CSV"))
    np.testing.assert_array_equal(frame.to_numpy(), NUMBERS)
    assert list(frame.columns) == NAMES
    assert list(frame.index) == LABELS


BARE = table_text(header=False, labels=False)
OTHER_SHAPES = {
    "no header": BARE,
    "no header, labels": table_text(header=False),
    "no header, title": "My results\n" + BARE,
    "no header, index": pd.DataFrame(NUMBERS).to_csv(header=False),
    "no labels": table_text(labels=False),
    "aligned columns": table_text("", "{:12.2f}".format, header=False, labels=False),
    "spaces, title": "three word title\n" + table_text(" ", header=False, labels=False),
    "spaces, decimal comma": table_text(" ", with_comma, header=False, labels=False),
    "spaces, commented header": "# " + table_text(" ", labels=False),
    "no header, decimal comma": table_text(";", with_comma, header=False, labels=False),
    "pandas defaults": pd.DataFrame(NUMBERS).to_csv(),
    "pandas without index": pd.DataFrame(NUMBERS).to_csv(index=False),
    "pandas with a repeated index": pd.DataFrame(NUMBERS, [0.5, 1.5] * 6, NAMES).to_csv(),
    "pandas with two index levels": pd.DataFrame(NUMBERS, [list("ab") * 6, [1, 1, 2] * 4], NAMES).to_csv(),
    "spaces, title, years": "a four word title\n"
    + table_text(" ", labels=False, names=["1990", "1991", "1992", "1993"]),
    "years": table_text(names=["1990", "2000", "2005", "2010"]),
    "years without labels": table_text(labels=False, names=["2020", "2021", "2022", "2023"]),
    "years under groups": "group,A,A,B,B\n" + table_text(names=["2020", "2021", "2022", "2023"]),
    "years, r short header": table_text(names=["2020", "2021", "2022", "2023"]).removeprefix("name,"),
    "dates": pd.DataFrame(NUMBERS, pd.date_range("2020", periods=12), NAMES).to_csv(),
    "compact dates": pd.DataFrame(NUMBERS, range(20200101, 20200125, 2), NAMES).to_csv(index_label="Date"),
    "seconds": pd.DataFrame(NUMBERS, np.arange(12) / 8, NAMES).to_csv(index_label="time (s)"),
    "postcodes": pd.DataFrame(NUMBERS, [f"{7**n % 9973:05}" for n in range(12)], NAMES).to_csv(
        index_label="zip"
    ),
    "labels with #": pd.DataFrame(NUMBERS, [f"#{n}" for n in range(12)], NAMES).to_csv(index_label="#"),
    "labels such as 1_2": pd.DataFrame(NUMBERS, [f"{n}_{n % 5}" for n in range(12)], NAMES).to_csv(),
    "text in the middle": pd.DataFrame(NUMBERS)
    .assign(t='a,"b"\nc')[[0, 1, "t", 2, 3]]
    .add_prefix("v")
    .to_csv(),
    "two levels of header": pd.DataFrame(NUMBERS, LABELS, [list("AABB"), list("xyzw")]).to_csv(),
}


@pytest.mark.parametrize("way", OTHER_SHAPES)
def test_only_the_numbers_are_data(way, saved):
    np.testing.assert_array_equal(read_matrix(saved(OTHER_SHAPES[way], "table.txt")).to_numpy(), NUMBERS)


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "null", "None", "?", ".", "..", "-", "#N/A", " "])
@pytest.mark.parametrize("header", [True, False])
def test_spellings_of_missing(gap, header, saved):
    expected = NUMBERS.copy()
    expected[[0, 0, 5, 11], [0, 2, 1, 3]] = np.nan
    text = pd.DataFrame(expected, columns=NAMES).to_csv(na_rep=gap, header=header, index=False)
    np.testing.assert_array_equal(read_matrix(saved(text)).to_numpy(), expected)


def test_random_tables_without_a_header_lose_nothing(saved):
    rng = np.random.default_rng(1)
    draws = [
        lambda shape: rng.normal(size=shape) * 10.0 ** rng.integers(-30, 30),
        lambda shape: rng.normal(size=shape).cumsum(axis=0) + np.arange(shape[1]) * 1000,
        lambda shape: rng.integers(0, 2, shape),
        lambda shape: rng.integers(1, 6, shape),
        lambda shape: rng.poisson(rng.lognormal(3, 2, shape)),
        lambda shape: np.where(rng.random(shape) < 0.4, np.nan, rng.normal(size=shape)),
    ]
    for trial in range(120):
        matrix = draws[trial % len(draws)]((rng.integers(8, 30), rng.integers(2, 12)))
        text = pd.DataFrame(matrix).to_csv(
            header=False, index=False, sep=rng.choice(list(",;\t ")), na_rep="NA"
        )
        np.testing.assert_array_equal(read_matrix(saved(text)).to_numpy(), matrix, err_msg=text)


@pytest.mark.parametrize(
    "names", [range(5), range(1, 6), range(400, 450, 10), [400.5, 410.2, 420.9, 430, 441]]
)
def test_numeric_headers_over_counts(names, saved):
    counts = np.random.default_rng(5).poisson(3, (40, 5))
    frame = read_matrix(saved(pd.DataFrame(counts, columns=names).to_csv(index=False)))
    np.testing.assert_array_equal(frame.to_numpy(), counts)
    assert "--no-header" in frame.attrs["notes"][-1]


def test_named_empty_columns_and_labelled_empty_rows_stay(saved):
    table = load_table(saved("country,1960,1961,1962\nAndorra,,,\nNA,1.5,,2.5\nPeru,3.5,,1.5\nTuvalu,,,\n"))
    assert list(table.row_labels) == ["Andorra", "NA", "Peru", "Tuvalu"]
    assert table.shape == (4, 3)
    assert "8 cells missing" in table.notes[0]


def test_what_the_top_of_a_file_hides(saved):
    counts = np.random.default_rng(2).integers(0, 9, (700, 3)).astype(float)
    frame = pd.DataFrame(counts.astype(int).astype(object), columns=["a", "b", "c"]).assign(remark="")
    frame.loc[650, ["b", "remark"]] = "1,5", "señal"
    counts[650, 1] = 1.5
    table = load_table(saved(frame.to_csv(sep=";", index=False).encode("cp1252")))
    np.testing.assert_array_equal(table.values, counts)
    assert table.like_input(table.values)["remark"][650] == "señal"


def test_wide_table_with_text_at_the_far_end(saved):
    frame = pd.DataFrame(np.random.default_rng(3).normal(size=(6, 400))).add_prefix("g")
    read = read_matrix(saved(frame.assign(sample=list("uvwxyz")).to_csv(index=False)))
    np.testing.assert_array_equal(read.to_numpy(), frame.to_numpy())
    assert list(read.index) == list("uvwxyz")


def test_standard_input_and_zip(saved, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(PLAIN.encode()))))
    np.testing.assert_array_equal(read_matrix("-").to_numpy(), NUMBERS)
    with zipfile.ZipFile(path := saved(b"", "table.zip"), "w") as archive:
        archive.writestr("table.csv", PLAIN)
    np.testing.assert_array_equal(read_matrix(path).to_numpy(), NUMBERS)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        (",,\n,,\n", "is empty"),
        ("a,b,c\n", "no rows"),
        ("name,2001,2002\n", "too few rows"),
        ("a,b\nx,y\nz,w\n", "not a numeric table"),
        (bytes(range(256)) * 9, "not text"),
        (PLAIN[:-20], "line 13 has 3 fields.*truncated"),
        (BARE[: BARE.rindex("\n", 0, -1) + 3], "line 12 has 1 field.*truncated"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-30], "truncated"),
        (PLAIN.encode("utf-16")[:-1], "--encoding"),
        (inserted(PLAIN, 4, "x,1.5,2.5\n"), "line 5 has 3 fields.*--pad-rows"),
        (inserted(PLAIN, 4, "x,y,1.5,2.5,3.5,4.5\n"), "line 5 has 6 fields"),
        (inserted(PLAIN, 4, '"x,1,2,3,4\n'), "line 5 opens a quote"),
        (inserted(PLAIN, 4, "x,1,oops,3,4\n"), r"line 5 \(data row 4\), column 3 \('beta'\) holds 'oops'"),
        (inserted(PLAIN, 1, "x,1,2,3,oops\n"), r"line 2 .* holds 'oops'"),
        (PLAIN + "x,1\x002,2,3,4\n", "line 14 .* among numbers"),
        (table_text(";", with_comma) + "x;1.5;2;3;4\n", "line 14 .* holds '1.5'"),
        (PLAIN + "x,1_2,2,3,4\n", "holds '1_2'"),
        (BARE + "oops,2,3,4\n", "line 13 .* holds 'oops'"),
        ("oops,1.5\n" + "0.5,1.25\n" * 5, "line 1 .* holds 'oops'.*--header"),
        (inserted(PLAIN, 4, "x,1,-Inf,3,4\n"), r"line 5 .*'beta'\) is infinite"),
        (inserted(PLAIN, 4, "x,1,1e999,3,4\n"), "is infinite"),
        ("a\tb\n1,234\t5,678\n2,345\t6,789\n", "'1,234', which could be 1234 or 1.234.*--decimal"),
        ("a;b\n1.234;5\n17;6.789\n", "--decimal"),
        ("a;b;c\n0,5;0,25;0.5\n0,75;1,5;0.75\n", "decimal mark"),
        (table_text(",", with_comma), "line 1 has 5 fields, but the rows below have 9"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_bad_files_name_themselves_and_the_cause(content, complaint, saved):
    with pytest.raises(InputError, match=f"table.csv.*{complaint}"):
        read_matrix(saved(content))


def test_damage_never_escapes_as_another_error(saved):
    rng = np.random.default_rng(4)
    texts = [text for text in (LABELLED | OTHER_SHAPES).values() if isinstance(text, str)]
    for _ in range(200):
        characters = list(rng.choice(texts)[: rng.integers(1, 300)])
        for place in rng.integers(len(characters), size=rng.integers(4)):
            characters[place] = rng.choice(list(',;"\n #x1'))
        try:
            assert load_table(saved("".join(characters))).values.size
        except InputError as error:
            assert error.__cause__ is None, "".join(characters)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(InputError, match="absent.csv: No such file"):
        read_matrix(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="directory"):
        read_matrix(tmp_path)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a\tb\n1,234\t5,678\n2,345\t6,789\n", {"decimal": ","}, [[1.234, 5.678], [2.345, 6.789]]),
        ("a\tb\n1,234\t5,678\n2,345\t6,789\n", {"decimal": "."}, [[1234, 5678], [2345, 6789]]),
        ("1:2\n4:3\n", {"delimiter": ":"}, [[1, 2], [4, 3]]),
        ("2001,2002\n1,2\n4,3\n", {"header": False}, [[2001, 2002], [1, 2], [4, 3]]),
        ("7,5\n1,2\n4,3\n", {"header": True}, [[1, 2], [4, 3]]),
        ("9,9\n8,8\na,b\n1,2\n4,3\n", {"skip_rows": 2}, [[1, 2], [4, 3]]),
        ("a,b,c\n1,2\n4,3,5\n6\n", {"pad_rows": True}, [[1, 2, np.nan], [4, 3, 5], [6, np.nan, np.nan]]),
        ("a,b\n1,lost\n4,-99\n2,3\n", {"missing": ["lost", -99]}, [[1, np.nan], [4, np.nan], [2, 3]]),
        ("a;b\n1,5;-9,9\n4;Inf\n", {"missing": ["-9,9", "inf"]}, [[1.5, np.nan], [4, np.nan]]),
        ("a,b,c\n1,x,2\n4,5,3\n0,6,7\n", {"drop": "b"}, [[1, 2], [4, 3], [0, 7]]),
        ("a,b,c\n1,7,2\n4,5,3\n", {"row_labels": "b"}, [[1, 2], [4, 3]]),
        ("id,b\n1,7\n2,5\n3,6\n", {"keep": "id"}, [[1, 7], [2, 5], [3, 6]]),
        (",b\n1,7\n2,5\n3,6\n", {"row_labels": "none"}, [[1, 7], [2, 5], [3, 6]]),
        ("1,2\n4,3\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, [[1, 2], [4, 3]]),
    ],
)
def test_every_guess_can_be_overridden(content, options, expected, saved):
    frame = read_matrix(saved(content), **options)
    np.testing.assert_array_equal(frame.to_numpy(), expected)
    np.testing.assert_array_equal(as_table(frame).values, expected)


@pytest.mark.parametrize(
    "options",
    [{"decimal": "x"}, {"delimiter": "ab"}, {"encoding": "zip"}, {"skip_rows": -1}, {"format": "doc"}]
    + [{"select": "Sheet1"}, {"drop": "absent"}, {"header": 0}, {"skip_rows": 99}],
    ids=str,
)
def test_bad_options_are_refused(options, saved):
    with pytest.raises(InputError):
        read_matrix(saved(PLAIN), **options)


def test_notes_account_for_everything_left_out(saved):
    frame = pd.DataFrame(NUMBERS, LABELS, NAMES).assign(
        kind="x", dose=["low"] * 8 + [2, 5, 3, 4], patient_id=range(900, 876, -2)
    )
    notes = " ".join(read_matrix(saved("A title\n" + frame.to_csv() + "Source: us\n")).attrs["notes"])
    for phrase in (
        "12 rows x 4 columns",
        "'kind'",
        "'patient_id'",
        "--keep",
        "'low'",
        "'A title'",
        "'Source: us'",
    ):
        assert phrase in notes


def test_a_code_page_is_named_in_a_note_unless_it_was_asked_for(saved):
    text = "city,a,b\nZürich,1,2\nGenève,3,5\n"
    assert any("--encoding" in note for note in load_table(saved(text.encode("cp1252"))).notes)
    for content, options in ((text.encode(), {}), (text.encode("mac-roman"), {"encoding": "mac-roman"})):
        table = load_table(saved(content), **options)
        assert table.row_labels[0] == "Zürich" and not any("--encoding" in note for note in table.notes)
