"""``ngsi train judge``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ngsi.cli.train_streams import with_streams

if TYPE_CHECKING:
    from ngsi.training.streams import Streams


@click.command("judge")
@with_streams
@click.option(
    "--tables",
    type=click.IntRange(min=40),
    default=1800,
    show_default=True,
    help="Simulated tables to search.",
)
def command(output: Path, streams: Streams, tables: int) -> None:
    """Train the Judge on simulated tables.

    The defaults make the weights that ship with ngsi, in about two hours of one core.
    """
    from ngsi.training.judge import train_judge

    train_judge(output, streams, tables)
