"""Groups of commands: where each is found, and how its failures reach the user."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Mapping
from typing import Any

import click

from ngsi.errors import InputError
from ngsi.report.text import printable

INTERRUPTED = 130
"""The exit status after Ctrl-C, by the shell's convention."""


class Refusal(click.ClickException):
    """Bad input: a message and exit status 2, with no traceback."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(printable(line) for line in message.split("\n")))


class LazyGroup(click.Group):
    """A group whose commands are each the ``command`` of a module, imported when it is asked for."""

    def __init__(self, *args: Any, modules: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.modules:
            return None
        command: click.Command = importlib.import_module(self.modules[cmd_name]).command
        return command


class MainGroup(LazyGroup):
    """Turns errors and warnings into short messages on standard error."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except InputError as error:
            raise Refusal(str(error)) from None
        except BrokenPipeError:
            raise  # Click ends quietly when the reader of a pipe has gone.
        except OSError as error:
            raise Refusal(f"{error.filename}: {error.strerror}." if error.filename else str(error)) from None
        except MemoryError:
            raise Refusal("There is not enough memory for this input.") from None
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)


def _show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)
