"""``ngsi train judge``."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import click


@click.command("judge")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The .safetensors file to write.",
)
@click.option(
    "--tables",
    type=click.IntRange(min=40),
    default=1800,
    show_default=True,
    help="Simulated tables to search.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), default=0, show_default=True, help="The random seed."
)
@click.option(
    "--checkpoints",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder that keeps the examples, from which a later run of the same code goes on.",
)
@click.option("--jobs", type=click.IntRange(min=1), help="Processes that search.  [default: all cores]")
def command(output: Path, tables: int, seed: int, checkpoints: Path | None, jobs: int | None) -> None:
    """Train the Judge on simulated tables.

    The defaults make the weights that ship with ngsi, in about an hour and a half of one core.
    """
    from ngsi.io.files.atomic import check_writable
    from ngsi.training.judge import train_judge

    check_writable(output)
    with nullcontext(checkpoints) if checkpoints else TemporaryDirectory() as folder:
        train_judge(
            output,
            seed=seed,
            tables=tables,
            checkpoints=Path(folder),
            n_jobs=jobs or -1,
            progress=lambda message: click.echo(message, err=True),
        )
    click.echo(f"Wrote {output}.", err=True)
