"""The command that writes the manual's tables, on a project with one fake benchmark."""

import re
import subprocess
from importlib.util import find_spec

import pytest

from benchmarks import results
from benchmarks.printing import print_table, row

FAKE = """import sys
from pathlib import Path
word = sys.argv[1]
if word.endswith(".runs"):
    with open(word, "a") as file:
        file.write("x")
    word = Path(word).read_text()
print("| a line on one case | 0 |\\n")
if word != "silent":
    print(f"| Tables | Right |\\n|---|---|\\n| Plain: easy | {word} |" + " 7 |" * (word == "ragged"))
sys.exit(word == "fails")
"""
QUOTE = '[{}](docs/results.md#top "Plain: Right")'
PARSING = "docs/research/parsing.md"


def block(name, argument, figure="old", commit="0000000", timed=""):
    command = f"<!-- {name} 2min {timed}{commit} -->\n`python -m fake {argument}`\n"
    return f"{command}\n| Tables | Right |\n|---|---|\n| Plain: easy | {figure} |\n"


def page(*blocks):
    return "# Top\n\n" + "\nThe method, with a | and a \\1.\n\n".join(blocks) + "\n| By | hand |\n|---|---|\n"


class Project:
    def __init__(self, root):
        self.root, self.page = root, root / "docs/results.md"
        empty = ("src/a.py", "src/ngsi/training/parser_data.py", "docs/results.md", PARSING, "README.md")
        for path, text in {"fake.py": FAKE, **dict.fromkeys(empty, "")}.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        for command in ("init", "add src", "-c user.name=a -c user.email=a@b commit --no-gpg-sign -m a"):
            subprocess.run(["git", *command.split()], cwd=root, check=True, capture_output=True)
        self.commit = results.present_commit(root, self.page)

    def run(self, *arguments):
        results.main(list(arguments), self.root)


@pytest.fixture
def project(tmp_path, monkeypatch):
    # A hook of git sets these, and they would lead to the real repository.
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):
        monkeypatch.delenv(name, raising=False)
    return Project(tmp_path)


def test_a_block_gets_its_table_and_commit_and_the_readme_its_figure(project):
    project.page.write_text(page(block("a", "1"), block("b", "DIR/x")))
    (project.root / "README.md").write_text(QUOTE.format("old"))
    project.run("--only", "b", "--data", str(project.root))
    figure = f"{project.root.resolve()}/x"
    assert project.page.read_text() == page(block("a", "1"), block("b", "DIR/x", figure, project.commit))
    assert (project.root / "README.md").read_text() == QUOTE.format(figure)


def test_what_cannot_be_measured_is_kept_and_stops_no_other(project, capsys):
    kept = [block(name.lower(), name) for name in ("fails", "silent", "ragged", "DIR")]
    kept.append(block("clock", "1", timed="timed "))
    project.page.write_text(page(*kept, block("last", "9")))
    with pytest.raises(SystemExit) as stopped:
        project.run("--jobs", "2")
    assert {*str(stopped.value).split()[2:]} == {"fails", "silent", "ragged", "dir", "clock"}
    assert project.page.read_text() == page(*kept, block("last", "9", "9", project.commit))
    printed = capsys.readouterr().out
    assert "needs --data" in printed and "needs --jobs 1" in printed


def test_runs_are_shared_and_blocks_current_until_the_source_changes(project, capsys):
    project.page.write_text(page(block("a", "RUNS"), block("b", "RUNS", timed="timed ")))
    project.run("--only", "a")
    project.run("--list")
    assert re.search(r"a +2 min +\w+, current\n.* b +2 min timed +0+, older", capsys.readouterr().out)
    project.run("--stale")
    assert re.findall(r"\| (x+) \|", project.page.read_text()) == ["x", "xx"]

    (project.root / "src/a.py").write_text("edited = True")
    project.run("--only", "b")
    assert block("b", "RUNS", "x", f"{project.commit}-edited", "timed ") in project.page.read_text()
    project.run("--list")
    assert capsys.readouterr().out.count("older than the source") == 2


def test_a_page_on_programs_ages_only_with_the_source_that_it_runs(project, capsys):
    (project.root / PARSING).write_text(page(block("a", "1", commit=project.commit)))
    for edited, age in (("src/a.py", "current"), ("src/ngsi/training/parser_data.py", "older")):
        (project.root / edited).write_text("edited = True")
        project.run("--list")
        assert f"{project.commit}, {age}" in capsys.readouterr().out


def test_the_source_of_the_pages_on_programs_imports_no_other():
    package = results.ROOT / "src/ngsi"
    listed = {file for own in results.PARSER for file in package.glob(own)}
    listed |= {file for folder in listed for file in folder.rglob("*.py")}
    commands = ("parsing*.py", "repairs.py", "paper/figure6*.py")
    files = [*listed, *(file for own in commands for file in (results.ROOT / "benchmarks").glob(own))]
    text = "".join(results.read(file) for file in files if file.is_file())
    imported = {
        package.joinpath(*own.split(".")) for own in re.findall(r"(?:from|import) ngsi([\w.]*)", text)
    }
    assert imported and imported <= {file.with_suffix("") for file in listed}


def test_an_unknown_name_is_refused(project, capsys):
    with pytest.raises(SystemExit):
        project.run("--only", "sped")
    assert "no block or page is named sped" in capsys.readouterr().err


def test_lines_on_cases_stay_out_of_the_table(capsys):
    print_table(["A", "B"], (row("case", number) or [number, ""] for number in (1, 2)))
    row("afterwards", 3)
    assert results.tables_in(capsys.readouterr().out) == ["| A | B |\n|---|---|\n| 1 |  |\n| 2 |  |\n"]


def test_the_manuals_blocks_are_well_formed_and_the_readme_quotes_them():
    blocks = results.blocks(results.ROOT)
    comments = sum(results.read(own).count("<!--") for own in results.ROOT.glob("docs/**/*.md"))
    assert len({own.name for own in blocks}) == comments > 0
    assert all(find_spec(own.command.split()[2]) for own in blocks)
    assert results.with_quotes_renewed(results.ROOT) == results.read(results.ROOT / "README.md")
