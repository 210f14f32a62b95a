"""Read one cell of text as a number, a gap or a word."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.cells.option_lists import lists_options

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "<na>", "(na)", "nan", "-nan", "+nan", "nan(ind)"}
    | {"-nan(ind)", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan", "null", "none", "nil", "missing", "\\n"}
    | {"?", ".", "..", "...", "…", ":", "-", "--", "---", "–", "—", "−"}
    | {"#n/a", "#n/a n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
)
_NON_DETECT = re.compile(r"(?i)n[./]?d\.?|not detected|b[dq]l|blq|bloq|< ?(l?lo[dqr]|m?dl|rl|ql)")
_BELOW_LIMIT = re.compile(r"(?:<=?|≤)(.+)")
# Status letters as statistical offices write them, but none that commonly means thousands or millions.
_FLAGGED = re.compile(
    r"([^a-zA-Z]{1,30}?)(?: +(?:(?!bn)[abcdefinprsuvxz]{1,3}|[ACDEFPRSUVX])"
    r"| *(?:[*†‡]+|[(\[][a-zA-Z]{1,2}[)\]]))"
)
_CONSTANTS = {"true": 1.0, "false": 0.0, "∞": math.inf, "-∞": -math.inf} | {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
}
_PLAIN_SIGNS = str.maketrans("−–‐‑\u00a0\u202f\u2009’０１２３４５６７８９．，－＋", "----   '0123456789.,-+")
_CURRENCY = "[$€£¥₹]"
# After a sign or @, only a function, or a link to a program (cmd|...!A0) or to a sheet, can do anything.
_FORMULA = re.compile(r"\s*(=.|[+\-@].*?([^\W\d][\d.]*\s*\(|\||!\S|'\s*[!#]))", re.DOTALL)
# Per decimal mark: digits in groups of three (or India's twos before a last three), then the fraction.
_SPELLINGS = {
    ".": (r"[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}", r"\.(?P<fraction>\d*)"),
    ",": (r"[1-9]\d{0,2}(?:[.' ]\d{3})+", r",(?P<fraction>\d+)"),
}
_PATTERNS = {
    decimal: re.compile(
        rf"(?P<bracket>\()?(?P<sign>[+-])?(?:{_CURRENCY} ?(?P<inner_sign>-)?)?"
        rf"(?=[.,]?\d)(?P<whole>\d*|{grouped})(?:{fraction})?(?:(?:e|d(?=[+-]))(?P<exponent>[+-]?\d+))?"
        rf"(?(sign)|(?P<last_sign>-)?)(?: ?(?:%|{_CURRENCY}))?(?(bracket)\))",
        re.ASCII,
    )
    for decimal, (grouped, fraction) in _SPELLINGS.items()
}
_PLAIN = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_PLAIN_LINES = {
    decimal: re.compile(rf"(?:(?:-?\d++(?:[{decimal}]\d++)?(?:[eE][+-]?\d++)?|NA|NaN|nan)?\n)*+", re.ASCII)
    for decimal in _SPELLINGS
}
_COUNTING = re.compile(r"(?:0|[1-9][0-9]{0,14})")


class NumberReader:
    """Reads cells written with one decimal mark. The other mark, a space or ' may group thousands."""

    def __init__(self, decimal: str = ".", missing: Iterable[str] = ()) -> None:
        self.decimal = decimal
        self._pattern = _PATTERNS[decimal]
        self.named_missing = [word.strip() for word in missing]
        self._missing_words = MISSING_WORDS | {word.lower() for word in self.named_missing}

    def read(self, cell: str) -> float | None:
        """The number, NaN for a gap or a value below a detection limit, or None for any other text."""
        if (number := self.read_plain(cell)) is not None:
            return number
        if self.is_non_detect(cell) or self.read_limit(cell) is not None:
            return math.nan
        return self.read_flagged(cell)

    def read_plain(self, cell: str) -> float | None:
        """The same for a cell that says nothing besides its value."""
        if self.decimal == "." and _PLAIN.fullmatch(cell):
            return float(cell)
        text = cell.strip().lower()
        if text in self._missing_words:
            return math.nan
        if not text.isascii():
            text = text.translate(_PLAIN_SIGNS)
        match = self._pattern.fullmatch(text)
        if match is None:
            return _CONSTANTS.get(text)
        whole = match["whole"] if match["whole"].isdigit() else re.sub(r"\D", "", match["whole"])
        size = float(f"{whole}.{match['fraction'] or 0}e{match['exponent'] or 0}")
        negative = match["sign"] == "-" or match["bracket"] or match["inner_sign"] or match["last_sign"]
        return -size if negative else size

    def read_many(self, cells: list[str]) -> NDArray[np.float64] | None:
        """``read_plain`` of them all at once, if they are all numbers and gaps as programs write them."""
        text = "\n".join(cells) + "\n"
        if text.count("\n") != len(cells) or not _PLAIN_LINES[self.decimal].fullmatch(text):
            return None
        if any(word.lower() in text.lower() for word in self.named_missing if not word.isalpha()):
            return None
        plain = text.replace("NA", "").replace(",", ".")
        lines = cells if plain == text else plain.splitlines()
        return np.fromiter(map(float, [line or "nan" for line in lines] if "" in lines else lines), float)

    def read_limit(self, cell: str) -> float | None:
        """The 0.5 of "<0.5"."""
        match = _BELOW_LIMIT.fullmatch(cell.strip())
        limit = self.read_plain(match[1]) if match else None
        return limit if limit is not None and math.isfinite(limit) else None

    def read_flagged(self, cell: str) -> float | None:
        """The 14.9 of "14.9 p" or "14.9*"."""
        match = _FLAGGED.fullmatch(cell.strip())
        return self.read_plain(match[1]) if match else None

    @staticmethod
    def is_non_detect(cell: str) -> bool:
        return _NON_DETECT.fullmatch(cell.strip()) is not None

    def is_number(self, cell: str) -> bool:
        reading = self.read(cell)
        return reading is not None and not math.isnan(reading)


