"""``ngsi impute``."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from ngsi.cli.analysis import analyse, analysis_options, refuse_shared_paths, tell
from ngsi.cli.reading import read_from_options
from ngsi.report.text import count


@click.command("impute")
@click.argument("file")
@click.option("-o", "--output", required=True, metavar="OUT", help="The filled-in table; - prints it.")
@click.option("--std", metavar="OUT", help="Also write each filled cell's standard deviation.")
@analysis_options
def command(file: str, output: str, std: str | None, **options: Any) -> None:
    """Fill the gaps of the table in FILE.

    The fill starts from the structure that `ngsi discover` would pick. Labels, text columns, units
    and observed cells are kept. OUT ends in .csv, .tsv, .txt, .npy, .xlsx or .parquet. Text keeps
    the separator of FILE, unless that name asks for another.
    """
    import numpy as np
    from scipy import sparse

    from ngsi.io.write import check_output, write_table
    from ngsi.result import Result

    outputs = [output] if std is None else [output, std]
    refuse_shared_paths(*outputs)
    for path in outputs:
        check_output(path, inputs=(file,))
    table = read_from_options(file, options)
    # The numbers go in alone, so that they come back as an array that can be transposed again.
    numbers = replace(table, is_frame=False, input_columns=None, set_aside={})
    result = Result(analyse(numbers, options | {"drop": None}))
    answers = [result.impute()] if std is None else result.impute(return_std=True)
    for values, path in zip(answers, outputs, strict=True):
        write_table(table, values.T if options["transpose"] else values, path)

    filled = answers[0]
    left = int(np.isnan(filled.data if sparse.issparse(filled) else filled).sum())
    gaps = result.to_dict()["missing"]
    tell(f"Filled {gaps - left:,} of {count(gaps, 'gap')}. Structure: {result.structure} ({result.name}).")
    if left:
        tell("The rest lie in wholly empty rows or columns, and stay empty.")
