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
_PLAIN_SIGNS = str.maketrans("−–‐‑\u00a0\u202f\u2009’", "----   '")
_CURRENCY = "[$€£¥₹]"


def _number_pattern(decimal: str) -> re.Pattern[str]:
    point, mark = re.escape(decimal), "[,' ]" if decimal == "." else "[.' ]"
    # Groups of three, or India's groups of two before a last three.
    grouped = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}(?!,)"
    if decimal == ",":
        grouped = grouped.partition("|")[0]
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[+-])?(?:{_CURRENCY} ?(?P<late_sign>-)?)?"
        rf"(?=(?:{point})?\d)(?P<whole>{grouped}|\d*)(?:{point}(?P<fraction>\d*))?"
        rf"(?:(?:[eE]|[dD](?=[+-]))(?P<exponent>[+-]?\d+))?(?: ?(?:%|{_CURRENCY}))?(?(open)\))",
        re.ASCII,
    )


_PATTERNS = {decimal: _number_pattern(decimal) for decimal in ".,"}


class NumberReader:
    """Reads cells written with one decimal mark. The other mark, a space or ' may group thousands."""

    def __init__(self, decimal: str = ".", missing: Iterable[str] = ()) -> None:
        self.decimal = decimal
        self._pattern = _PATTERNS[decimal]
        self.missing_words = MISSING_WORDS | {word.strip().lower() for word in missing}

    def read(self, cell: str) -> float | None:
        """The number, NaN for a gap, or None for any other text."""
        text = cell.strip().lower()
        if text in self.missing_words:
            return math.nan
        if not text.isascii():
            text = text.translate(_PLAIN_SIGNS)
        match = self._pattern.fullmatch(text)
        if match is None:
            return _CONSTANTS.get(text)
        whole = match["whole"] if match["whole"].isdigit() else re.sub(r"\D", "", match["whole"])
        size = float(f"{whole}.{match['fraction'] or 0}e{match['exponent'] or 0}")
        return -size if match["open"] or match["late_sign"] or match["sign"] == "-" else size
