"""Read one cell of text as a number, a gap or a word."""

import math
import re
from collections.abc import Iterable

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "n/d", "n.d.", "nd", "<na>", "(na)", "nan", "-nan", "+nan", "nan(ind)"}
    | {"-nan(ind)", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan", "null", "none", "nil", "missing", "\\n"}
    | {"?", ".", "..", "...", "…", ":", "-", "--", "---", "–", "—", "−"}
    | {"#n/a", "#n/a n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
)
_CONSTANTS = {"true": 1.0, "false": 0.0, "∞": math.inf, "-∞": -math.inf} | {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
}
_PLAIN_SIGNS = str.maketrans("−–‐‑\u00a0\u202f\u2009’０１２３４５６７８９．，－＋", "----   '0123456789.,-+")
_CURRENCY = "[$€£¥₹]"
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@].", re.DOTALL)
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


class NumberReader:
    """Reads cells written with one decimal mark. The other mark, a space or ' may group thousands."""

    def __init__(self, decimal: str = ".", missing: Iterable[str] = ()) -> None:
        self.decimal = decimal
        self._pattern = _PATTERNS[decimal]
        self.named_missing = [word.strip() for word in missing]
        self._missing_words = MISSING_WORDS | {word.lower() for word in self.named_missing}

    def read(self, cell: str) -> float | None:
        """The number, NaN for a gap, or None for any other text."""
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

    def is_number(self, cell: str) -> bool:
        reading = self.read(cell)
        return reading is not None and not math.isnan(reading)


def with_formula_guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = _FORMULA_START.match(text) and all(NumberReader(mark).read(text) is None for mark in ".,")
    return "'" + text if is_formula else text


def without_formula_guard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_START.match(text, 1) else text
