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


@pytest.mark.parametrize("name", ["discover", "impute", "simulate"])
def test_the_reference_has_every_option(name):
    reference = set(re.findall(r"`(--?[a-z-]+)", (DOCS / "cli.md").read_text(encoding="utf-8")))
    options = [p for p in main.get_command(click.Context(main), name).params if isinstance(p, click.Option)]
    assert {flag for option in options for flag in option.opts + option.secondary_opts} <= reference


def test_the_reference_example_finds_what_it_planted(run):
    (example,) = blocks("cli.md", "sh")
    assert '"structure": "MG+G"' in run_pipeline(run, example.strip()).stdout


def test_the_tutorial_runs_and_its_claims_hold(run):
    session = {}
    for code in blocks("tutorial.md", "python"):
        exec(code, session)
    first, ordered, unordered, given, imputed = (
        run_pipeline(run, line.strip()) for line in blocks("tutorial.md", "sh")
    )
    for quoted, outcome in zip(blocks("tutorial.md", "text"), (first, ordered), strict=True):
        assert all(line in outcome.stderr for line in quoted.splitlines())

    def score(outcome, pattern):
        return float(re.search(rf"^{pattern} .*? (-?\d+\.\d+)", outcome.stdout, re.M)[1])

    pick, noise = r"\* +\d+", r" +\d+ +G"
    assert (
        (score(unordered, noise) + score(unordered, pick)) / 2 < score(given, pick) < score(unordered, pick)
    )
    agreement = pd.crosstab(pd.read_csv("types/row_clusters.csv")["cluster"], session["cultivars"])
    assert agreement.max(axis=0).sum() > 0.9 * 178 and agreement.idxmax(axis=0).is_unique
    assert ngsi.read_matrix("filled.csv").min(axis=None) > -999 and "Filled" in imputed.stderr
    assert Path("wines.html").exists() and Path("doubt.csv").exists()
