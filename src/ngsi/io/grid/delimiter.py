"""Split lines into cells, and find the separator that does it best."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

import numpy as np

from ngsi.errors import InputError
from ngsi.io.cells.numbers import MISSING_WORDS, NumberReader
from ngsi.io.grid.records import COMMENT_MARKS, TextRecord
from ngsi.io.options import WHITESPACE

# Least likely inside a cell first: a comma may be a decimal mark, and a space part of a name.
_CANDIDATES = ("\t", ";", "|", ",", WHITESPACE)
_ANY_CANDIDATE = re.compile(r"[\s;|,]+")
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]{1,15}(,[0-9]+)?")
_TRIAL_LINES = 40
_EVEN_BY_DESIGN = 4
_TRIAL_CHARACTERS = 1000
_FEWEST_TO_TEST = 8
_UNEVEN = 27.9
"""The chi-squared of ten equally likely digits passes this once in a thousand."""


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
        if delimiter == WHITESPACE or line == "\n":  # a blank line has no cell, where "" has an empty one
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


def choose_delimiter(sample: list[str], decimal: str | None, source: str) -> str:
    """The first separator that yields plenty of numbers and leaves none of them stuck together."""
    if decimal != "." and _is_one_column_with_commas(sample, decimal, source):
        return ";"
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


def _is_one_column_with_commas(sample: list[str], decimal: str | None, source: str) -> bool:
    """Whether lines such as 12,5 under no header are one number each. A toss-up is refused."""
    cells = [line.strip() for line in sample if not line.startswith(COMMENT_MARKS)]
    cells = [cell for cell in cells if cell.strip('"').lower() not in MISSING_WORDS]
    if not all(map(_DECIMAL_COMMA.fullmatch, cells)):
        return False
    pairs = [cell.split(",") for cell in cells if "," in cell]
    tails = [tail for _, tail in pairs]
    if not tails or decimal == ",":
        return bool(tails)
    # Nobody writes the whole number 5 as 05, and a writer that gives 12,0 as 12 ends no decimals with 0.
    drops_zeros = any("," not in cell for cell in cells[:-1]) and not any(tail[-1] == "0" for tail in tails)
    if drops_zeros or any(len(tail) > 1 and tail[0] == "0" for tail in tails):
        return True
    if _may_be_decimals([whole for whole, _ in pairs], tails):
        raise InputError(
            f"{source} has no header, and a line such as {','.join(pairs[0])} could be one number or two. "
            "For one column use --decimal , and for two use --delimiter ,"
        )
    return False


def _may_be_decimals(wholes: list[str], tails: list[str]) -> bool:
    """False where something marks what follows the commas as a column of its own."""
    count, widths, digits = len(tails), set(map(len, tails)), np.array([int(tail[0]) for tail in tails])
    before, shown = np.array(wholes, float), np.unique(digits)
    # Among many decimals of two places or more, some would have opened with 0. Nor do whole parts count up.
    if len(widths) > 1 or (widths != {1} and count >= _TRIAL_LINES) or (np.diff(before) == 1).all():
        return False
    if widths != {1} or count < _FEWEST_TO_TEST:
        # Two columns on one scale look alike, which the halves of a number seldom do.
        enough, leads = min(9, max(4, count // 3)), {whole[0] for whole in wholes}
        are_alike = max(map(len, wholes)) == max(widths) and len(leads) >= enough - 1
        return len(shown) >= enough and not are_alike
    # Halves, fifths and marks such as 1,3 and 1,7 skip digits. Ratings and counts do not.
    if (np.diff(shown) > 1).all():
        return True
    # Otherwise decimals take all digits alike, whatever stands before them.
    is_narrow = ((np.ptp(shown) + 1) / 10) ** count < 0.01
    is_uneven = ((np.bincount(digits, minlength=10) - count / 10) ** 2).sum() > _UNEVEN * count / 10
    is_related = np.ptp(before) > 0 and abs(np.corrcoef(before, digits)[0, 1]) > 3 / count**0.5
    return not (is_narrow or is_uneven or is_related)


def _trial_cells(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        return _split_on_spaces(line)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
