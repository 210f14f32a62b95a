"""The manual's commands run, and its reference misses no option."""

import re
import shlex
from pathlib import Path

import click
import pandas as pd
import pytest

import ngsi
from ngsi.cli import main

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.S | re.M)


def run_pipeline(run, line):
    outcome = None
    for command in line.split(" | "):
        program, *args = shlex.split(command)
        assert program == "ngsi"
        outcome = run(*args, stdin=outcome and outcome.stdout)
    return outcome


@pytest.mark.parametrize("name", ["discover", "impute", "forecast", "simulate"])
def test_the_reference_has_every_option(name):
    reference = set(re.findall(r"`(--?[a-z-]+)", (DOCS / "cli.md").read_text(encoding="utf-8")))
    options = [p for p in main.get_command(click.Context(main), name).params if isinstance(p, click.Option)]
    assert {flag for option in options for flag in option.opts + option.secondary_opts} <= reference


def test_the_reference_example_finds_what_it_planted(run):
    (example,) = blocks("cli.md", "sh")
    assert '"structure": "MG+G"' in run_pipeline(run, example.strip()).stdout


def wording(text):
    """Decimals may differ in their last digits from one machine to the next."""
    return " ".join(re.sub(r"[-+]?\d*\.\d+", "#", text).split())


def follow(page, run, capsys):
    """Run a page's examples in order. Each quoted output must come from the example above it."""
    session, outcomes, printed = {}, [], ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M):
        if language == "python":
            exec(code, session)
            printed = capsys.readouterr().out
        elif language == "text":
            assert (
                code and [line for line in code.splitlines() if wording(line) not in wording(printed)] == []
            )
        elif code.startswith("ngsi"):
            outcomes.append(run_pipeline(run, code.strip()))
            printed = outcomes[-1].stdout + outcomes[-1].stderr
    return session, outcomes


def test_the_readme_shows_real_output(run, capsys):
    follow("../README.md", run, capsys)
    assert Path("wines.html").exists()


@pytest.mark.parametrize("page", ["groups.md", "factors.md", "types.md", "time.md"])
def test_the_task_pages_show_real_output(page, run, capsys):
    assert blocks(page, "text")
    follow(page, run, capsys)


def test_the_tutorial_runs_and_its_claims_hold(run, capsys):
    session, (_, searched, given, imputed) = follow("tutorial.md", run, capsys)

    def score(outcome, pattern):
        return float(re.search(rf"^{pattern} .*? (-?\d+\.\d+)", outcome.stdout, re.M)[1])

    pick, noise = r"\* +\d+", r" +\(?\d+\)? +G"
    assert score(given, pick) > (score(searched, noise) + score(searched, pick)) / 2
    assert "sorting" in searched.stderr
    agreement = pd.crosstab(pd.read_csv("types/row_clusters.csv")["cluster"], session["cultivar"])
    assert agreement.max(axis=0).sum() > 0.9 * 178 and agreement.idxmax(axis=0).is_unique
    assert ngsi.read_matrix("filled.csv").min(axis=None) > -999 and "Filled" in imputed.stderr
    assert all(Path(name).exists() for name in ("wines.html", "doubt.csv", "types/profile.csv"))
