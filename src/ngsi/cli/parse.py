"""``ngsi parse``."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from ngsi.cli.program_text import display_name, naming, read_with_line_end
from ngsi.errors import InputError
from ngsi.progress import stage
from ngsi.report.text import printable

if TYPE_CHECKING:
    from ngsi.programs import ParseError
    from ngsi.programs.reader import Reader

_CONTEXT = 50  # characters shown on each side of an error
# The time allowed for finding every error. A few errors take a small part of it.
_SECONDS = 10.0
_SECONDS_A_CHARACTER = 2e-5


@click.command("parse")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--language", metavar="NAME", help="A built-in language.  [default: while]")
@click.option("--parser", "parser_file", metavar="FILE", help="A parser made by ngsi train parser.")
@click.option("--json", "as_json", is_flag=True, help="Print the tree as JSON.")
@click.option("--repair", is_flag=True, help="Print the text with every error mended, in place of the tree.")
def command(file: str, language: str | None, parser_file: str | None, as_json: bool, repair: bool) -> None:
    """Parse a program and print its tree, or list its errors, each with its likeliest repair.

    FILE is UTF-8 text, or - for standard input.
    """
    from ngsi.programs import ParseError
    from ngsi.programs.model import builtin_model, load_model
    from ngsi.programs.reader import Reader
    from ngsi.programs.trees import pretty_lines, to_json

    if language is not None and parser_file is not None:
        raise InputError("give --language or --parser, not both")
    if as_json and repair:
        raise InputError("give --json or --repair, not both")
    reader = Reader(builtin_model(language or "while") if parser_file is None else load_model(parser_file))
    text, line_end = read_with_line_end(file)
    with naming(file):
        try:
            tree = reader.parse(text)
        except ParseError as error:
            mended, reports = _mend(reader, text, error)
            listing = f"\n{display_name(file)}: ".join(reports)
            if not repair or mended is None:
                raise InputError(listing) from error
            click.echo("\n".join(map(printable, f"{display_name(file)}: {listing}".split("\n"))), err=True)
            text = mended
    if repair:
        if sys.stdout.isatty():
            text = re.sub(r"[^\n\t]+", lambda run: _escaped(run[0]), text)
        _write([text.replace("\n", line_end)])
    elif as_json:
        click.echo(to_json(tree))
    else:
        _write(pretty_lines(tree, show=_escaped))


@stage("Looking for a repair")
def _mend(reader: Reader, text: str, first: ParseError) -> tuple[str | None, list[str]]:
    """The mended text, or None if the search did not finish; and a report of each error."""
    from ngsi.programs.repair.diagnosis import diagnose
    from ngsi.programs.repair.domain import Deadline
    from ngsi.programs.repair.mender import Mender

    deadline = Deadline(_SECONDS + _SECONDS_A_CHARACTER * len(text))
    best = next(iter(Mender(reader.scanner, reader.model.habits)(text, 1, deadline)), None)
    lines = text.split("\n")
    reports = [
        f"{error}\n  Likeliest repair: {remedy}\n{_point_at(lines, error.line, error.column)}"
        for error, remedy in (diagnose(reader.scanner, text, best) if best else ())
    ] or [f"{first}\n{_point_at(lines, first.line, first.column)}"]
    if best is None or best.n_searched < len(best.edits):
        return None, [*reports, "no repair of the whole text was found in time, so there may be more errors"]
    return best.text, reports


def _write(pieces: Iterable[str]) -> None:
    # As bytes, so that the output is UTF-8 like the input, whatever the locale.
    sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
    sys.stdout.buffer.flush()


def _escaped(leaf: object) -> str:
    """A token on one line, with nothing in it that could steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(leaf))


def _point_at(lines: list[str], line_number: int, column: int) -> str:
    """The offending part of a line, with a caret beneath."""
    from rich.cells import cell_len

    line = lines[line_number - 1]
    first = max(0, column - 1 - _CONTEXT)
    before = f"  {line_number} | {'...' if first else ''}{printable(line[first : column - 1])}"
    after = printable(line[column - 1 : column + _CONTEXT]) + ("..." if len(line) > column + _CONTEXT else "")
    return f"{before}{after}\n{' ' * cell_len(before)}^"
