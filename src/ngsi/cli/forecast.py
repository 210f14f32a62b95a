"""``ngsi forecast``."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from ngsi.cli.analysis import analyse, analysis_options, refuse_shared_paths
from ngsi.cli.messages import tell
from ngsi.cli.reading import popped_overrides, read_from_options
from ngsi.errors import InputError
from ngsi.io.wording import counted
from ngsi.progress import stage

if TYPE_CHECKING:
    import pandas as pd

    from ngsi.io.table import Table
    from ngsi.matrix.algebra.arrays import Array
    from ngsi.model.forecast import Forecast
    from ngsi.model.future import Question
    from ngsi.model.model import Model
    from ngsi.record.record import Record


@click.command("forecast")
@click.argument("file")
@click.option(
    "--steps", required=True, type=click.IntRange(min=1), metavar="N", help="How far to look ahead."
)
@click.option("-o", "--output", default="-", metavar="OUT", help="The forecast. By default it is printed.")
@click.option("--level", type=float, metavar="PERCENT", help="Add the ends of an interval, such as 90.")
@click.option("--std", metavar="OUT", help="Also write each value's standard deviation.")
@click.option("--future", metavar="FILE", help="The values of the covariates for the steps to come.")
@click.option("--history", metavar="FILE", help="Newer rows, from which a saved model goes on.")
@click.option("--backtest", is_flag=True, help="Print how forecasts of the last rows would have done.")
@analysis_options
def command(
    file: str,
    steps: int,
    output: str,
    level: float | None,
    std: str | None,
    future: str | None,
    history: str | None,
    backtest: bool,
    **options: Any,
) -> None:
    """Forecast the series in FILE, or from a saved model or result.

    There is a row for each date to come, and in a panel for each unit. OUT ends in .csv, .tsv, .txt,
    .npy, .xlsx or .parquet. With --backtest the scores are printed, and the forecast goes only to a file.
    """
    from ngsi.io.write import check_output, write_frame
    from ngsi.model.future import Question
    from ngsi.record.forecasting import forecast_of
    from ngsi.record.record import Record

    outputs = [output] if std is None else [output, std]
    refuse_shared_paths(*outputs, "-" if backtest and output != "-" else None)
    saved = _saved(file, history, options)
    if future and saved is None and not options["covariates"]:
        raise InputError("--future holds the values of covariates. Name them with --covariates.")
    question = Question(steps, level=level, future=None if future is None else _read_future(future, options))

    def check_outputs(inputs: list[str]) -> None:
        for path in outputs:
            check_output(path, inputs=[*inputs, *filter(None, [future, history])])

    if saved is None:
        table = read_from_options(file, options)
        check_outputs(table.paths)
        _check_reach(table, steps, options)
        saved = analyse(table, options)
    else:
        check_outputs([file])
    if isinstance(saved, Record):
        if backtest:
            _print_backtest(saved, steps)
        if backtest and set(outputs) == {"-"}:
            tell(f"Structure: {saved.structure} ({saved.name}).")
            return
        with stage("Forecasting"):
            found, table, name = forecast_of(saved, question), saved.table, saved.name
    elif backtest:
        raise InputError(
            "--backtest fits the table's earlier rows again, so it takes no model and no --history."
        )
    else:
        found, table, name = _from_model(saved, question, history, options)
    for remark in filter(None, found.remarks):
        tell(f"Note: {remark}")
    labelled = table.has_row_labels or found.line.is_given
    for path, frame in zip(outputs, _frames(found, level, [path == "-" for path in outputs]), strict=True):
        if not backtest or path != "-":
            write_frame(frame, path, header=table.has_header, index=labelled, like=table)
    tell(f"Forecast {counted(steps, 'step')}. Structure: {saved.structure} ({name}).")


def _saved(file: str, history: str | None, options: dict[str, Any]) -> Record | Model | None:
    """None for a table. A result that is to go on from newer rows gives its model."""
    from ngsi.api import load
    from ngsi.io.files.source import is_saved
    from ngsi.model.model import Model

    if not is_saved(file):
        if history is not None:
            raise InputError(f"--history holds newer rows for a saved model, and {file} is none.")
        return None
    context, fitting = click.get_current_context(), dict(options)
    if history is not None:
        popped_overrides(fitting)
        del fitting["missing"]
    for own in context.command.params:
        is_given = context.get_parameter_source(own.name or "") is click.core.ParameterSource.COMMANDLINE
        if is_given and own.name in fitting and own.name != "quiet":
            raise InputError(f"{own.opts[-1]} does not apply to {file}, which is already fitted.")
    found = load(file)
    saved: Record | Model = (
        found if isinstance(found, Model) else found.model if history else found._record  # noqa: SLF001
    )
    return saved


def _from_model(
    model: Model, question: Question, history: str | None, options: dict[str, Any]
) -> tuple[Forecast, Table, str]:
    from ngsi.io.options import ReadOptions
    from ngsi.model.applying import forecast_from

    reading = ReadOptions(missing=options["missing"], **popped_overrides(options))
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        found = forecast_from(model, question, history, reading)
    for warning in caught:
        tell(f"Note: {warning.message}")
    return found


def _print_backtest(record: Record, steps: int) -> None:
    from ngsi.backtesting import ORIGINS, backtest
    from ngsi.io.write import write_frame

    write_frame(backtest(record, steps, ORIGINS).round(3).rename_axis("column"), "-", like=record.table)
    tell(
        f"Backtested {counted(steps, 'step')} from {counted(ORIGINS, 'origin')}. "
        "mase should be under naive_mase, and coverage near 0.9."
    )


def _read_future(path: str, options: dict[str, Any]) -> pd.DataFrame:
    from ngsi.io.read import load_table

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
