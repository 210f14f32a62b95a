"""What a command says on standard error while it works."""

import sys

import click

from ngsi.progress import Progress, silenced
from ngsi.report.text import printable


def tell(message: str) -> None:
    """Write one line to standard error."""
    click.echo(printable(message), err=True)


def search_log(quiet: bool) -> Progress | None:
    """Where no terminal shows a search's progress, a log gets a line for each step."""
    return None if quiet or sys.stderr.isatty() else lambda message: tell(message[:1].upper() + message[1:])


def _silence(context: click.Context, _: click.Parameter, quiet: bool) -> bool:
    if quiet:
        # The command's own context is never closed if a later option is refused.
        context.find_root().with_resource(silenced())
    return quiet


quiet_option = click.option(
    "-q", "--quiet", is_flag=True, callback=_silence, help="Show no progress. Notes are still shown."
)
