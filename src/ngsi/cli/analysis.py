"""What ``ngsi discover`` and ``ngsi impute`` share: the options of a search, and running it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from ngsi.cli.messages import quiet_option, search_log, tell
from ngsi.cli.reading import Command, reader_options
from ngsi.cli.scheduler import on_scheduler
from ngsi.errors import InputError

if TYPE_CHECKING:
    from ngsi.io.table import Table
    from ngsi.record.record import Record

_POSITIVE = click.IntRange(min=1)
_SEARCH_ONLY = ("depth", "guider", "beam", "order", "time_limit", "repeats")

_OPTIONS = (
    click.option(
        "--missing", multiple=True, metavar="VALUE", help="A number or word for a gap. May be repeated."
    ),
    click.option("--drop", multiple=True, metavar="COLUMN", help="Leave a column out. May be repeated."),
    click.option(
        "--types",
        multiple=True,
        metavar="[COLUMN=]TYPE",
        help="continuous, positive, binary, ordinal, category or count. May be repeated. The default "
        "finds them.",
    ),
    click.option(
        "--categories",
        multiple=True,
        is_flag=False,
        flag_value="all",
        metavar="[COLUMN|all]",
        help="Model a text column, or all that are fit for it. May be repeated.",
    ),
    click.option(
        "--covariates",
        multiple=True,
        metavar="COLUMN",
        help="Keep this column's effect out of the structure. May be repeated.",
    ),
    click.option("--time", metavar="COLUMN", help="The dates or times. By default they are found."),
    click.option(
        "--unit", multiple=True, metavar="COLUMN", help="Names each series of a panel. May be repeated."
    ),
    click.option("--log", is_flag=True, help="Model the logarithm of the data, as continuous."),
    click.option("--transpose", is_flag=True, help="Swap rows and columns after reading."),
    click.option(
        "--scale",
        type=click.Choice(["auto", "columns", "global", "none"]),
        default="auto",
        help="Rescale each column, the whole table, or nothing. The default decides from the data.",
    ),
    click.option(
        "--order",
        type=click.Choice(["auto", "rows", "columns", "both", "none"]),
        help="Which axes may hold a chain. Use none if the order means nothing.",
    ),
    click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Random seed (0)."),
    click.option("--depth", type=_POSITIVE, metavar="N", help="Most productions in a structure (3)."),
    click.option(
        "--guider", metavar="NAME|FILE|none", help="default, cnn, a weights file, or none to try every move."
    ),
    click.option("--beam", type=_POSITIVE, metavar="N", help="Structures kept at each level."),
    click.option("--repeats", type=_POSITIVE, metavar="N", help="Search with N seeds; say how they agree."),
    click.option("--structure", metavar="TEXT", help='Skip the search and fit this, such as "MG+G".'),
    click.option(
        "--size",
        "sizes",
        multiple=True,
        metavar="[NAME=]N",
        help="Fix a size of --structure, such as 5 or row_clusters=5. May be repeated.",
    ),
    click.option("--time-limit", type=float, metavar="S", help="Return the best so far after S seconds."),
    click.option("--jobs", "n_jobs", type=int, metavar="N", help="Parallel fits; -1 uses every core."),
    click.option("--scheduler", metavar="ADDRESS", help="Run the fits on this Dask cluster."),
    quiet_option,
)


def analysis_options(command: Command) -> Command:
    """Add the options of the data, the search and the reader to a click command."""
    command = reader_options(command)
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def analyse(table: Table, options: dict[str, Any]) -> Record:
    """Search, or fit the given structure, with progress and then the notes on standard error."""
    from ngsi import analysis
    from ngsi.io.options import ReadOptions

    given = {name: value for name, value in options.items() if value not in (None, ())}
    if "structure" in given:
        _refuse_search_options(given)
    elif "sizes" in given:
        raise InputError("--size needs --structure, since a size belongs to one structure.")
    if given.pop("transpose"):
        table = table.transposed()
    given["drop"] = table.dropped  # some are left behind by --transpose and --long
    given["sizes"] = _sizes(given.get("sizes", ()))
    given["types"] = _types(given.get("types", ()), table)
    if "all" in given.get("categories", ()) and "all" not in table.all_columns:
        given["categories"] = True
    # A word needs nothing here, as the reader has made it NaN.
    given["missing"] = ReadOptions(missing=given.get("missing")).missing_numbers
    log = search_log(given.pop("quiet"))
    with on_scheduler(given.pop("scheduler", None)):
        record = analysis.analyse(table, progress=log, borrowed=False, **given)
    for note in record.notes:
        tell(f"Note: {note}")
    return record


def refuse_shared_paths(*paths: str | None) -> None:
    """One output must not replace another."""
    places = [os.path.realpath(path) for path in paths if path not in (None, os.devnull)]
    for place in places:
        if places.count(place) > 1:
            raise InputError(
                f"two outputs would be written to {os.path.basename(place)}. Give each its own name"
            )


def _refuse_search_options(given: dict[str, Any]) -> None:
    for name in _SEARCH_ONLY:
        if name in given:
            raise InputError(
                f"--{name.replace('_', '-')} steers the search, which --structure skips. Use one."
            )


def _sizes(texts: tuple[str, ...]) -> int | dict[str, int] | None:
    sizes = {}
    for text in texts:
        name, _, size = text.rpartition("=")
        if not size.strip().isdecimal() or (not name and len(texts) > 1):
            raise InputError(
                f"cannot read --size {text}. Give one number, or name each size: --size row_clusters=5"
            )
        sizes[name.strip().replace("-", "_")] = int(size)
    return sizes.get("", sizes or None)


def _types(texts: tuple[str, ...], table: Table) -> str | dict[str, str]:
    """A bare type is for every numeric column that is not named."""
    types = {name: kind.strip() for name, _, kind in (text.rpartition("=") for text in texts)}
    rest = types.pop("", "auto")
    if types and rest != "auto":
        return dict.fromkeys(map(str, table.column_labels), rest) | types
    return types or rest
