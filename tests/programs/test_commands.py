import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from ngsi.cli import main


def ngsi(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin)


@pytest.mark.parametrize("content", [b"x =\n1", b"\xef\xbb\xbfx =\r\n1\r\n", b"x\t=\r1"])
def test_parse_prints_a_tree_or_json(content, tmp_path):
    (tmp_path / "a.while").write_bytes(content)
    assert ngsi("parse", tmp_path / "a.while").stdout == "assign\n  identifier\tx\n  literal\t1\n"
    tree = json.loads(ngsi("parse", "-", "--json", "--language", "while", stdin=content).stdout)
    assert tree["rule"] == "assign"
    assert tree["children"][1]["children"][0].items() >= {"value": "1", "line": 2, "column": 1}.items()


def test_an_error_shows_the_offending_line():
    result = ngsi("parse", "-", stdin="x = 1 ;\n\ty = * 1\n")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "standard input: line 2, column 6: unexpected '*'" in result.stderr
    assert result.stderr.endswith("  2 |  y = * 1\n           ^\n")


def test_a_long_line_is_cut_around_the_error():
    *_, line, caret = ngsi(
        "parse", "-", stdin="x = 1 ; " * 200 + "\x1b y = 0" + " ; y = 0" * 200
    ).stderr.splitlines()
    assert len(line) < 120 and "\x1b" not in line
    assert line[: len(caret) - 1].endswith("x = 1 ; ") and line[len(caret) :].startswith(" y = 0")


BROKEN = "x = 1\ny = 0 ;\nwhle x {\n  y = = 1\n} ;\nx = \x1b 0\n"


def test_every_error_is_listed_once_with_its_repair():
    result = ngsi("parse", "-", stdin=BROKEN)
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.findall(r"line (\d+), column (\d+): unexpected", result.stderr) == [
        ("2", "1"),
        ("3", "1"),
        ("4", "7"),
        ("6", "5"),
    ]
    assert re.findall("Likeliest repair: (.*)", result.stderr) == [
        "insert ';' at line 1, column 6",
        "replace 'whle' with 'while'",
        "delete '='",
        r"delete '\x1b'",
    ]
    assert "\x1b" not in result.stderr


def test_the_edits_for_one_error_are_listed_together():
    result = ngsi("parse", "-", stdin="while x { " * 12 + "y = 1")
    assert result.stderr.count("unexpected") == 1
    assert result.stderr.count("insert '}'") == 8 and "and 4 more" in result.stderr


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_repair_prints_the_mended_text_with_its_line_ends(line_end):
    mended = "x = 1 ;\ny = 0 ;\nwhile x {\n  y =  1\n} ;\nx =  0\n".replace("\n", line_end).encode()
    result = ngsi("parse", "-", "--repair", stdin=BROKEN.replace("\n", line_end).encode("utf-8-sig"))
    assert (result.exit_code, result.stdout_bytes, result.stderr.count("Likeliest")) == (0, mended, 4)
    result = ngsi("parse", "-", "--repair", stdin=mended)
    assert (result.exit_code, result.stdout_bytes, result.stderr) == (0, mended, "")


def test_a_search_that_runs_out_of_time_says_so_and_mends_nothing(monkeypatch):
    monkeypatch.setattr("ngsi.cli.parse._SECONDS", 0)
    monkeypatch.setattr("ngsi.cli.parse._SECONDS_A_CHARACTER", 1e-12)
    result = ngsi("parse", "-", "--repair", stdin=BROKEN)
    assert (result.exit_code, result.stdout, result.stderr.count("unexpected")) == (2, "", 1)
    assert "there may be more errors" in result.stderr


def test_train_with_imports_beside_the_grammar_and_a_folder_of_texts(tmp_path):
    (tmp_path / "g.lark").write_text('start: item+\n%import .parts.item\n%ignore " "')
    (tmp_path / "parts.lark").write_bytes('item: "(" ("a" | "b" | "c") ")"\r\n'.encode("utf-8-sig"))
    (corpus := tmp_path / "texts").mkdir()
    (corpus / "one.txt").write_text("(b) " * 20, encoding="utf-8-sig")
    (corpus / ".DS_Store").write_bytes(b"\xff")
    train = ["train", "parser", tmp_path / "g.lark", "--corpus", corpus, "--steps", 1, "-o", tmp_path / "p"]
    assert ngsi(*train).exit_code == 0
    assert ngsi("parse", "-", "--parser", tmp_path / "p", "--repair", stdin="()").stdout == "(b)"
    (corpus / "two.txt").write_text("(b")
    assert "two.txt: line 1, column 3: unexpected end of input" in ngsi(*train).stderr


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["parse", "absent.while"], None, "absent.while"),
        (["parse", "-"], "x = 1".encode("utf-16"), "Save it as UTF-8"),
        (["parse", "-", "--language", "c"], "", "no built-in language 'c'"),
        (["parse", "-", "--language", "while", "--parser", "p"], "", "not both"),
        (["parse", "-", "--json", "--repair"], "", "not both"),
        (["parse", "-", "--parser", __file__], "", "not a parser"),
        (["train", "parser", "-", "-o", "p"], "start: (", "standard input: cannot read the grammar"),
        (["train", "parser", "-", "-o", "absent/p"], "", "the folder absent does not exist"),
        (["train", "parser", "-", "-o", "p", "--device", "abacus"], 'start: "a"', "device 'abacus'"),
        (
            ["train", "parser", "-", "-o", "p", "--examples", __file__],
            'start: "a"',
            "line 1, column 1: not JSON",
        ),
    ],
)
def test_bad_input_exits_with_2(arguments, stdin, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = ngsi(*arguments, stdin=stdin)
    assert result.exit_code == 2
    assert message in result.stderr


def test_train_from_examples_then_parse(tmp_path):
    grammar, examples, parser = (tmp_path / name for name in ("g.lark", "e.jsonl", "p.safetensors"))
    grammar.write_text('?e: e "-" e | /[a-z\\t]/')
    tree = {"rule": "e", "children": [{"rule": "e", "children": ["a", {"value": "b"}]}, "c"]}
    examples.write_text(json.dumps({"text": "a-b-c", "tree": tree}) + "\n\n")
    result = ngsi(
        "train", "parser", grammar, "--start", "e", "--examples", examples, "--steps", 2, "-o", parser
    )
    assert (result.exit_code, result.stdout) == (0, "")
    assert ngsi("parse", "-", "--parser", parser, stdin="x-y-\t").stdout == "e\n  e\n    x\n    y\n  \\t\n"


def test_a_tree_is_printed_as_utf8_in_any_locale(untrained, tmp_path):
    untrained("start: /é/").save(path := tmp_path / "p.safetensors")
    result = CliRunner(charset="ascii").invoke(
        main, ["parse", "-", "--parser", str(path)], input="é".encode()
    )
    assert result.stdout_bytes.decode() == "start\té\n"


def test_parsing_does_not_import_pytorch():
    code = (
        "import sys, ngsi.programs as p; p.Parser.builtin('while').repairs('x=')[0].tree; print(*sys.modules)"
    )
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "lark" in modules and "torch" not in modules
