"""``ngsi forecast``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from ngsi.cli.analysis import analyse, analysis_options, refuse_shared_paths
from ngsi.cli.messages import tell
from ngsi.cli.reading import read_from_options
from ngsi.errors import InputError
from ngsi.io.wording import counted

if TYPE_CHECKING:
    import pandas as pd

    from ngsi.io.table import Table
    from ngsi.matrix.algebra.arrays import Array
    from ngsi.model.forecast import Forecast


@click.command("forecast")
@click.argument("file")
@click.option(
    "--steps", required=True, type=click.IntRange(min=1), metavar="N", help="How far to look ahead."
)
@click.option("-o", "--output", default="-", metavar="OUT", help="The forecast. By default it is printed.")
@click.option("--level", type=float, metavar="PERCENT", help="Add the ends of an interval, such as 90.")
@click.option("--std", metavar="OUT", help="Also write each value's standard deviation.")
@click.option("--future", metavar="FILE", help="The values of the covariates for the steps to come.")
@click.option("--backtest", is_flag=True, help="Print how forecasts of the last rows would have done.")
@analysis_options
def command(
    file: str,
    steps: int,
    output: str,
    level: float | None,
    std: str | None,
    future: str | None,
    backtest: bool,
    **options: Any,
) -> None:
    """Forecast the series in FILE.

    There is a row for each date to come, and in a panel for each unit. OUT ends in .csv, .tsv, .txt,
    .npy, .xlsx or .parquet. With --backtest the scores are printed, and the forecast goes only to a file.
    """
    from ngsi import backtesting
    from ngsi.io.write import check_output, write_frame
    from ngsi.model.future import Question
    from ngsi.record.forecasting import forecast_of

    outputs = [output] if std is None else [output, std]
    refuse_shared_paths(*outputs, "-" if backtest and output != "-" else None)
    planned = None if future is None else _read_future(future, options)
    question, table = Question(steps, level=level, future=planned), read_from_options(file, options)
    for path in outputs:
        check_output(path, inputs=[*table.paths, *filter(None, [future])])
    _check_reach(table, steps, options)
    record = analyse(table, options)
    table, structure = record.table, f"Structure: {record.structure} ({record.name})."
    if backtest:
        scores = backtesting.backtest(record, steps, backtesting.ORIGINS)
        write_frame(scores.round(3).rename_axis("column"), "-", like=table)
        tell(
            f"Backtested {counted(steps, 'step')} from {counted(backtesting.ORIGINS, 'origin')}. "
            "mase should be under naive_mase, and coverage near 0.9."
        )
        if set(outputs) == {"-"}:
            tell(structure)
            return
    found = forecast_of(record, question)
    for remark in filter(None, found.remarks):
        tell(f"Note: {remark}")
    labelled = table.has_row_labels or record.timeline.is_given
    for path, frame in zip(outputs, _frames(found, level, [path == "-" for path in outputs]), strict=True):
        if not backtest or path != "-":
            write_frame(frame, path, header=table.has_header, index=labelled, like=table)
    tell(f"Forecast {counted(steps, 'step')}. {structure}")


def _read_future(path: str, options: dict[str, Any]) -> pd.DataFrame:
    from ngsi.io.read import load_table

    if not options["covariates"]:
        raise InputError("--future holds the values of covariates. Name them with --covariates.")
    table = load_table(path, allow_text_only=True, missing=options["missing"])
    return table.full_frame(table.values)


def _frames(found: Forecast, level: float | None, printed: list[bool]) -> Iterator[pd.DataFrame]:
    """The forecast, with each column's bounds beside it, and then the standard deviations."""
    import numpy as np
    import pandas as pd

    mean, std = found.moments
    parts = {"": mean} | dict(zip(("_lower", "_upper"), found.bounds(level) if level else (), strict=False))
    for own, is_printed in zip((parts, {"": std}), printed, strict=False):
        frames = [found.frame(_rounded(x, std) if is_printed else x, x is std) for x in own.values()]
        frame = pd.concat(
            [x.add_suffix(end) if end else x for end, x in zip(own, frames, strict=True)], axis=1
        )
        frame = frame.iloc[:, np.arange(frame.shape[1]).reshape(len(own), -1).T.ravel()]
        # Few formats know quarters, and all can hold them as they were written.
        yield frame.rename(index=lambda label: str(label) if isinstance(label, pd.Period) else label)


def _rounded(values: Array, std: Array) -> Array:
    """To five digits, or as many more as show a tenth of the doubt. No whole number loses any."""
    import numpy as np

    with np.errstate(all="ignore"):
        finest = np.fmin(
            np.log10(np.abs(values)) - 4, np.log10(np.where(std > 0, std, 1e-11 * np.abs(values))) - 1
        )
    decimals = np.maximum(-np.floor(np.nan_to_num(finest, neginf=0)), 0).astype(int)
    return np.asarray(np.vectorize(round, [float])(values.astype(object), decimals.astype(object)))


def _check_reach(table: Table, steps: int, options: dict[str, Any]) -> None:
    """A refusal need not wait for the search."""
    from ngsi.model.forecasting import check_reach
    from ngsi.model.time_choice import read_timeline
    from ngsi.options import Options

    table = table.transposed() if options["transpose"] else table
    asked = Options(time=options["time"], unit=options["unit"], drop=list(options["drop"]))
    line = read_timeline(table, asked)
    check_reach(line, steps, len(set(table.data_positions) - set(line.columns)))
