"""Tell the lines that are plainly rows of the table from the few that need a closer look.

pandas pads a short row without a word, and knows nothing of footnotes, so it gets no line unchecked.
"""

import io
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from ngsi.io.files.source import BLOCK_BYTES
from ngsi.io.grid.delimiter import split_lines
from ngsi.io.grid.records import COMMENT_MARKS, Run, TextRecord
from ngsi.io.options import WHITESPACE

_LINE_END, _QUOTE, _SPACE, _TAB = b'\n" \t'
# What a comment, a blank line, or the header of an appended file with a byte-order mark opens with.
_IS_MARK = np.isin(np.arange(256), [mark.encode()[0] for mark in (*COMMENT_MARKS, "\n", "\ufeff")])
# A line with this many bytes of empty cells at either end gets a closer look, whatever lies between.
_LONGEST_EDGE = 32


def runs_and_records(
    file: TextIO, delimiter: str, source: str, line: int, width: int, first_name: str
) -> Iterator[Run | TextRecord]:
    """The file from `line` on. The lines just before and after a run are plain too, but come as records."""
    next(islice(file, line - 1, line - 1), None)
    while data := (file.read(BLOCK_BYTES) + file.readline()).encode(errors="replace"):
        lines, stream, done = _Lines(data, delimiter), io.BytesIO(data), 0
        odd = np.concatenate([[True], lines.are_odd(width, first_name), [True]])
        for at in np.flatnonzero(odd[:-2] | odd[1:-1] | odd[2:]).tolist():
            if at > done:
                yield Run(line + done, at - done, data[lines.starts[done] : lines.starts[at]])
            if at >= done:  # or else it lies inside a quoted cell
                stream.seek(lines.starts[at])
                rest = chain(map(bytes.decode, stream), file)
                record = next(split_lines(rest, delimiter, source, line + at))
                done = record.next_line - line
                yield record
        line += done


class _Lines:
    """Whole lines of UTF-8. Each question is answered for all of them at once."""

    def __init__(self, data: bytes, delimiter: str) -> None:
        self._data, self._delimiter = data if data.endswith(b"\n") else data + b"\n", delimiter
        self._bytes = np.frombuffer(self._data, np.uint8)
        self._ends = np.flatnonzero(self._bytes == _LINE_END)
        self.starts = np.append(0, self._ends[:-1] + 1)
        self._is_filler = np.zeros(256, bool)
        self._is_filler[[ord(delimiter), _SPACE, _TAB, _QUOTE]] = True

    def are_odd(self, width: int, first_name: str) -> NDArray[np.bool_]:
        """Whether a line may be a comment, a header or a lone phrase, or may not have `width` cells."""
        firsts, n_empty = self._past_empty_cells(self.starts, 1)
        odd = (self._count_cells() != width) | _IS_MARK[self._bytes[firsts]]
        odd[self._opening_with(first_name, firsts)] = True
        n_empty += self._past_empty_cells(self._ends - 1, -1)[1]
        odd |= n_empty >= min(max(width - 1, 1), _LONGEST_EDGE)
        if b"\0" in self._data:
            odd[self._ends.searchsorted(np.flatnonzero(self._bytes == 0))] = True
        return np.asarray(odd)

    def _count_cells(self) -> NDArray[np.intp]:
        """0 for a line with a quote that is left open, or that opens inside a cell."""
        is_separator = ends_cell = self._bytes == ord(self._delimiter)
        if self._delimiter == WHITESPACE:
            is_separator |= (self._bytes == _TAB) | (self._bytes == _LINE_END)
            ends_cell = is_separator & ~np.roll(is_separator, 1)
        cells_before = _count_before(ends_cell)
        counts = np.diff(cells_before(self._ends + 1), prepend=0) + (self._delimiter != WHITESPACE)
        if b'"' in self._data:
            quotes = np.flatnonzero(self._bytes == _QUOTE)
            n_quotes = np.diff(quotes.searchsorted(self._ends), prepend=0)
            is_closed = n_quotes % 2 == 0
            quotes = quotes[np.repeat(is_closed, n_quotes)]
            lines = np.repeat(np.arange(len(counts)), n_quotes // 2 * is_closed)
            np.subtract.at(counts, lines, np.diff(cells_before(quotes))[::2])
            before = quotes[::2] - 1
            opens_cell = is_separator[before] | np.isin(self._bytes[before], (_LINE_END, _QUOTE))
            counts[lines[~opens_cell]] = counts[~is_closed] = 0
        return counts

    def _past_empty_cells(
        self, places: NDArray[np.intp], step: int
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Where something is first written, going from these places, and how many empty cells lie between."""
        # Between blanks, an empty cell is a pair of quotes.
        sign, signs_per_cell = (_QUOTE, 2) if self._delimiter == WHITESPACE else (ord(self._delimiter), 1)
        places, n_signs = places.copy(), np.zeros(len(places), np.intp)
        lines = np.flatnonzero(self._is_filler[self._bytes[places]])
        for _ in range(_LONGEST_EDGE):
            if not len(lines):
                break
            n_signs[lines] += self._bytes[places[lines]] == sign
            places[lines] += step
            lines = lines[self._is_filler[self._bytes[places[lines]]]]
        n_signs[lines] = signs_per_cell * _LONGEST_EDGE
        return places, n_signs // signs_per_cell

    def _opening_with(self, name: str, firsts: NDArray[np.intp]) -> NDArray[np.intp]:
        """The lines whose first word is that of `name`."""
        word = next(iter(name.replace('"', " ").replace(self._delimiter, " ").encode().split()), b"")
        lines = np.flatnonzero(self._bytes[firsts] == word[0]) if word else firsts[:0]
        for offset, byte in enumerate(word):
            lines = lines[self._bytes[firsts[lines] + offset] == byte]
        following = self._bytes[firsts[lines] + len(word)]
        return np.extract(self._is_filler[following] | (following == _LINE_END), lines)


def _count_before(found: NDArray[np.bool_]) -> Callable[[NDArray[np.intp]], NDArray[np.intp]]:
    """How many are found before given places. Counting 64 at a time is several times as fast as `cumsum`."""
    bits = np.packbits(found, bitorder="little")
    words = np.append(bits, np.zeros(8 - len(bits) % 8, np.uint8)).view("<u8")
    totals = np.cumsum(np.bitwise_count(words), dtype=np.intp)
    return lambda at: totals[at >> 6] - np.bitwise_count(words[at >> 6] >> (at & 63).astype(np.uint64))
