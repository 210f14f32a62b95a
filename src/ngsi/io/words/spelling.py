"""Which spellings in a column are one and the same value."""

import re
import unicodedata
from collections import defaultdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.words.scales import is_closed_set

# Of a word's cells. A spelling that is rarer may be a slip.
_SLIP_SHARE = 0.05
# Genotypes and credit ratings, such as AABB and AAA, are no words.
_WORD = re.compile(r"(?!(?:(.)\1+)+$)(?=.*[^\W\d_]{3}).*")


def spelled(column: pd.Series) -> pd.Series:
    """The cells as text. Spacing and the way that accents are stored make no difference, and 2.0 is 2."""
    codes, spellings = spellings_of(column)
    return pd.Series(np.array([*spellings, np.nan], object)[codes], column.index, name=column.name)


def spellings_of(column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's place among the different texts of ``spelled``, or -1 for a gap; and those texts."""

    def spell(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:.15g}"
        return " ".join(unicodedata.normalize("NFC", str(cell)).split())

    cells = column.array
    if column.dtype.kind == "O" and pd.api.types.infer_dtype(column) not in ("string", "categorical"):
        # True equals 1, and a list cannot be hashed.
        cells = column.astype(object).map(spell, na_action="ignore").array
    codes, distinct = cells.factorize()
    places: dict[str, int] = {}
    found = [
        places.setdefault(text, len(places)) if text else -1 for text in map(spell, distinct.astype(object))
    ]
    return np.array([*found, -1], np.intp)[codes], list(places)


def levels_of(column: pd.Series) -> list[str]:
    """The different values, sorted. They are in lower case, but for those that case alone tells apart."""
    variants: dict[str, dict[str, int]] = defaultdict(dict)
    codes, spellings = spellings_of(column)
    for spelling, count in zip(spellings, np.bincount(codes[codes >= 0]).tolist(), strict=True):
        variants[spelling.casefold()][spelling] = count
    apart = _told_apart_by_case(variants)
    return sorted(level for word, own in variants.items() for level in (own if word in apart else [word]))


def places_in(levels: list[str], column: pd.Series) -> NDArray[np.intp]:
    """Each cell's position among the levels, or -1."""
    codes, spellings = spellings_of(column)
    places = {level: place for place, level in enumerate(levels)}
    found = [places.get(spelling, places.get(spelling.casefold(), -1)) for spelling in spellings]
    return np.array([*found, -1], np.intp)[codes]


def _told_apart_by_case(variants: dict[str, dict[str, int]]) -> set[str]:
    """Case is a slip in a word such as "Male", and in a code that is seldom typed that way."""
    several = {word: own for word, own in variants.items() if len(own) > 1}
    if not several or (len(variants) > 1 and is_closed_set(variants)):
        return set()
    codes = {word for word, own in several.items() if not all(map(_is_typed_as_a_word, own))}

    def is_in_use(own: dict[str, int]) -> bool:
        return sorted(own.values())[-2] >= max(2, _SLIP_SHARE * sum(own.values()))

    # Where case tells two codes apart, it tells the rare ones apart as well.
    return codes if len(variants) == 1 or any(is_in_use(several[code]) for code in codes) else set()


def _is_typed_as_a_word(spelling: str) -> bool:
    """Not as AaBb, with capitals here and there."""
    plain = all(part.isupper() or part[1:] == part[1:].lower() for part in re.findall(r"[^\W\d_]+", spelling))
    return plain and (_WORD.fullmatch(spelling.casefold()) is not None or spelling.casefold() == "no")
