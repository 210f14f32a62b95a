"""The error for a text that does not parse."""

from collections.abc import Iterable
from typing import Any

from ngsi.errors import InputError

END_OF_INPUT = "end of input"


class ParseError(InputError):
    """A text that does not parse.

    `line` and `column` count from 1. `expected` is what could have stood there: fixed text in double
    quotes, other terminals by name, or "end of input".
    """

    def __init__(self, problem: str, line: int, column: int, expected: Iterable[str]) -> None:
        self._problem = problem
        self.line = line
        self.column = column
        self.expected = tuple(sorted(expected))
        *others, last = self.expected or ("nothing",)
        choices = f"{', '.join(others)} or {last}" if others else last
        super().__init__(f"line {line}, column {column}: {problem}; expected {choices}")

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call __init__ with the message alone, and break a pool of worker processes.
        return ParseError, (self._problem, self.line, self.column, self.expected)


def error_at(problem: str, text: str, position: int, expected: Iterable[str]) -> ParseError:
    line = text.count("\n", 0, position) + 1
    return ParseError(problem, line, position - text.rfind("\n", 0, position), expected)
