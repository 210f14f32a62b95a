"""``ngsi train``."""

import click

from ngsi.cli.groups import LazyGroup


@click.group(
    "train", cls=LazyGroup, modules={n: f"ngsi.cli.train_{n}" for n in ("judge", "matrix", "cnn", "parser")}
)
def command() -> None:
    """Train the Judge, or a guider. A guider needs PyTorch."""
