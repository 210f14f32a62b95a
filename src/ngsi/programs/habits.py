"""Which token tends to follow which: the learned model that guides and ranks repairs.

It is an n-gram model with Witten-Bell smoothing. Counts from sampled programs are the base. Counts from a
corpus take over from them where they have evidence, by longer and longer contexts.
"""

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngsi.programs.lexer import END

CONTEXT = 5  # the most tokens before the one predicted
_SAMPLED_CONTEXT = 2
# How far a context defers to the one beneath it, for each distinct terminal that it was seen with.
_DEFERENCE = 6.0
_MAX_REMEMBERED = 200_000

# Each table has a row for each context and terminal: the context, the terminal, and its count.
_WIDTHS = {"sampled_terminals": _SAMPLED_CONTEXT, "corpus_terminals": CONTEXT, "corpus_spellings": 2}

Word = tuple[int, int]  # a terminal, and the `fingerprint` of its text
EDGE: Word = (END, 0)  # stands before a text and after it

_Followers = dict[tuple[int, ...], tuple[dict[int, float], float]]


def fingerprint(text: str) -> int:
    """A number for a token's text, so that a saved parser need not quote its corpus."""
    return zlib.crc32(text.encode(errors="surrogatepass")) >> 1


class Habits:
    """With no tables, as in a parser file of version 1, every terminal is as likely as another."""

    def __init__(self, tables: Mapping[str, NDArray[np.int32]] | None = None) -> None:
        self.tables = dict(tables or {})
        for name, rows in self.tables.items():
            if rows.shape[1:] != (_WIDTHS[name] + 2,) or rows.dtype != np.int32 or rows[:, -1].min() < 1:
                raise ValueError(name)
        self._remembered: dict[tuple[int, ...], float] = {}

    @cached_property
    def _levels(self) -> list[tuple[int, _Followers]]:
        names = [name for name in ("sampled_terminals", "corpus_terminals") if name in self.tables]
        return [
            (length, self._followers(name, length)) for name in names for length in range(_WIDTHS[name] + 1)
        ]

    @cached_property
    def _spelled(self) -> _Followers:
        return self._followers("corpus_spellings", 2) if "corpus_spellings" in self.tables else {}

    @classmethod
    def learn(cls, sampled: Iterable[Sequence[int]], corpus: Sequence[Sequence[Word]]) -> "Habits":
        terminals = [[terminal for terminal, _ in words] for words in corpus]
        spellings = Counter(
            (first[1], second[1], third[0])
            for words in corpus
            for first, second, third in zip(words, words[1:], [*words[2:], EDGE], strict=False)
        )
        uses = Counter(row[:2] for row in spellings.elements())
        counts: dict[str, Mapping[Any, int]] = {
            "sampled_terminals": _runs(sampled, _SAMPLED_CONTEXT + 1),
            "corpus_terminals": _runs(terminals, CONTEXT + 1),
            # A pair of texts seen only once says little, and such pairs are most of a corpus.
            "corpus_spellings": {row: count for row, count in spellings.items() if uses[row[:2]] > 1},
        }
        return cls(
            {
                name: np.array(sorted((*row, count) for row, count in rows.items()), dtype=np.int32)
                for name, rows in counts.items()
                if rows
            }
        )

    def tilts(self, terminals: Sequence[int], n_terminals: int) -> dict[int | None, float]:
        """What to add to each terminal's surprise, given a text's own terminals. Nothing, with a corpus.

        A grammar does not say which terminals people use: sampling picks `null` as often as a string.
        """
        if "corpus_terminals" in self.tables:
            return {}
        counts = Counter(terminals)
        shares, deferred = self._levels[0][1][()] if self._levels else ({}, 1.0)
        sampled = [
            shares.get(terminal, 0.0) + deferred / (n_terminals + 1) for terminal in range(n_terminals)
        ]
        return {
            terminal: math.log(
                share * (len(terminals) + n_terminals) / (counts[terminal] + n_terminals * share)
            )
            for terminal, share in enumerate(sampled)
        }

    def surprise(self, words: Sequence[Word], n_terminals: int) -> float:
        """Minus the log-probability of the terminals after the first CONTEXT words."""
        if len(self._remembered) > _MAX_REMEMBERED:
            self._remembered = {}
        terminals, spellings = zip(*words, strict=True)
        product = 1.0
        for k in range(CONTEXT, len(words)):
            run = terminals[k - CONTEXT : k + 1]
            probability = self._remembered.get(run) or self._probability(run, n_terminals)
            if seen := self._spelled.get(spellings[k - 2 : k]):
                probability = seen[0].get(run[-1], 0.0) + seen[1] * probability
            product *= probability
        return -math.log(max(product, 1e-300))

    def _probability(self, run: tuple[int, ...], n_terminals: int) -> float:
        probability = 1 / (n_terminals + 1)
        for length, followers in self._levels:
            if seen := followers.get(run[CONTEXT - length : CONTEXT]):
                probability = seen[0].get(run[-1], 0.0) + seen[1] * probability
        self._remembered[run] = probability
        return probability

    def _followers(self, name: str, length: int) -> _Followers:
        """For each context of this length: each terminal's own share, and the share that is deferred."""
        counts: dict[tuple[int, ...], dict[int, int]] = {}
        for *context, terminal, count in self.tables[name][:, _WIDTHS[name] - length :].tolist():
            own = counts.setdefault(tuple(context), {})
            own[terminal] = own.get(terminal, 0) + count
        followers: _Followers = {}
        for key, own in counts.items():
            deferred = _DEFERENCE * len(own)
            total = sum(own.values()) + deferred
            followers[key] = {terminal: count / total for terminal, count in own.items()}, deferred / total
        return followers


def _runs(texts: Iterable[Sequence[int]], length: int) -> Counter[tuple[int, ...]]:
    counts: Counter[tuple[int, ...]] = Counter()
    for terminals in texts:
        padded = [*[END] * (length - 1), *terminals, END]
        counts.update(zip(*(padded[k:] for k in range(length)), strict=False))
    return counts
