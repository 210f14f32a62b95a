"""A sequence of tokens as numbers, and the spans and splits that refer to it."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from lark import Token

from ngsi.programs.landmarks import Landmarks


class Span(NamedTuple):
    """A nonterminal that is to cover the tokens from `start` up to `end`."""

    symbol: int
    start: int
    end: int


class Split(NamedTuple):
    """A rule, and the boundaries of its parts from the start of the span to its end."""

    rule: int
    cuts: tuple[int, ...]


Derivation = dict[Span, Split]


class Sentence(NamedTuple):
    terminals: list[int]
    words: list[int]
    depths: list[int]  # brackets open before each token, and after the last


class Vocabulary:
    """Numbers the words that the guider can tell apart.

    They are the grammar's symbols, a separator, and `spellings`: (terminal, text) pairs, such as the `+` and
    `*` of a single terminal for all operators. A token with no spelling listed is just its terminal.
    """

    def __init__(self, landmarks: Landmarks, spellings: Iterable[tuple[str, str]] = ()) -> None:
        self.landmarks = landmarks
        self.grammar = grammar = landmarks.grammar
        self.spellings = list(spellings)
        self.separator = len(grammar.names)
        self.size = self.separator + 1 + len(self.spellings)
        self._words = {spelling: word for word, spelling in enumerate(self.spellings, self.separator + 1)}
        self.terminal_of = {terminal: terminal for terminal in range(grammar.n_terminals)}
        self.terminal_of |= {word: grammar.numbers[name] for (name, _), word in self._words.items()}

    def read(self, tokens: Iterable[Token]) -> Sentence:
        numbers = self.grammar.numbers
        return self.sentence(
            [self._words.get((token.type, token.value), numbers[token.type]) for token in tokens]
        )

    def word(self, terminal: int, text: str) -> int:
        return self._words.get((self.grammar.names[terminal], text), terminal)

    def sentence(self, words: Sequence[int]) -> Sentence:
        terminals = [self.terminal_of[word] for word in words]
        nesting = self.landmarks.nesting
        return Sentence(terminals, list(words), list(accumulate((nesting[t] for t in terminals), initial=0)))
