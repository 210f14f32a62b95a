"""Split lines into cells, and find the separator that does it best."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

from ngsi.errors import InputError
from ngsi.io.cells.numbers import MISSING_WORDS, NumberReader
from ngsi.io.grid.records import COMMENT_MARKS, TextRecord
from ngsi.io.options import WHITESPACE

# Least likely inside a cell first: a comma may be a decimal mark, and a space part of a name.
_CANDIDATES = ("\t", ";", "|", ",", WHITESPACE)
_ANY_CANDIDATE = re.compile(r"[\s;|,]+")
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_TRIAL_LINES = 40
_EVEN_BY_DESIGN = 4
_TRIAL_CHARACTERS = 1000


def split_lines(lines: Iterable[str], delimiter: str, source: str, first: int) -> Iterator[TextRecord]:
    """The cells of each record. A quoted cell may run over several lines."""
    numbered = enumerate(lines, start=first)

    def continued(number: int, line: str) -> Iterator[str]:
        yield line
        for _, following in numbered:
            yield following
        raise InputError(f"{source}: line {number} opens a quote that is never closed. Is it truncated?")

    for number, line in numbered:
        line = line.removeprefix("\ufeff")  # files that were joined have one before each header
        if delimiter == WHITESPACE:
            cells = _split_on_spaces(line)
        elif '"' not in line or (line.startswith(COMMENT_MARKS) and line.count('"') % 2):
            cells = line.rstrip("\n").split(delimiter)  # faster than the csv module
        else:
            try:
                cells = next(csv.reader(continued(number, line), delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise InputError(f"{source}: line {number} opens a quote that is never closed") from error
        yield TextRecord(number, cells)


def _split_on_spaces(line: str) -> list[str]:
    if '"' not in line:
        return line.split()
    return [bare or in_quotes.replace('""', '"') for in_quotes, bare in _SPACED_CELL.findall(line)]


def choose_delimiter(sample: list[str]) -> str:
    """The first separator that yields plenty of numbers and leaves none of them stuck together."""
    readers = NumberReader("."), NumberReader(",")

    @cache
    def is_number(cell: str) -> bool:
        return any(reader.is_number(cell) for reader in readers)

    def is_fused(cell: str) -> bool:
        parts = _ANY_CANDIDATE.split(cell.strip())
        return len(parts) > 1 and not is_number(cell) and all(map(is_number, filter(None, parts)))

    lines = [line for line in sample if not line.startswith(COMMENT_MARKS)] or sample
    lines = [line[:_TRIAL_CHARACTERS] for line in lines[:: -(-len(lines) // _TRIAL_LINES)]]
    # One column of numbers has no separator, though its name may have spaces and its cells decimal commas.
    name, *others = (line.strip().strip('"') for line in lines)
    is_name = re.fullmatch(r"[^\W\d][^\t;|,]*", name) and len(others) >= _EVEN_BY_DESIGN
    if is_name and all(
        (is_number(cell) and " " not in cell) or cell.lower() in MISSING_WORDS for cell in others
    ):
        return ";" if any("," in cell for cell in others) else ","
    rows = {
        delimiter: [_trial_cells(line, delimiter) for line in lines]
        for delimiter in _CANDIDATES
        if delimiter == WHITESPACE or 3 * sum(delimiter in line for line in lines) > len(lines)
    }
    cells = {delimiter: list(chain.from_iterable(found)) for delimiter, found in rows.items()}
    fused = {delimiter: round(sum(map(is_fused, found)) / len(lines)) for delimiter, found in cells.items()}
    # Free text and lists of options hold separators and numbers too, but not as many on every line.
    even = [delimiter for delimiter, found in rows.items() if len(set(map(len, found))) == 1]
    if len(even) == 1 and even != [WHITESPACE] and len(lines) >= _EVEN_BY_DESIGN:
        holds_names = not any(map(is_number, _ANY_CANDIDATE.split(lines[0].strip())))
        if holds_names and max(map(len, lines)) < _TRIAL_CHARACTERS:
            return even[0]
    numbers = {delimiter: sum(map(is_number, found)) for delimiter, found in cells.items()}
    plausible = [delimiter for delimiter in cells if 4 * numbers[delimiter] >= max(numbers.values())]
    return min(plausible, key=fused.__getitem__)


def _trial_cells(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        return _split_on_spaces(line)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
