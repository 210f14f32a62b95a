"""Keep account of the cells that are not plain numbers: words, flags and detection limits."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ngsi.io.cells.numbers import NumberReader
from ngsi.io.table import UpperLimits
from ngsi.io.wording import counted, listed, quoted

#: More different words than this in a column are not spellings of "missing".
MOST_WORDS = 6


class IrregularCells:
    """Reads cells, and remembers by column what was odd about them."""

    def __init__(self, reader: NumberReader) -> None:
        self.reader = reader
        self.n_words: Counter[int] = Counter()
        #: The first few different words of each column, with the row in which each first stands.
        self.words: dict[int, dict[str, int]] = defaultdict(dict)
        self.n_flagged: Counter[int] = Counter()
        self._first_flagged: dict[int, str] = {}
        self._non_detects: dict[int, Counter[str]] = defaultdict(Counter)
        self._limits: list[tuple[int, int, float]] = []

    def read(self, cell: str, row: int, column: int) -> float:
        """The cell's number, and NaN for anything else."""
        if (number := self.reader.read_plain(cell)) is not None:
            return number
        if self.reader.is_non_detect(cell):
            self._non_detects[column][cell.strip()] += 1
        elif (limit := self.reader.read_limit(cell)) is not None:
            self._limits.append((row, column, limit))
        elif (number := self.reader.read_flagged(cell)) is not None:
            self.n_flagged[column] += not math.isnan(number)
            self._first_flagged.setdefault(column, cell.strip())
            return number
        else:
            self.add_word(cell, row, column)
        return math.nan

    def add_word(self, word: str, row: int, column: int) -> None:
        self.n_words[column] += 1
        if len(self.words[column]) <= MOST_WORDS:
            self.words[column].setdefault(word.strip(), row)

    def first_word(self, column: int) -> tuple[str, int]:
        return next(iter(self.words[column].items()))

    def columns_with_units(self, n_numbers: dict[int, int]) -> set[int]:
        """Columns such as "5 s" or "1 a": where no number is bare, the letters are no flags."""
        flagged = {column for column, count in self.n_flagged.items() if count and not self.n_words[column]}
        return flagged if all(self.n_flagged[at] == n_numbers[at] for at in flagged) else set()

    def upper_limits(self, data: Sequence[int]) -> UpperLimits:
        """The limits in the `data` columns, which are counted anew from 0."""
        position = {column: at for at, column in enumerate(data)}
        found = [(row, position[column], limit) for row, column, limit in self._limits if column in position]
        return UpperLimits.of(*zip(*found, strict=True))

    def notes(self, data: Iterable[int]) -> list[str]:
        columns = set(data)
        notes = []
        if limits := [limit for _, column, limit in self._limits if column in columns]:
            notes.append(
                f"Took {counted(len(limits), 'cell')} below a detection limit, such as <{limits[0]:.12g}, "
                "as missing. None is filled above its limit."
            )
        non_detects = sum(
            (self._non_detects[at] for at in columns & self._non_detects.keys()), Counter[str]()
        )
        if non_detects:
            notes.append(
                f"Took {counted(non_detects.total(), 'cell')} marked {listed(non_detects)} as missing. If "
                "that means not detected, fills may be too high: write the limit instead, as in <0.5."
            )
        if flagged := sorted(columns & self._first_flagged.keys()):
            notes.append(
                f"Dropped the flags after {counted(sum(self.n_flagged[at] for at in flagged), 'number')}, "
                f"as in {quoted(self._first_flagged[flagged[0]])}."
            )
        return notes
