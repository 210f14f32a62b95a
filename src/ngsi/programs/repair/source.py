"""An invalid text, ready to be read many times over from different stacks."""

from bisect import bisect_right
from collections.abc import Callable

from ngsi.programs.lexer import END, JUNK, Lexeme, Lexer, Match, check_count, plain
from ngsi.programs.stacks import Stack

_BLOCK = 32  # characters between the places at which two readings are compared


class SourceText(dict[int, list[Match]]):
    """Maps a cursor, which is the end of a token, to what the next token can be.

    `lexemes` are the tokens as read with no context, ending with END. A run of junk is one token.
    """

    def __init__(self, lexer: Lexer, text: str) -> None:
        self._lexer = lexer
        self.text = text
        self.lexemes: list[Lexeme] = [plain(self[0][0])]
        while self.lexemes[-1][0] != END:
            check_count(len(self.lexemes))
            self.lexemes.append(plain(self[self.lexemes[-1][2]][0]))
        self._ends = [end for _, _, end in self.lexemes[:-1]]
        self._outcomes: dict[tuple[Stack, int, int], tuple[Stack, int]] = {}

    def __missing__(self, cursor: int) -> list[Match]:
        self[cursor] = matches = self._lexer.matches(self.text, cursor)
        terminal, start, end, _ = matches[-1]
        if terminal == JUNK:
            while self._lexer.matches(self.text, end)[0][:2] == (JUNK, end):
                end += 1
            matches[-1] = JUNK, start, end, None
        return matches

    def index(self, cursor: int) -> int:
        """The number of `lexemes` before a cursor."""
        return bisect_right(self._ends, cursor)

    def survives(self, stack: Stack | None, cursor: int, n_tokens: int) -> bool:
        for _ in range(n_tokens):
            if stack is None or (found := stack.read(self[cursor])) is None:
                return False
            stack, (terminal, _, cursor) = found
            if terminal == END:
                break
        return stack is not None

    def advance(
        self, stack: Stack, cursor: int, limit: int, should_stop: Callable[[], bool] = lambda: False
    ) -> tuple[Stack, int] | None:
        """Read up to an error, the cursor `limit`, or through END. None if stopped before any of them.

        Most edits soon lead to a stack that another has met at the same place, and so share its outcome.
        """
        visited = []
        checkpoint = cursor
        while cursor < limit and (found := stack.read(self[cursor])):
            stack, (terminal, _, cursor) = found
            if terminal == END:
                break
            if cursor >= checkpoint:
                checkpoint = cursor - cursor % _BLOCK + _BLOCK
                if outcome := self._outcomes.get((stack, cursor, limit)):
                    stack, cursor = outcome
                    break
                visited.append((stack, cursor, limit))
                if len(visited) % 64 == 0 and should_stop():
                    return None
        self._outcomes.update(dict.fromkeys(visited, (stack, cursor)))
        return stack, cursor
