"""CSV, TSV and whitespace-separated text, read as a stream so that only the numbers are held in memory."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, filterfalse, islice
from typing import IO, AnyStr, cast

import chardet
import numpy as np

from ngsi.errors import InputError
from ngsi.io.files.source import Source
from ngsi.io.grid.assemble import read_grid
from ngsi.io.grid.decimal_mark import choose_decimal, find_list_columns
from ngsi.io.grid.delimiter import choose_delimiter, split_lines
from ngsi.io.grid.plain_lines import runs_and_records
from ngsi.io.grid.records import SAMPLE_CHARACTERS, SAMPLE_ROWS, Grid, Run, TextRecord, is_blank
from ngsi.io.options import ReadOptions
from ngsi.io.table import Table
from ngsi.limits import MAX_AXIS_LENGTH, MAX_LINE_BYTES, check_memory
from ngsi.progress import describe

# A table has too few words to tell code pages apart, so any other needs --encoding.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
# Small enough to stay in the processor's cache.
_SCAN = 2**17
_EXCEL_HINT = re.compile(r'\ufeff?"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")


def read(source: Source, options: ReadOptions) -> Table:
    check_memory(source.size, source.name)
    with open_grid(source, options, whole=True) as grid:
        return read_grid(grid, options)


@contextmanager
def open_grid(source: Source, options: ReadOptions, *, whole: bool) -> Iterator[Grid]:
    """Unless the `whole` file is to be held at once, it may have any number of rows."""
    n_lines = _count_lines(source, 2 * MAX_AXIS_LENGTH if whole else np.inf)
    encoding = options.encoding or _encoding(source)
    try:
        grid = _grid(source, encoding, n_lines if whole else 1, options)
        if options.encoding is None and not encoding.lower().startswith(("utf", "ascii")):
            grid.notes.append(
                f"Read the text as {encoding}. If letters look wrong, name another with --encoding."
            )
        yield grid
    except UnicodeError as error:
        raise InputError(
            f"{source.name} is truncated, or is not {encoding} text. Name its encoding with --encoding"
        ) from error


def _encoding(source: Source) -> str:
    """Judged by the first block that is not plain ASCII, however late it comes."""
    with source.path.open("rb") as file:
        block = next(filterfalse(bytes.isascii, _blocks(file)), b"")
    encoding = chardet.detect(block, max_bytes=len(block) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise _not_text(source.name)
    return encoding


def _blocks(file: IO[AnyStr]) -> Iterator[AnyStr]:
    while block := file.read(_SCAN):
        yield block + file.readline(_SCAN)


def _grid(source: Source, encoding: str, n_lines: int, options: ReadOptions) -> Grid:
    opened = partial(source.path.open, encoding=encoding)
    with opened() as file:
        hint = _EXCEL_HINT.fullmatch(file.readline())
    skipped = max(options.skip_rows or 0, 1 if hint else 0)
    with opened() as file:
        sample = _sample(islice(file, skipped, None), source.name)
    delimiter = options.delimiter or (
        hint[1] if hint else choose_delimiter(sample, options.decimal, source.name)
    )

    def records() -> Iterator[TextRecord]:
        with opened() as file:
            yield from split_lines(islice(file, skipped, None), delimiter, source.name, skipped + 1)

    def records_with_commas() -> Iterator[TextRecord]:
        """Whole numbers at the top say nothing, so the rest is looked at if a decimal comma may be there."""
        yield from top
        with opened() as file:
            if delimiter != "," and any("," in block for block in _blocks(file)):
                yield from (record for record in records() if top and record.line > top[-1].line)

    def body(first_line: int, width: int, first_name: str) -> Iterator[Run | TextRecord]:
        with opened() as file:
            for piece in runs_and_records(file, delimiter, source.name, first_line, width, first_name):
                if isinstance(piece, Run):
                    describe(f"{99 * cast(IO[bytes], file.buffer).tell() // source.size}%")
                yield piece

    top = list(islice((record for record in records() if not is_blank(record.cells)), len(sample)))
    lists = find_list_columns(top, delimiter, options.decimal)
    decimal, notes = (
        (options.decimal, [])
        if options.decimal
        else choose_decimal(records_with_commas(), delimiter, source.name, lists)
    )
    # pandas parts cells at a single byte only.
    runs = body if delimiter.isascii() else None
    return Grid(
        source.name,
        records,
        n_lines,
        decimal,
        notes,
        delimiter,
        list_columns=lists,
        runs=runs,
        is_private=bool(options.drop),
    )


def _count_lines(source: Source, most: float) -> int:
    """About how many rows there can be, so that too large a file is refused before it is parsed."""
    n_lines, unbroken = 1, 0
    with source.path.open("rb") as file:
        while block := file.read(_SCAN):
            characters = np.frombuffer(block, np.uint8)
            ends = [int(np.count_nonzero(characters == end)) for end in b"\r\n" if end in block]
            n_lines += max(ends, default=0)
            unbroken = 0 if ends else unbroken + len(block)
            if unbroken > MAX_LINE_BYTES:
                raise InputError(f"{source.name} is too large: a line is over {MAX_LINE_BYTES >> 20} MB long")
            if n_lines > most:
                raise InputError(f"{source.name} is too large: the limit is {MAX_AXIS_LENGTH:,} rows")
    return n_lines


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
        raise _not_text(name)
    return sample


def _not_text(name: str) -> InputError:
    return InputError(
        f"{name} is not text, nor any other supported format. If it is UTF-16 without a byte-order "
        "mark, use --encoding utf-16-le"
    )
