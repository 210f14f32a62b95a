"""``ngsi parse``."""

from __future__ import annotations

import sys

import click

from ngsi.cli.program_text import naming, read_text
from ngsi.errors import InputError
from ngsi.report.text import printable

_CONTEXT = 50  # characters shown on each side of an error


@click.command("parse")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--language", metavar="NAME", help="A built-in language.  [default: while]")
@click.option("--parser", "parser_file", metavar="FILE", help="A parser made by ngsi train parser.")
@click.option("--json", "as_json", is_flag=True, help="Print the tree as JSON.")
def command(file: str, language: str | None, parser_file: str | None, as_json: bool) -> None:
    """Parse a program and print its tree.

    FILE is UTF-8 text, or - for standard input.
    """
    from ngsi.programs import ParseError, Parser
    from ngsi.programs.trees import pretty_lines, to_json

    if language is not None and parser_file is not None:
        raise InputError("give --language or --parser, not both")
    parser = Parser.builtin(language or "while") if parser_file is None else Parser.load(parser_file)
    text = read_text(file)
    with naming(file):
        try:
            tree = parser.parse(text)
        except ParseError as error:
            raise InputError(f"{error}\n{_point_at(text, error.line, error.column)}") from error
    if as_json:
        click.echo(to_json(tree))
    else:
        # As bytes, so that the output is UTF-8 like the input, whatever the locale.
        sys.stdout.buffer.writelines(line.encode() for line in pretty_lines(tree, show=_escaped))
        sys.stdout.buffer.flush()


def _escaped(leaf: object) -> str:
    """A token on one line, with nothing in it that could steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(leaf))


def _point_at(text: str, line_number: int, column: int) -> str:
    """The offending part of a line, with a caret beneath."""
    from rich.cells import cell_len

    line = text.split("\n", line_number)[line_number - 1]
    first = max(0, column - 1 - _CONTEXT)
    before = f"  {line_number} | {'...' if first else ''}{printable(line[first : column - 1])}"
    after = printable(line[column - 1 : column + _CONTEXT]) + ("..." if len(line) > column + _CONTEXT else "")
    return f"{before}{after}\n{' ' * cell_len(before)}^"
