"""Writes a set of changes into the text, and leaves every other character as it was."""

from collections.abc import Sequence
from typing import NamedTuple

from ngsi.programs.repair.drafts import Change
from ngsi.programs.repair.language import Language
from ngsi.programs.repair.layout import SourceLayout
from ngsi.programs.repair.source import SourceText

_GLANCE = 80  # characters after a seam that could fuse with the token before it


class _Piece(NamedTuple):
    """A stretch of the mended text, with the terminals at its very edges, if any."""

    text: str
    first: int | None
    last: int | None
    last_spelling: str
    is_inserted: bool = False


class Writer:
    def __init__(self, language: Language, source: SourceText, layout: SourceLayout) -> None:
        self._language = language
        self._source = source
        self._layout = layout

    def __call__(self, changes: Sequence[Change]) -> tuple[str, list[int]]:
        """The mended text, and where each change was made in the original."""
        pieces, positions = [], []
        copied = 0
        for change in changes:
            position = change.start
            if change.old is None and self._layout.clings_to_next(change):
                position = self._source[change.cursor][0][1]
            position = max(position, copied)
            pieces.append(self._original(copied, position))
            pieces.append(
                _Piece(change.spelling, change.new, change.new, change.spelling, change.old is None)
            )
            positions.append(position)
            copied = max(position, change.end)
        pieces.append(self._original(copied, len(self._source.text)))
        pieces = [piece for piece in pieces if piece.text]
        seams = ["", *map(self._seam, pieces, pieces[1:])]
        return "".join(seam + piece.text for seam, piece in zip(seams, pieces, strict=False)), positions

    def _original(self, start: int, end: int) -> _Piece:
        source = self._source
        first, first_start, _ = source.lexemes[source.index(start)]
        last, last_start, last_end = source.lexemes[source.index(end) - 1]
        return _Piece(
            source.text[start:end],
            first if first_start == start else None,
            last if last_end == end else None,
            source.text[last_start:last_end],
        )

    def _seam(self, left: _Piece, right: _Piece) -> str:
        """A space where two tokens would fuse, or where the text usually has one beside an inserted token."""
        if left.last is None:
            return ""
        matches = self._language.scanner.lexer.matches(left.last_spelling + right.text[:_GLANCE], 0)
        fuses = matches[0][1] > 0 or any(
            start == 0 and end > len(left.last_spelling) for _, start, end, _ in matches
        )
        is_usual = (
            (left.is_inserted or right.is_inserted)
            and right.first is not None
            and self._language.separator == " "
            and self._layout.spaces.odds(left.last, right.first) > 1
        )
        return self._language.separator if fuses or is_usual else ""
