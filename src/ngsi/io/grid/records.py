"""The rows of cells that text files and worksheets are both reduced to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ngsi.io.wording import quoted

# Guesses are made on the top left corner of a file, and checked against all of it while reading.
SAMPLE_ROWS = 300
SAMPLE_COLUMNS = 120
SAMPLE_CHARACTERS = 4_000_000
COMMENT_MARKS = ("#", "%", "//", "```", "!")


class TextRecord(NamedTuple):
    line: int
    cells: list[str]

    @property
    def next_line(self) -> int:
        """The line after this record, whose quoted cells may hold line ends."""
        return self.line + 1 + "".join(self.cells).count("\n")


class Run(NamedTuple):
    """Consecutive lines, each of which is plainly one full row of the table."""

    line: int
    n_lines: int
    #: In UTF-8.
    text: bytes


@dataclass
class Grid:
    source: str
    #: Starts again from the top at each call.
    records: Callable[[], Iterator[TextRecord]]
    most_rows: int
    decimal: str
    notes: list[str]
    delimiter: str | None = None
    line_word: str = "line"
    columns_before: int = 0
    #: The columns whose cells list options, as "1,3" does.
    list_columns: set[int] = field(default_factory=set)
    #: A worksheet's cells on a given line, with their types.
    typed_cells: Callable[[int], list[Any]] | None = None
    #: A text file from a given line on, for a table of a given width and first name in its header.
    runs: Callable[[int, int, str], Iterator[Run | TextRecord]] | None = None
    #: Whether a column is dropped. Any line, even one that is skipped, may then hold one of its values.
    is_private: bool = False

    def adjoin(self, upper: TextRecord, lower: TextRecord) -> bool:
        """Whether no blank line lies between two records."""
        return lower.line == (upper.line + 1 if self.delimiter is None else upper.next_line)

    def place(self, line: int) -> str:
        return f"{self.source}: {self.line_word} {line}"

    def text_of(self, record: TextRecord) -> str:
        return (self.delimiter or " ").join(filter(None, record.cells))

    def cited(self, record: TextRecord) -> str:
        """For a message."""
        return f"{self.line_word} {record.line}" if self.is_private else quoted(self.text_of(record))


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def used_width(cells: list[str]) -> int:
    return next((at + 1 for at in reversed(range(len(cells))) if cells[at].strip()), 0)
