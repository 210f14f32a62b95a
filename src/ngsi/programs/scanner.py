"""Tells valid texts from invalid ones, which takes only the grammar."""

from ngsi.programs.automaton import Automaton
from ngsi.programs.errors import END_OF_INPUT, ParseError, error_at
from ngsi.programs.lexer import END, Lexeme, Lexer, check_count, check_text, culprit
from ngsi.programs.stacks import Stack, Stacks


class Scanner:
    def __init__(self, automaton: Automaton) -> None:
        self.automaton = automaton
        self.lexer = Lexer(automaton.grammar)

    def scan(self, text: str, stacks: Stacks | None = None) -> list[Lexeme]:
        """The tokens of a valid text. Raises ParseError at the first token that cannot fit.

        Similar texts are read faster if they share their `stacks`.
        """
        check_text(text)
        stack = empty = (stacks or Stacks(self.automaton)).empty
        lexemes: list[Lexeme] = []
        end = 0
        while found := stack.read(self.lexer.matches(text, end)):
            stack, lexeme = found
            terminal, _, end = lexeme
            if terminal == END:
                return lexemes
            lexemes.append(lexeme)
            check_count(len(lexemes))
        # Context can let a longer terminal swallow a keyword that Lark's basic lexer would have kept.
        lexemes = []
        for lexeme in self.lexer.ignoring_context(text):
            if (after := empty[lexeme[0]]) is None:
                raise self.error(text, end, stack)
            check_count(len(lexemes))
            lexemes.append(lexeme)
            empty = after
        return lexemes[:-1]

    def error(self, text: str, position: int, stack: Stack) -> ParseError:
        """The error for the token that follows `position`."""
        terminal, start, end = culprit(self.lexer.matches(text, position))
        describe = self.automaton.grammar.describe
        expected = [END_OF_INPUT if wanted == END else describe(wanted) for wanted in stack.expected()]
        if terminal == END:
            return error_at(f"unexpected {END_OF_INPUT}", text, position, expected)
        return error_at(f"unexpected {text[start : min(end, start + 40)]!r}", text, start, expected)
