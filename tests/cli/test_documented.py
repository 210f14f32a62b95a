"""The manual's examples run and print what it quotes, and its reference misses no option."""

import re
import shlex
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import click
import pandas as pd
import pytest

import ngsi
from ngsi.cli import main

pytestmark = pytest.mark.all_folds

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def run_pipeline(run, line):
    outcome = None
    for command in line.split(" | "):
        program, *args = shlex.split(command)
        assert program == "ngsi"
        outcome = run(*args, stdin=outcome and outcome.stdout)
    return outcome


@pytest.mark.parametrize("name", ["discover", "apply", "sample", "impute", "forecast", "simulate"])
def test_the_reference_has_every_option(name):
    reference = set(re.findall(r"`(--?[a-z-]+)", (DOCS / "cli.md").read_text(encoding="utf-8")))
    options = [p for p in main.get_command(click.Context(main), name).params if isinstance(p, click.Option)]
    assert {flag for option in options for flag in option.opts + option.secondary_opts} <= reference


def test_the_reference_example_finds_what_it_planted(run):
    (example,) = [code for language, code in blocks(DOCS / "cli.md") if language == "sh"]
    assert '"structure": "MG+G"' in run_pipeline(run, example.strip()).stdout


def is_printed(quoted, printed):
    """Whether a line of a page is in the output, with each decimal off by at most one in its last digit.

    Processors differ far below the printed digits, but that can tip a value that lies near a half.
    """
    pieces = re.split(r"[-+]?\d+\.(\d+)", " ".join(quoted.split()))
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = (rf"([-+]?\d+\.\d{{{len(digits)}}})" for digits in pieces[1::2])
    shown = [int(number.replace(".", "")) for number in re.findall(r"[-+]?\d+\.\d+", quoted)]
    return any(
        all(
            abs(int(own.replace(".", "")) - other) <= 1
            for own, other in zip(found.groups(), shown, strict=True)
        )
        for found in re.finditer(rf"(?<![\w.-])(?={''.join(pieces)}(?!\.?\d))", " ".join(printed.split()))
    )


def assert_is_printed(quoted, printed):
    absent = [line for line in quoted.splitlines() if line.strip() and not is_printed(line, printed)]
    assert quoted.strip() and not absent, "\n".join(["The page has:", *absent, "The output is:", printed])


def in_a_shell(command):
    script = f'ngsi() {{ {shlex.quote(sys.executable)} -m ngsi "$@"; }}; exec 2>&1; {command}'
    return subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout


def follow(page, run, capsys):
    """Run a page's examples in order. Each quoted output must come from the example above it."""
    session, outcomes, printed = {"__name__": "__main__"}, [], ""
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), session)
            printed = capsys.readouterr().out
        elif language == "text":
            assert_is_printed(code, printed)
        elif is_a_transcript(language, code):
            for command, quoted in re.findall(r"^\$ ([^\n]*)\n(.*?)(?=^\$ |\Z)", code, re.S | re.M):
                printed = in_a_shell(command)
                if quoted or printed:
                    assert_is_printed(quoted, printed)
        elif code.startswith("ngsi"):
            outcomes.append(run_pipeline(run, code.strip()))
            printed = outcomes[-1].stdout + outcomes[-1].stderr
    return session, outcomes


def is_a_transcript(language, code):
    """A console block that quotes no output is a recipe for the reader's own files."""
    return language == "console" and any(not line.startswith("$ ") for line in code.splitlines())


TRAINING = ("parsing.md", "repairs.md", "layers.md")
"""The pages whose examples train a network, which ``make bench`` runs."""
PAGES = [
    page
    for page in sorted(DOCS.rglob("*.md"))
    if page.name != "tutorial.md" and any(own[0] == "python" or is_a_transcript(*own) for own in blocks(page))
]


@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.bench] * (page.name in TRAINING)) for page in PAGES],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run_and_print_what_it_quotes(page, run, capsys, monkeypatch, usual_resamples):
    if page.name == "groups.md":
        monkeypatch.setattr("ngsi.record.stability.MOST_RESAMPLES", usual_resamples)
    follow(page, run, capsys)


@pytest.mark.parametrize(
    "name", ["groups.md", "factors.md", "types.md", "time.md", "new-rows.md", "imputation.md"]
)
def test_a_task_page_quotes_output(name):
    assert DOCS / name in PAGES and "text" in dict(blocks(DOCS / name))


@pytest.mark.usefixtures("shortcuts")
def test_the_readme_shows_real_output(run, capsys):
    follow(DOCS.parent / "README.md", run, capsys)
    assert Path("wines.html").exists()


@pytest.mark.parametrize(
    ("quoted", "is_right"),
    [
        ("12 rows: behind by 3.89+/-0.25, at -0.0", True),
        ("12   rows: behind by 3.90+/-0.24, at 0.0", True),
        ("12 rows: behind by 3.91+/-0.25, at -0.0", False),
        ("12 rows: behind by 3.89+/-0.52, at -0.0", False),
        ("12 rows: behind by -3.89+/-0.25, at -0.0", False),
        ("12 rows: behind by 38.9+/-0.25, at -0.0", False),
        ("12 rows: behind by 3.8", False),
        ("12 rows: behind by 3", False),
        ("13 rows: behind by 3.89", False),
        ("2 rows: behind by 3.89", False),
        ("12 rows: ahead by 3.89", False),
    ],
)
def test_a_wrong_number_in_a_page_fails(quoted, is_right, run, capsys):
    example = 'print("Of 12 rows:\\nbehind by 3.89+/-0.25, at -0.0")'
    (page := Path("page.md")).write_text(f"```python\n{example}\n```\n```text\n{quoted}\n```\n")
    with nullcontext() if is_right else pytest.raises(AssertionError, match="The page has"):
        follow(page, run, capsys)


@pytest.mark.usefixtures("shortcuts")
def test_the_tutorial_runs_and_its_claims_hold(run, capsys):
    session, (_, searched, given, imputed) = follow(DOCS / "tutorial.md", run, capsys)

    def score(outcome, pattern):
        return float(re.search(rf"^{pattern} .*? (-?\d+\.\d+)", outcome.stdout, re.M)[1])

    pick, noise = r"\* +\d+", r" +\(?\d+\)? +G"
    assert score(given, pick) > (score(searched, noise) + score(searched, pick)) / 2
    assert "stored in blocks of 'cultivar'" in " ".join(searched.stderr.split())
    agreement = pd.crosstab(pd.read_csv("types/row_clusters.csv")["cluster"], session["cultivar"])
    assert agreement.max(axis=0).sum() > 0.9 * 178 and agreement.idxmax(axis=0).is_unique
    assert ngsi.read_matrix("filled.csv").min(axis=None) > -999 and "Filled" in imputed.stderr
    assert all(Path(name).exists() for name in ("wines.html", "doubt.csv", "types/profile.csv"))
