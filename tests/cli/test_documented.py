"""The manual's commands run, and its reference misses no option."""

import re
import shlex
from pathlib import Path

import click
import pytest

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
