"""CSV, TSV and whitespace-separated text, read as a stream so that only the numbers are held in memory."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import TextIO

import ftfy
import numpy as np

from ngsi.errors import InputError
from ngsi.io.files.source import BLOCK_BYTES, Source
from ngsi.io.grid.assemble import read_grid
from ngsi.io.grid.decimal_mark import choose_decimal, find_list_columns
from ngsi.io.grid.delimiter import choose_delimiter, split_lines
from ngsi.io.grid.records import SAMPLE_CHARACTERS, SAMPLE_ROWS, Block, Grid, is_blank
from ngsi.io.options import ReadOptions
from ngsi.io.table import Table
from ngsi.limits import MAX_AXIS_LENGTH, MAX_LINE_BYTES, check_memory

_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")
_FIRST_BLOCK = 2**14
_LARGEST_BLOCK = 2**22
_SCRATCH_BYTES = 30 * 2**20


@dataclass
class _Survey:
    most_lines: int = 1
    has_comma: bool = False
    #: The first block with a byte outside ASCII: all that can tell encodings apart.
    telling_bytes: bytes = b""


def read(source: Source, options: ReadOptions) -> Table:
    if source.size > _SCRATCH_BYTES:
        # Once it has freed a buffer this large, glibc keeps the scratch memory of one block for the next,
        # rather than having the system clear fresh pages for each.
        np.empty(_SCRATCH_BYTES, np.uint8)
    survey = _survey(source)
    encoding = options.encoding or ftfy.guess_bytes(survey.telling_bytes)[1]

    with _opened(source, encoding) as handle:
        hint = _EXCEL_HINT.fullmatch(handle.readline())
    skipped = max(options.skip_rows or 0, 1 if hint else 0)
    with _opened(source, encoding) as handle:
        sample = _sample(islice(handle, skipped, None), source.name)
    delimiter = options.delimiter or (hint[1] if hint else choose_delimiter(sample))

    def blocks() -> Iterator[Block]:
        with _opened(source, encoding) as handle:
            yield from _blocks(handle, skipped, delimiter, source)

    grid = Grid(source.name, blocks, survey.most_lines, options.decimal or ".", [], delimiter)
    top = list(islice((record for record in grid.records() if not is_blank(record.cells)), len(sample)))
    grid.list_columns = find_list_columns(top, delimiter, options.decimal)
    if options.decimal is None:
        # Whole numbers at the top say nothing, so look further down if a decimal comma may be there.
        records = grid.records() if survey.has_comma and delimiter != "," else top
        grid.decimal, grid.notes = choose_decimal(records, delimiter, source.name, grid.list_columns)
    return read_grid(grid, options)


@contextmanager
def _opened(source: Source, encoding: str) -> Iterator[TextIO]:
    try:
        with source.path.open(encoding=encoding) as handle:
            if handle.read(1) != "\ufeff":
                handle.seek(0)
            yield handle
    except UnicodeError as error:
        raise InputError(
            f"{source.name} is truncated, or is not {encoding} text. Name its encoding with --encoding"
        ) from error


def _blocks(handle: TextIO, skipped: int, delimiter: str, source: Source) -> Iterator[Block]:
    """Whole lines, a few at first for the sake of the guesses, and never a large share of the file."""
    line = 1 + sum(1 for _ in islice(handle, skipped))
    size, largest = _FIRST_BLOCK, min(max(source.size // 32, _FIRST_BLOCK), _LARGEST_BLOCK)

    def more() -> Iterator[str]:
        nonlocal line
        while following := handle.readline():
            line += 1
            yield following

    while text := handle.read(size) + handle.readline():
        data = text.encode(errors="replace")
        first, line, size = line, line + _count(data, "\n"), min(2 * size, largest)
        yield Block(first, data, split_lines(_lines(text), delimiter, source.name, first, more()))


def _lines(text: str) -> Iterator[str]:
    yield from io.StringIO(text)  # in a generator, so that a block that is read in bulk is never copied


def _count(data: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _count_lone_returns(data: bytes) -> int:
    characters = np.frombuffer(data + b" ", np.uint8)
    return int(np.count_nonzero(characters[1:][characters[:-1] == ord("\r")] != ord("\n")))


def _survey(source: Source) -> _Survey:
    """One quick pass over the bytes, which bounds what parsing will allocate."""
    check_memory(source.size, source.name)
    survey = _Survey()
    unbroken = 0
    with source.path.open("rb") as handle:
        while block := handle.read(BLOCK_BYTES):
            if not survey.telling_bytes and not block.isascii():
                # Finish the last character: up to a line end, and an even length for UTF-16.
                block += handle.readline(BLOCK_BYTES)
                survey.telling_bytes = block.removesuffix(b"\n") if len(block) % 2 else block
            breaks = _count(block, "\n")
            if b"\r" in block:
                breaks += _count_lone_returns(block)
            survey.most_lines += breaks
            survey.has_comma = survey.has_comma or b"," in block
            unbroken = 0 if breaks else unbroken + len(block)
            if unbroken > MAX_LINE_BYTES:
                raise InputError(f"{source.name} is too large: a line is over {MAX_LINE_BYTES >> 20} MB long")
            if survey.most_lines > 2 * MAX_AXIS_LENGTH:
                raise InputError(f"{source.name} is too large: the limit is {MAX_AXIS_LENGTH:,} rows")
    return survey


def _sample(lines: Iterator[str], name: str) -> list[str]:
    """The first lines that are not blank."""
    sample: list[str] = []
    size = 0
    for line in filter(str.strip, lines):
        sample.append(line)
        size += len(line)
        if len(sample) >= SAMPLE_ROWS or (size > SAMPLE_CHARACTERS and len(sample) > 2):
            break
    if not sample:
        raise InputError(f"{name} is empty: it has no lines to read")
    start = "".join(islice(chain.from_iterable(sample), 4096))
    if len(_CONTROL_CHARACTER.findall(start)) > len(start) / 16:
        raise InputError(
            f"{name} is not text, nor any other supported format. If it is UTF-16 without a byte-order "
            "mark, use --encoding utf-16-le"
        )
    return sample
