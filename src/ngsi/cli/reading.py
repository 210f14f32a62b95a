"""The options that override the reader's guesses, shared by every command that takes a table."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from ngsi.io.table import Table

Command = TypeVar("Command", bound=Callable[..., Any])

# By the keyword of `read_table` that each one sets.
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
}


def reader_options(command: Command) -> Command:
    """Add the reader's options to a click command."""
    for keyword, (flag, settings) in reversed(_OPTIONS.items()):
        command = click.option(flag, keyword, **settings)(command)
    return command


def read_from_options(path: str, options: dict[str, Any]) -> "Table":
    """Read `path`, popping the reader's own options from `options`.

    The command's own "missing" and "drop" are consulted and left in place: a word that means missing, or
    a column full of stray words, must be known while reading.
    """
    from ngsi.io.read import read_table  # keeps pandas out of `ngsi --help`

    overrides = {keyword: options.pop(keyword) for keyword in _OPTIONS if keyword in options}
    return read_table(path, missing=options.get("missing"), drop=options.get("drop"), **overrides)
