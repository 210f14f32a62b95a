"""The options that override the reader's guesses, shared by every command that takes a table."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ngsi.cli.messages import search_log
from ngsi.errors import InputError

if TYPE_CHECKING:
    from ngsi.io.table import Table
    from ngsi.model.model import Model

Command = TypeVar("Command", bound=Callable[..., Any])

# Whoever gives the columns their roles means the table as it stands, even if it looks long.
_ROLES = ("categories", "covariates", "types")
# By the keyword of `load_table` that each one sets.
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "format": (
        "--format",
        {
            "type": click.Choice(["text", "xlsx", "npy", "npz", "mat", "mtx", "parquet", "h5ad"]),
            "help": "The file's format, if its content and name mislead.",
        },
    ),
    "select": ("--select", {"metavar": "NAME", "help": "The sheet, variable, array or layer to read."}),
    "delimiter": ("--delimiter", {"metavar": "CHAR", "help": "Field separator: a character, tab or space."}),
    "decimal": ("--decimal", {"type": click.Choice([".", ","]), "help": "The decimal mark."}),
    "encoding": ("--encoding", {"metavar": "NAME", "help": "Text encoding, such as cp1250."}),
    "skip_rows": (
        "--skip-rows",
        {"type": click.IntRange(min=0), "metavar": "N", "help": "The table starts after N lines."},
    ),
    "header": ("--header/--no-header", {"default": None, "help": "Whether the first row names the columns."}),
    "row_labels": ("--row-labels", {"metavar": "COLUMN", "help": "The column that names the rows, or none."}),
    "keep": (
        "--keep",
        {"multiple": True, "metavar": "COLUMN", "help": "Read a column as data though it looks like an ID."},
    ),
    "pad_rows": ("--pad-rows", {"is_flag": True, "help": "Take the cells that short rows lack as missing."}),
    "long": ("--long", {"metavar": "ROW,COLUMN,VALUE", "help": "Make a table with one cell to a line wide."}),
}


def reader_options(command: Command) -> Command:
    """Add the reader's options to a click command."""
    for keyword, (flag, settings) in reversed(_OPTIONS.items()):
        command = click.option(flag, keyword, **settings)(command)
    return command


def popped_overrides(options: dict[str, Any]) -> dict[str, Any]:
    """The reader's own options, which leave `options`."""
    return {keyword: options.pop(keyword) for keyword in _OPTIONS if keyword in options}


def read_from_options(path: str, options: dict[str, Any], *, to_copy: bool = False) -> "Table":
    """Read `path`, popping the reader's own options from `options`.

    The command's own "missing" and "drop" are consulted and left in place: a word that means missing, or
    a column full of stray words, must be known while reading. `to_copy` keeps the file's own cells.
    """
    # These keep pandas out of `ngsi --help`.
    import pandas as pd

    from ngsi.io.read import load_table
    from ngsi.io.roles.aside import with_labels_as_columns
    from ngsi.io.roles.long_format import is_only_keys_and_values, long_format_advice

    overrides = popped_overrides(options)
    shared = {keyword: options.get(keyword) for keyword in ("missing", "drop")}
    shared["categories"] = "all" in options.get("categories", ()) or options.get("categories")
    log = search_log(options.get("quiet", False) or path == "-")
    table = load_table(path, log, keep_original=to_copy, allow_text_only=True, **shared, **overrides)
    is_meant = overrides["long"] or overrides["keep"] or any(map(options.get, (*_ROLES, "time", "unit")))
    if not is_meant and is_only_keys_and_values(table) and (advice := long_format_advice(table)):
        as_it_is = f". To analyse it as it is, use --keep {shlex.quote(str(table.column_labels[-1]))}"
        raise InputError(advice + (as_it_is if table.shape[1] > 1 else ""))
    if overrides["row_labels"] is None and not options.get("transpose") and _labels_are_data(table, options):
        return with_labels_as_columns(table, pd.RangeIndex(table.shape[0]))
    return table


def read_model(path: str) -> "Model":
    """That of a saved model, or of a saved result."""
    from ngsi.api import load
    from ngsi.model.model import Model

    found = load(path)
    model: Model = found if isinstance(found, Model) else found.model
    return model


def _labels_are_data(table: "Table", options: dict[str, Any]) -> bool:
    """Whether the first column, which the reader took for labels, is asked for or needed in the model."""
    labels = table.row_labels
    if not table.has_row_labels or labels.name is None:
        return False
    categories, covariates, types = (options.get(role, ()) for role in _ROLES)
    named = {*categories, *covariates, *(text.rpartition("=")[0] for text in types)}
    is_category = 3 * labels.nunique() <= len(labels)
    return str(labels.name) in named or (is_category and ("all" in categories or table.shape[1] < 2))
