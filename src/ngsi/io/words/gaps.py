"""Tell a word that marks a gap from a value that is spelled the same."""

import re
from collections.abc import Collection

from ngsi.io.cells.numbers import MISSING_WORDS
from ngsi.io.words.scales import is_closed_set

# Among numbers these are gaps, but among words they are answers, as in "none, mild, severe".
_ANSWERS = {"none", "nil", "missing", "-", "--", "---"}
# Programs write gaps with these spellings too, so each is a value only where most other words look like it.
_LIKE_OF = {
    "NA": re.compile(r"[A-Z]{2,5}"),
    "na": re.compile(r"[a-z]{1,2}"),
    "null": re.compile(r"[a-z][a-z _-]+"),
}


def gap_words(words: Collection[str], named: Collection[str]) -> list[str]:
    """Those of a column's different words that mean missing. The `named` ones, in lower case, always do."""
    spellings = (MISSING_WORDS - _ANSWERS) | set(named)
    doubtful = [word for word in words if word.strip().lower() in spellings]
    others = [word.strip() for word in set(words).difference(doubtful)] if doubtful else []
    return [
        word for word in doubtful if word.strip().lower() in named or not _stands_among(word.strip(), others)
    ]


def _stands_among(word: str, others: list[str]) -> bool:
    """Whether a word such as Na or NA is one more of the others: a symbol, a name or a code."""
    if not word.isalpha() or not others or is_closed_set(others):
        return False
    if word.istitle():  # no program writes a gap as Na, Nan or Null
        return True
    like = _LIKE_OF.get(word)
    return like is not None and 2 * sum(like.fullmatch(other) is not None for other in others) >= len(others)