def with_formula_guard(text: str) -> str:
    """Put an apostrophe before text that could call something in a spreadsheet."""
    return "'" + text if _FORMULA.match(text) and text.strip().lower() not in MISSING_WORDS else text


def may_hold_formulas(cells: list[str]) -> bool:
    """False if none of them needs a guard, which is quick to tell of many at once."""
    text = "".join(cells)
    return any(sign in text for sign in "=(|!'")


def without_formula_guard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def whole_numbers(cells: list[str]) -> list[int | None] | None:
    """The cells as whole numbers of up to 64 bits, None for empty, if that keeps their spelling."""
    try:
        numbers = [int(cell) if cell else None for cell in cells]
    except ValueError:
        return None
    given = [number for number in numbers if number is not None]
    if not given or min(given) < -(2**63) or max(given) >= (2**63 if min(given) < 0 else 2**64):
        return None
    return numbers if list(map(str, given)) == list(filter(None, cells)) else None


def counting_numbers(cells: pd.Series) -> NDArray[np.int64] | None:
    """A quick way with the commonest IDs: text that is all short whole numbers, with no sign or padding."""
    is_counting = isinstance(cells.iloc[0], str) and _COUNTING.fullmatch(cells.iloc[0])
    if not (is_counting and cells.str.fullmatch(_COUNTING.pattern, na=False).all()):
        return None
    return np.fromstring(" ".join(cells.tolist()), np.int64, sep=" ")


def exact_numbers(cells: list[str], decimal: str) -> list[Any] | None:
    """The cells as numbers, None for empty, unless they may be codes: 007, or 1.10 beside 1.1."""
    if (whole := whole_numbers(cells)) is not None:
        return whole
    plain = re.compile(rf"(?=.{{,16}}$)-?(0|[1-9]\d*)([{decimal}]\d+)?", re.ASCII)
    spellings = set(cells) - {""}
    if not spellings or not all(map(plain.fullmatch, spellings)):
        return None
    numbers = {cell: float(cell.replace(decimal, ".")) for cell in spellings}
    if decimal == "," and lists_options(filter(None, cells), comma_may_be_decimal=True):
        return None
    return list(map(numbers.get, cells)) if len(set(numbers.values())) == len(numbers) else None


def are_codes(cells: list[str]) -> bool:
    """Whether these digits are no amounts: some have leading zeros, or most are too long for a float."""
    digits = [cell for cell in map(str.strip, cells) if cell.lower() not in MISSING_WORDS]
    if not all(cell.removeprefix("-").isdigit() for cell in digits):
        return False
    padded = any(cell[0] == "0" and len(cell) > 2 for cell in digits)
    return padded or 2 * sum(len(cell) > 15 for cell in digits) > len(digits)
