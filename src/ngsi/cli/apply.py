"""``ngsi apply``."""

from __future__ import annotations

from typing import Any

import click

from ngsi.cli.messages import quiet_option, tell
from ngsi.cli.reading import popped_overrides, read_model, reader_options
from ngsi.io.wording import counted, listed


@click.command("apply")
@click.argument("saved", metavar="MODEL")
@click.argument("file")
@click.option(
    "-o", "--output", default="-", metavar="OUT", help="The scored table. By default it is printed."
)
@click.option(
    "--predict", multiple=True, metavar="COLUMN", help="Add its prediction from the others. May be repeated."
)
@click.option(
    "--missing", multiple=True, metavar="VALUE", help="A number or word for a gap. May be repeated."
)
@click.option(
    "--drop", multiple=True, metavar="COLUMN", help="Hide a column from the model. May be repeated."
)
@click.option("--transpose", is_flag=True, help="Swap rows and columns after reading.")
@quiet_option
@reader_options
def command(
    saved: str, file: str, output: str, missing: tuple[str, ...], quiet: bool, **options: Any
) -> None:
    """Score the rows of FILE with a saved model.

    MODEL comes from `ngsi discover --save-model`, or from --save. OUT has the columns of FILE as they
    are, and then each row's cluster and its probability, its factor scores or features, and its
    surprise. OUT ends in .csv, .tsv, .txt, .npy, .xlsx or .parquet.
    """
    from ngsi.io.options import ReadOptions
    from ngsi.io.write import check_output, writing
    from ngsi.model.applying import apply_to_file

    reading = ReadOptions(missing=missing, **popped_overrides(options))
    check_output(output, inputs=[saved])
    model = read_model(saved)
    with writing("Scoring", output):
        done = apply_to_file(model, file, output, reading, **options)
    for line in [*(f"Note: {note}" for note in done.notes), *(f"Warning: {own}" for own in done.warnings)]:
        tell(line)
    if not quiet:
        tell(f"Scored {counted(done.n_rows, 'row')}, and added {listed(done.columns)}.")
