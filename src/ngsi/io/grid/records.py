"""The rows of cells that text files and worksheets are both reduced to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

# Guesses are made on the top left corner of a file, and checked against all of it while reading.
SAMPLE_ROWS = 300
SAMPLE_COLUMNS = 120
SAMPLE_CHARACTERS = 4_000_000
COMMENT_MARKS = ("#", "%", "//", "```")


class Record(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class Grid:
    source: str
    #: Starts again from the top at each call.
    records: Callable[[], Iterator[Record]]
    most_rows: int
    decimal: str
    notes: list[str]
    delimiter: str | None = None
    line_word: str = "line"
    columns_before: int = 0

    def place(self, line: int) -> str:
        return f"{self.source}: {self.line_word} {line}"

    def text_of(self, record: Record) -> str:
        return (self.delimiter or " ").join(filter(None, record.cells))


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))
