"""``ngsi impute``."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from ngsi.cli.analysis import analyse, analysis_options, refuse_shared_paths
from ngsi.cli.messages import tell
from ngsi.cli.reading import read_from_options
from ngsi.io.wording import counted, quoted
from ngsi.progress import stage

if TYPE_CHECKING:
    from ngsi.io.table import Table


@click.command("impute")
@click.argument("file")
@click.option("-o", "--output", required=True, metavar="OUT", help="The filled-in table; - prints it.")
@click.option(
    "--draws",
    type=click.IntRange(min=1),
    metavar="N",
    help="For analysis: stack N tables with drawn fills, numbered in a column `draw`. 20 is usual.",
)
@click.option("--std", metavar="OUT", help="Also write each filled cell's standard deviation.")
@click.option(
    "--values",
    type=click.Choice(["expected", "likeliest"]),
    default="expected",
    help="likeliest gives whole numbers and scale points.",
)
@analysis_options
def command(file: str, output: str, draws: int | None, std: str | None, values: str, **options: Any) -> None:
    """Fill the gaps of the table in FILE.

    To analyse the filled table, use --draws 20: analyse each draw, and combine the answers by Rubin's
    rules (ngsi.pool). One table of expected values biases slopes and makes intervals too narrow.

    The fill starts from the structure that `ngsi discover` would pick. Whatever is not filled comes
    back as it was, and a note before the search says what OUT cannot hold. OUT ends in .csv, .tsv,
    .txt, .npy, .xlsx or .parquet. Text keeps the separator of FILE, unless that name asks for another.
    """
    from ngsi.io.roles.dropped import withheld
    from ngsi.io.write import check_copy, check_output, write_table, writing
    from ngsi.record.filling import count_unfilled, drawn
    from ngsi.result import Result

    if draws is not None and std is not None:
        raise click.UsageError("--draws shows the uncertainty itself, so it cannot go with --std.")
    outputs = [output] if std is None else [output, std]
    refuse_shared_paths(*outputs)
    table = read_from_options(file, options, to_copy=True)
    copied, told = [table] if std is None else [table, withheld(table)[0]], []
    for own, path in zip(copied, outputs, strict=True):
        check_output(path, inputs=table.paths)
        told += check_copy(own, path)
    for note in told:
        tell(f"Note: {note}")
    record = analyse(table, options)
    result, laid_out = Result(record), partial(_laid_out, table, options["transpose"])
    if draws is None:
        found = result.impute(return_std=std is not None, values=values)
        answers = [found] if std is None else found
        for own, answer, path in zip(copied, answers, outputs, strict=True):
            write_table(own, laid_out(answer), path)
        advice = "To analyse the table, use --draws 20: these fills would bias slopes and narrow intervals."
    else:
        tables = drawn(record, draws, None)
        with stage("Drawing fills"):
            answers = [next(tables)]
        with writing("Writing the draws", output):
            name, notes = _write_stacked(table, map(laid_out, chain(answers, tables)), output)
        for note in (note for note in notes if note not in told):
            tell(f"Note: {note}")
        advice = (
            f"Stacked {counted(draws, 'draw')}, numbered in the column {quoted(name)}. Analyse each by "
            "itself, and combine the answers by Rubin's rules (ngsi.pool)."
        )

    gaps, left = record.n_missing, count_unfilled(record, answers[0])
    tell(f"Filled {gaps - left:,} of {counted(gaps, 'gap')}. Structure: {result.structure} ({result.name}).")
    if left:
        tell("The rest lie in wholly empty rows or columns, and stay empty.")
    if draws is not None or gaps > left:
        tell(advice)


def _laid_out(table: Table, transposed: bool, answer: Any) -> Any:
    """As the file has its cells."""
    import pandas as pd

    if transposed:
        return (answer.to_numpy() if isinstance(answer, pd.DataFrame) else answer).T
    return answer[:, table.data_positions] if table.set_aside and not table.is_frame else answer


def _write_stacked(table: Table, answers: Iterable[Any], path: str) -> tuple[str, list[str]]:
    """Returns the name of the column that numbers them, and notes on what the file cannot keep."""
    import numpy as np

    from ngsi.io.write import write_pieces
    from ngsi.io.writers.copy import copy_of_table

    name = "draw"
    while name in map(str, (*table.all_columns, *table.row_labels.names)):
        name += "_"
    # A blank row would belong to no draw.
    copies = (replace(copy_of_table(table, answer), blank_rows=[]) for answer in answers)
    numbered = (own.with_columns({name: np.full(own.n_rows, at)}) for at, own in enumerate(copies, 1))
    return name, write_pieces(numbered, path)
