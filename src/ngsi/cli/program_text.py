"""Reads the programs, grammars and examples that the parsing commands are given."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import click

from ngsi.errors import InputError


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def read_text(path: str) -> str:
    """A UTF-8 file, or standard input for `-`, with its line ends made `\\n`."""
    return read_with_line_end(path)[0]


def read_with_line_end(path: str) -> tuple[str, str]:
    """The same, and the line end that the file had: `\\n` if it had none or several."""
    from ngsi.programs.lexer import MAX_CHARACTERS

    with click.open_file(path, "rb") as stream, naming(path):
        decoder = io.TextIOWrapper(stream, encoding="utf-8-sig")
        try:
            text = decoder.read(MAX_CHARACTERS + 1)
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8 text. Save it as UTF-8") from None
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"the text is too long: the limit is {MAX_CHARACTERS:,} characters")
    return text, decoder.newlines if isinstance(decoder.newlines, str) else "\n"


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{display_name(path)}: {error}") from error
