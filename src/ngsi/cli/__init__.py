"""The command line. Each command imports what it needs when it runs, so that ``--help`` is quick."""

from __future__ import annotations

import click

from ngsi.cli.groups import MainGroup


@click.group(
    cls=MainGroup,
    modules={
        name: f"ngsi.cli.{name}"
        for name in ("discover", "apply", "sample", "impute", "forecast", "simulate", "parse", "train")
    },
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with: ngsi discover table.csv --report report.html",
)
@click.version_option(package_name="ngsi", prog_name="ngsi")
def main() -> None:
    """Find the structure of a table or a program, by a search that a neural network guides."""
