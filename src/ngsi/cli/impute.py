"""``ngsi impute``."""

from __future__ import annotations

from typing import Any

import click

from ngsi.cli.analysis import analyse, analysis_options, refuse_shared_paths
from ngsi.cli.messages import tell
from ngsi.cli.reading import read_from_options
from ngsi.io.wording import counted


@click.command("impute")
@click.argument("file")
@click.option("-o", "--output", required=True, metavar="OUT", help="The filled-in table; - prints it.")
@click.option("--std", metavar="OUT", help="Also write each filled cell's standard deviation.")
@click.option(
    "--values",
    type=click.Choice(["expected", "likeliest"]),
    default="expected",
    help="likeliest gives whole numbers and scale points.",
)
@analysis_options
def command(file: str, output: str, std: str | None, values: str, **options: Any) -> None:
    """Fill the gaps of the table in FILE.

    The fill starts from the structure that `ngsi discover` would pick. Whatever is not filled comes
    back as it was, and a note before the search says what OUT cannot hold. OUT ends in .csv, .tsv,
    .txt, .npy, .xlsx or .parquet. Text keeps the separator of FILE, unless that name asks for another.
    """
    import pandas as pd

    from ngsi.io.roles.dropped import withheld
    from ngsi.io.write import check_copy, check_output, write_table
    from ngsi.record.filling import count_unfilled
    from ngsi.result import Result

    outputs = [output] if std is None else [output, std]
    refuse_shared_paths(*outputs)
    table = read_from_options(file, options, to_copy=True)
    copied = [table] if std is None else [table, withheld(table)[0]]
    for own, path in zip(copied, outputs, strict=True):
        check_output(path, inputs=table.paths)
        for note in check_copy(own, path):
            tell(f"Note: {note}")
    record = analyse(table, options)
    result = Result(record)
    answers = (
        [result.impute(values=values)] if std is None else list(result.impute(return_std=True, values=values))
    )
    left = count_unfilled(record, answers[0])
    for own, answer, path in zip(copied, answers, outputs, strict=True):
        if options["transpose"]:
            answer = (answer.to_numpy() if isinstance(answer, pd.DataFrame) else answer).T
        elif table.set_aside and not table.is_frame:
            answer = answer[:, table.data_positions]
        write_table(own, answer, path)

    gaps = record.n_missing
    tell(f"Filled {gaps - left:,} of {counted(gaps, 'gap')}. Structure: {result.structure} ({result.name}).")
    if left:
        tell("The rest lie in wholly empty rows or columns, and stay empty.")
