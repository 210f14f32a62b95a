"""Text to tokens, with Lark's lexer."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from lark import Token
from lark.common import LexerConf
from lark.exceptions import UnexpectedCharacters
from lark.lexer import BasicLexer, LexerThread

from ngsi.errors import InputError
from ngsi.programs.chart import Chart, Items
from ngsi.programs.errors import END_OF_INPUT, ParseError
from ngsi.programs.grammar import Grammar

MAX_TOKENS = 50_000
MAX_CHARACTERS = 20_000_000


class Lexer:
    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self.items = Items(grammar)
        self._lexers: dict[frozenset[int], BasicLexer] = {}
        self._whole = self._lexer(frozenset(range(grammar.n_terminals)))

    def read_quickly(self, text: str) -> list[Token] | None:
        """The tokens with no regard to context, or None at a character that starts no token."""
        if not isinstance(text, str):
            raise InputError(f"the text to parse must be a str, not {type(text).__name__}")
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"the text is too long: the limit is {MAX_CHARACTERS:,} characters")
        try:
            tokens = list(islice(LexerThread.from_text(self._whole, text).lex(None), MAX_TOKENS + 1))  # type: ignore[no-untyped-call]
        except UnexpectedCharacters:
            return None
        _check_size(tokens)
        return tokens

    def read_exactly(self, text: str) -> tuple[list[Token], Chart]:
        """The tokens of a valid text, and its chart. Raises ParseError at the first token that cannot fit.

        As in Lark's LALR parser, only the terminals that can come next are looked for. So terminals may
        overlap, and a keyword may be a name where the keyword itself cannot stand.
        """
        state = LexerThread.from_text(self._whole, text).state
        assert state is not None
        chart = Chart(self.items)
        tokens: list[Token] = []
        while True:
            try:
                tokens.append(self._lexer(chart.expected()).next_token(state))
            except EOFError:
                if chart.accepts():
                    return tokens, chart
                end = (tokens[-1].end_pos or 0) if tokens else 0
                raise self._error(f"unexpected {END_OF_INPUT}", text, end, chart) from None
            except UnexpectedCharacters as error:
                position = error.pos_in_stream or 0
                culprit = text[position]
                with suppress(UnexpectedCharacters, EOFError):
                    culprit = self._whole.next_token(state).value[:40]
                raise self._error(f"unexpected {culprit!r}", text, position, chart) from None
            _check_size(tokens)
            chart.read(self._grammar.numbers[tokens[-1].type])

    def _error(self, problem: str, text: str, position: int, chart: Chart) -> ParseError:
        expected = [self._grammar.describe(terminal) for terminal in chart.expected()]
        return error_at(problem, text, position, [*expected, END_OF_INPUT] if chart.accepts() else expected)

    def _lexer(self, terminals: frozenset[int]) -> BasicLexer:
        if terminals not in self._lexers:
            grammar = self._grammar
            definitions = [
                definition
                for number, definition in enumerate(grammar.terminals)
                if number in terminals or definition.name in grammar.ignored
            ]
            self._lexers[terminals] = BasicLexer(
                LexerConf(definitions, re, grammar.ignored, skip_validation=True)
            )
        return self._lexers[terminals]


def error_at(problem: str, text: str, position: int, expected: Iterable[str]) -> ParseError:
    line = text.count("\n", 0, position) + 1
    return ParseError(problem, line, position - text.rfind("\n", 0, position), expected)


def _check_size(tokens: list[Token]) -> None:
    if len(tokens) > MAX_TOKENS:
        raise InputError(f"the text is too long: the limit is {MAX_TOKENS:,} tokens")
