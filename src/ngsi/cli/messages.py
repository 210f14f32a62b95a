"""What a command says on standard error while it works."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from ngsi.report.text import printable


def tell(message: str) -> None:
    """Write one line to standard error."""
    click.echo(printable(message), err=True)


@contextmanager
def showing_progress(quiet: bool, first: str) -> Iterator[Callable[[str], None]]:
    """One live line on a terminal, and a line for each message in a log."""
    if quiet:
        yield lambda message: None
    elif not sys.stderr.isatty():
        yield lambda message: tell(message[:1].upper() + message[1:])
    else:
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status(first, spinner="line") as status:
            yield lambda message: status.update(Text(printable(message)))
