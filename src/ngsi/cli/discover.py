"""``ngsi discover``."""

from __future__ import annotations

import json
import shlex
from typing import Any

import click

from ngsi.cli.analysis import analyse, analysis_options, refuse_shared_paths
from ngsi.cli.messages import tell
from ngsi.cli.reading import read_from_options
from ngsi.errors import InputError
from ngsi.io.files.atomic import check_writable
from ngsi.progress import stage


class _RememberingCommand(click.Command):
    """Keeps the command as it was typed, for the report to quote."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["ngsi.typed"] = shlex.join(["ngsi", "discover", *args])
        return super().parse_args(ctx, args)


@click.command("discover", cls=_RememberingCommand)
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--report", metavar="OUT.html", help="Write a self-contained HTML report.")
@click.option("--save", metavar="OUT.ngsi", help="Save the whole result, for ngsi.load.")
@click.option("--save-model", metavar="OUT.ngsi", help="Save the model without the rows, for ngsi apply.")
@click.option(
    "--export", metavar="FOLDER", help="Write components, labels, loadings and odd rows as CSV files."
)
@analysis_options
def command(
    file: str,
    as_json: bool,
    report: str | None,
    save: str | None,
    save_model: str | None,
    export: str | None,
    **options: Any,
) -> None:
    """Find the structure of the table in FILE.

    FILE is delimited text (gzipped too), .xlsx, .npy, .npz, .mat, .mtx, Parquet or .h5ad, or - for
    standard input. Ctrl-C ends the search early and prints the best structure so far.
    """
    from ngsi.record.export import check_folder
    from ngsi.record.export import export as write_tables
    from ngsi.record.stability import own_stabilities
    from ngsi.report.terminal import plain_summary
    from ngsi.result import Result

    table = read_from_options(file, options)
    # A mistake in an output's name should not cost a whole search.
    refuse_shared_paths(report, save, save_model, export)
    for output in (report, save, save_model):
        if output == "-":
            raise InputError(
                "--report, --save and --save-model need a file name, as the result goes to standard output."
            )
        if output is not None:
            check_writable(output, inputs=table.paths)
    if export is not None:
        check_folder(export, table.paths)

    record = analyse(table, options)
    result = Result(record)
    with stage("Summing up"):
        if report is not None or export is not None:
            # They show the stabilities, which the summary and the saved result then have too.
            own_stabilities(record)
        if as_json:
            summary = json.dumps(result.to_dict(), indent=2, allow_nan=False)
        else:
            summary = plain_summary(record, notes=False, emphasis=lambda line: click.style(line, bold=True))
    click.echo(summary)
    if save is not None:
        result.save(save)
        tell(f"Saved the result to {save}")
    if save_model is not None:
        result.model.save(save_model)
        tell(f"Saved the model to {save_model}")
    if export is not None:
        for note in write_tables(record, export):
            tell(f"Note: {note}")
        tell(f"Wrote the components to {export}")
    if report is not None:
        from ngsi.report.page import write_report

        write_report(record, report, command=click.get_current_context().meta["ngsi.typed"])
        tell(f"Wrote the report to {report}")
