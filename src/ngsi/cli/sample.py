"""``ngsi sample``."""

from __future__ import annotations

import click

from ngsi.cli.messages import quiet_option
from ngsi.cli.reading import read_model


@click.command("sample")
@click.argument("saved", metavar="MODEL")
@click.option("--rows", required=True, type=click.IntRange(min=1), metavar="N", help="How many rows to draw.")
@click.option("--given", multiple=True, metavar="COLUMN=VALUE", help="Fix a column. May be repeated.")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Random seed (0).")
@click.option(
    "-o", "--output", default="-", metavar="OUT", help="The drawn rows. By default they are printed."
)
@quiet_option
def command(saved: str, rows: int, given: tuple[str, ...], seed: int, output: str, quiet: bool) -> None:
    """Draw new rows from a saved model.

    MODEL comes from `ngsi discover --save-model`, or from --save. OUT ends in .csv, .tsv, .txt, .npy,
    .xlsx or .parquet.
    """
    import pandas as pd

    from ngsi.io.cells.original import LARGEST_EXACT
    from ngsi.io.frames.convert import as_pandas
    from ngsi.io.write import check_output, write_frame
    from ngsi.model.applying import given_to

    check_output(output, inputs=[saved])
    model = read_model(saved)
    drawn = model.sample(rows, seed, given=given_to(model, given) or None)
    frame = pd.DataFrame((as_pandas(drawn) or [drawn])[0])
    for at, (_, column) in enumerate(list(frame.items())):
        # A file's counts and answers were read as floats, and would be written as 3.0.
        if column.dtype == float and ((column % 1 == 0) & (column.abs() < LARGEST_EXACT)).all():
            frame.isetitem(at, column.astype("int64"))
    write_frame(frame, output, header=not frame.columns.equals(pd.RangeIndex(frame.shape[1])), index=False)
