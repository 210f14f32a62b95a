"""Cuts text into tokens by the rules of Lark's contextual lexer.

Lark compiles an expression for each set of terminals that can come next. A repair asks what the same
characters would be in a great many contexts, so here they are matched once, and each context picks a match.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from lark import Token

from ngsi.errors import InputError
from ngsi.programs.grammar import Grammar

MAX_TOKENS = 1_000_000
MAX_CHARACTERS = 100_000_000

# Two terminals that no grammar has.
END = -1
JUNK = -2  # a character that begins no token

# Plain tuples, as a text has millions of them.
Lexeme = tuple[int, int, int]  # terminal, start, end
Match = tuple[int, int, int, int | None]  # and the keyword that it spells, which wins where it can stand too

_Matcher = Callable[..., re.Match[str] | None]


class _Pattern(NamedTuple):
    terminal: int
    match: _Matcher
    ignored: bool
    keywords: _Matcher | None  # with a group named for each fixed text that this expression also matches


class Lexer:
    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self._definitions = sorted(
            grammar.terminals,
            key=lambda t: (-t.priority, -t.pattern.max_width, -len(t.pattern.value), t.name),
        )
        self._patterns = [self._compile(definition) for definition in self._definitions]
        self._by_initial: dict[str, list[_Pattern]] = {}

    def matches(self, text: str, position: int) -> list[Match]:
        """What the next token can be. A parser takes the first that can stand there. Never empty."""
        found: list[Match] = []
        while position < len(text):
            initial = text[position]
            for terminal, match, ignored, keywords in self._by_initial.get(initial) or self._index(initial):
                if matched := match(text, position):
                    if ignored:
                        position = matched.end()
                        break
                    keyword = keywords and keywords(matched[0])
                    number = self._grammar.numbers[keyword.lastgroup or ""] if keyword else None
                    found.append((terminal, position, matched.end(), number))
            else:
                if not found or found[-1][1] < position:
                    found.append((JUNK, position, position + 1, None))
                return found
        return [*found, (END, position, position, None)]

    def ignoring_context(self, text: str) -> Iterator[Lexeme]:
        """The tokens that Lark's basic lexer reads, with JUNK where it would stop, and END."""
        terminal, end = JUNK, 0
        while terminal != END:
            terminal, _, end = lexeme = plain(self.matches(text, end)[0])
            yield lexeme

    def tokens(self, text: str, lexemes: Iterable[Lexeme]) -> list[Token]:
        names = self._grammar.names
        tokens = []
        line, line_start = 1, 0
        line_end = text.find("\n") % (len(text) + 1)
        for terminal, start, end in lexemes:
            while line_end < start:
                line, line_start = line + 1, line_end + 1
                line_end = text.find("\n", line_start) % (len(text) + 1)
            value, column = text[start:end], start - line_start + 1
            if end <= line_end:
                end_line, end_column = line, column + end - start
            else:
                end_line, end_column = line + value.count("\n"), len(value) - value.rfind("\n")
            tokens.append(Token(names[terminal], value, start, line, column, end_line, end_column, end))
        return tokens

    def _compile(self, definition: Any) -> _Pattern:
        match = re.compile(definition.pattern.to_regexp()).match
        keywords = [
            f"(?P<{other.name}>{other.pattern.to_regexp()})"
            for other in self._definitions
            if (definition.pattern.type, other.pattern.type) == ("re", "str")
            and other.priority == definition.priority
            and (matched := match(other.pattern.value))
            and matched[0] == other.pattern.value
        ]
        return _Pattern(
            self._grammar.numbers[definition.name],
            match,
            definition.name in self._grammar.ignored,
            re.compile("|".join(keywords)).fullmatch if keywords else None,
        )

    def _index(self, initial: str) -> list[_Pattern]:
        """The patterns, less the fixed texts that begin with another character."""
        self._by_initial[initial] = patterns = [
            pattern
            for pattern, definition in zip(self._patterns, self._definitions, strict=True)
            if definition.pattern.type == "re" or pattern.match(initial + definition.pattern.value[1:])
        ]
        return patterns


def plain(match: Match) -> Lexeme:
    """A match as it is read where anything can stand."""
    terminal, start, end, keyword = match
    return terminal if keyword is None else keyword, start, end


def culprit(matches: list[Match]) -> Lexeme:
    """The token to blame when none of the matches can stand: the first that cannot be ignored either."""
    return plain(next(match for match in matches if match[1] == matches[-1][1]))


def check_text(text: object) -> None:
    if not isinstance(text, str):
        raise InputError(f"the text to parse must be a str, not {type(text).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the text is too long: the limit is {MAX_CHARACTERS:,} characters")


def check_count(n_tokens: int) -> None:
    if n_tokens > MAX_TOKENS:
        raise InputError(f"the text is too long: the limit is {MAX_TOKENS:,} tokens")
