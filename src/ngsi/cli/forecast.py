"""``ngsi forecast``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ngsi.cli.analysis import analyse, analysis_options, refuse_shared_paths
from ngsi.cli.messages import tell
from ngsi.cli.reading import read_from_options
from ngsi.io.wording import counted

if TYPE_CHECKING:
    from ngsi.io.table import Table


@click.command("forecast")
@click.argument("file")
@click.option(
    "--steps", required=True, type=click.IntRange(min=1), metavar="N", help="How far to look ahead."
)
@click.option("-o", "--output", default="-", metavar="OUT", help="The forecast. By default it is printed.")
@click.option("--std", metavar="OUT", help="Also write each value's standard deviation.")
@analysis_options
def command(file: str, steps: int, output: str, std: str | None, **options: Any) -> None:
    """Forecast the series in FILE.

    There is a row for each date to come, and in a panel for each unit. A 90% interval is the forecast
    plus or minus 1.645 standard deviations. OUT ends in .csv, .tsv, .txt, .npy, .xlsx or .parquet.
    """
    import pandas as pd

    from ngsi.io.write import check_output, write_frame
    from ngsi.record.forecasting import forecast_of

    outputs = [output] if std is None else [output, std]
    refuse_shared_paths(*outputs)
    table = read_from_options(file, options)
    for path in outputs:
        check_output(path, inputs=table.paths)
    _check_reach(table, steps, options)
    record = analyse(table, options)
    found, table = forecast_of(record, steps), record.table
    if found.remark:
        tell(f"Note: {found.remark}")
    labelled = table.has_row_labels or record.timeline.is_given
    for frame, path in zip(found.frames(), outputs, strict=False):
        # Few formats know quarters, and all can hold them as they were written.
        frame = frame.rename(index=lambda label: str(label) if isinstance(label, pd.Period) else label)
        write_frame(frame, path, header=table.has_header, index=labelled, like=table)
    tell(f"Forecast {counted(steps, 'step')}. Structure: {record.structure} ({record.name}).")


def _check_reach(table: Table, steps: int, options: dict[str, Any]) -> None:
    """A refusal need not wait for the search."""
    from ngsi.model.forecasting import check_reach
    from ngsi.model.time_choice import read_timeline
    from ngsi.options import Options

    table = table.transposed() if options["transpose"] else table
    asked = Options(time=options["time"], unit=options["unit"], drop=list(options["drop"]))
    line = read_timeline(table, asked)
    check_reach(line, steps, len(set(table.data_positions) - set(line.columns)))
