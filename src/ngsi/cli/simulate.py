"""``ngsi simulate``."""

from __future__ import annotations

import click

from ngsi.cli.messages import quiet_option


@click.command("simulate")
@click.argument("structure")
@click.option("-o", "--output", required=True, metavar="OUT", help="The file to write; - prints CSV.")
@click.option("--shape", type=(int, int), default=(200, 200), metavar="ROWS COLUMNS", help="(200 200)")
@click.option("--size", default=10, metavar="N", help="Every rank and number of clusters or features (10).")
@click.option("--noise", default=1.0, metavar="VARIANCE", help="Against a signal of variance 1 (1).")
@click.option("--seed", default=0, metavar="N", help="Random seed (0).")
@click.option(
    "--types", multiple=True, metavar="TYPE", help="Such as count. Several are dealt to the columns in turn."
)
@quiet_option
def command(
    structure: str,
    output: str,
    shape: tuple[int, int],
    size: int,
    noise: float,
    seed: int,
    types: tuple[str, ...],
    quiet: bool,
) -> None:
    """Draw a matrix from a structure, such as "MG+G".

    OUT ends in .csv, .tsv, .txt, .npy, .xlsx or .parquet, and holds the numbers alone, with no labels.
    """
    import pandas as pd

    from ngsi.api import simulate
    from ngsi.io.write import check_output, write_frame

    check_output(output)
    values = simulate(structure, shape=shape, size=size, noise=noise, seed=seed, types=types)
    write_frame(pd.DataFrame(values, copy=False), output, header=False, index=False)
