"""``ngsi train matrix``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ngsi.cli.train_streams import with_streams
from ngsi.errors import InputError

if TYPE_CHECKING:
    from ngsi.training.streams import Streams


@click.command("matrix")
@with_streams
@click.option(
    "--matrices", type=click.IntRange(min=10), default=9000, show_default=True, help="Matrices to simulate."
)
@click.option(
    "--searches",
    type=click.IntRange(min=0),
    help="Further ones, labelled with the Judge's pick from an exhaustive search.  [default: one for 40]",
)
@click.option("--steps", type=click.IntRange(min=1), default=12000, show_default=True, help="Training steps.")
@click.option("--device", default="cpu", show_default=True, help="A PyTorch device, such as cuda.")
def command(
    output: Path, streams: Streams, matrices: int, searches: int | None, steps: int, device: str
) -> None:
    """Train the default matrix guider.

    The defaults make the network that ships with ngsi. Use the result with --guider FILE.
    """
    try:
        from ngsi.training.matrix import train_matrix_guider
    except ImportError as error:
        raise InputError("Training needs PyTorch: pip install 'ngsi[torch]'.") from error

    searches = matrices // 40 if searches is None else searches
    train_matrix_guider(output, streams, matrices=matrices, searches=searches, steps=steps, device=device)
