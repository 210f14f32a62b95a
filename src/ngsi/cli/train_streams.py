"""The options of the commands that train on streams of simulated tables."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click


def with_streams(train: Callable[..., None]) -> Callable[..., None]:
    """Gives a command its ``output`` and its ``streams``."""

    @click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, path_type=Path),
        required=True,
        help="The .safetensors file to write.",
    )
    @click.option(
        "--seed", type=click.IntRange(0, 2**63 - 1), default=0, show_default=True, help="The random seed."
    )
    @click.option(
        "--checkpoints",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="A folder that keeps the examples, from which a later run of the same code goes on.",
    )
    @click.option(
        "--jobs", type=click.IntRange(min=1), help="Processes that fit tables.  [default: all cores]"
    )
    @wraps(train)
    def command(output: Path, seed: int, checkpoints: Path | None, jobs: int | None, **options: Any) -> None:
        from ngsi.io.files.atomic import check_writable
        from ngsi.training.streams import Streams

        check_writable(output)
        with nullcontext(checkpoints) if checkpoints else TemporaryDirectory() as folder:
            train(output, Streams(seed, Path(folder), jobs or -1, partial(click.echo, err=True)), **options)
        click.echo(f"Wrote {output}.", err=True)

    return command
