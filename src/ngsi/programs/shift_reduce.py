"""Parses by a grammar's table. The result is a derivation in post-order: `~index` for a token, or a rule."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ngsi.programs.automaton import Automaton
from ngsi.programs.conflicts import Referee, Ruling
from ngsi.programs.lexer import END, MAX_TOKENS, Lexeme, Lexer, check_count
from ngsi.programs.sentence import Vocabulary
from ngsi.programs.stacks import Recogniser, Stack, Stacks


class _Entry(NamedTuple):
    """The top of a stack, which covers the tokens from `start` up to `end`."""

    stack: Stack
    start: int
    end: int
    below: _Entry | None

    def down(self, count: int) -> _Entry:
        entry = self
        for _ in range(count):
            assert entry.below is not None
            entry = entry.below
        return entry


class ShiftReduce:
    def __init__(self, automaton: Automaton, vocabulary: Vocabulary, referee: Referee) -> None:
        self._automaton = automaton
        self._vocabulary = vocabulary
        self._referee = referee
        # No text needs this many reductions a token, unless a rule is reducing to itself for ever.
        self._most_steps = 2 * len(automaton.grammar.rules) + 10

    def read(self, lexer: Lexer, text: str) -> tuple[list[Lexeme], list[int]] | None:
        """One pass that takes the first choice at each conflict, as LALR does. None at a dead end."""
        table, gotos, rules = self._automaton.actions, self._automaton.gotos, self._automaton.grammar.rules
        lexemes: list[Lexeme] = []
        order: list[int] = []
        states, starts = [0], [0]

        def word_at(depth: int) -> int:
            terminal, start, end = lexemes[starts[-depth] if depth else -1]
            return self._vocabulary.word(terminal, text[start:end])

        end = 0
        for index in range(MAX_TOKENS + 1):
            row = table[states[-1]]
            for terminal, start, end, keyword in lexer.matches(text, end):  # noqa: B020
                if terminal in row:
                    terminal = keyword if keyword is not None and keyword in row else terminal
                    lexemes.append((terminal, start, end))
                    break
            else:
                return None
            most = (index + 1) * self._most_steps
            while True:
                actions: Sequence[int] | None = table[states[-1]].get(terminal)
                if actions is None or len(order) > most:
                    return None
                if len(actions) > 1:
                    actions = self._referee.rank(states[-1], terminal, word_at)
                if actions[0] >= 0:
                    break
                order.append(~actions[0])
                symbol, parts = rules[~actions[0]]
                if not parts:
                    states.append(0)
                    starts.append(index)
                elif len(parts) > 1:
                    del states[1 - len(parts) :], starts[1 - len(parts) :]
                states[-1] = gotos[states[-2]][symbol]
            if terminal == END:
                return lexemes[:-1], order
            order.append(~index)
            states.append(actions[0])
            starts.append(index)
        check_count(len(lexemes))
        return None

    def derive(self, words: Sequence[int]) -> list[int] | None:
        """For a valid text: at each conflict, the first choice from which the rest can still be read.

        None if those choices go round in a circle, as they can where rules read no token.
        """
        walk = _Walk(self._automaton, self._vocabulary, words)
        order: list[int] = []
        unchecked: list[tuple[_Entry, int, Sequence[int]]] = []
        entry = walk.bottom
        while entry.stack.state != self._automaton.accepting:
            if len(order) > (len(words) + 1) * self._most_steps:
                return None
            terminal, actions = walk.next_actions(entry)
            if len(actions) > 1:
                actions = self._referee.rank(entry.stack.state, terminal, walk.word_finder(entry))
                unchecked.append((entry, len(order), actions))
            elif not actions:
                n_sound = bisect_left(unchecked, True, key=lambda choice: not walk.succeeds(choice[0]))
                entry, length, actions = unchecked[n_sound - 1]
                actions = [next(action for action in actions[1:] if walk.succeeds(walk.take(entry, action)))]
                del order[length:], unchecked[:]
            order.append(~entry.end if actions[0] >= 0 else ~actions[0])
            entry = walk.take(entry, actions[0])
        return order[:-1]

    def rulings(self, words: Sequence[int], order: Sequence[int]) -> Iterator[Ruling]:
        """What a derivation shows: each action that it takes over another that would have parsed too."""
        walk = _Walk(self._automaton, self._vocabulary, words)
        entry = walk.bottom
        for step in order:
            state = entry.stack.state
            terminal, actions = walk.next_actions(entry)
            taken = actions[0] if step < 0 else ~step
            if len(actions) > 1:
                sides = self._referee.sides(state, terminal, walk.word_finder(entry))
                for action, side in zip(actions, sides, strict=True):
                    if action != taken and walk.succeeds(walk.take(entry, action)):
                        yield Ruling(state, terminal, sides[actions.index(taken)], side)
            entry = walk.take(entry, taken)


class _Walk:
    """Steps through one text on stacks that can be gone back to."""

    def __init__(self, automaton: Automaton, vocabulary: Vocabulary, words: Sequence[int]) -> None:
        self._automaton = automaton
        self._words = [*words, END]
        self._stacks = Stacks(automaton)
        self._recogniser = Recogniser([vocabulary.terminal_of[word] for word in words])
        self.bottom = _Entry(self._stacks.empty, 0, 0, None)

    def next_actions(self, entry: _Entry) -> tuple[int, Sequence[int]]:
        terminal = self._recogniser.terminals[entry.end]
        return terminal, self._automaton.actions[entry.stack.state].get(terminal, ())

    def word_finder(self, entry: _Entry) -> Callable[[int], int]:
        return lambda depth: self._words[entry.down(depth - 1).start if depth else entry.end]

    def succeeds(self, entry: _Entry) -> bool:
        return self._recogniser.succeeds(entry.stack, entry.end)

    def take(self, entry: _Entry, action: int) -> _Entry:
        if action >= 0:
            return _Entry(self._stacks.push(action, entry.stack), entry.end, entry.end + 1, entry)
        symbol, parts = self._automaton.grammar.rules[~action]
        below = entry.down(len(parts))
        state = self._automaton.gotos[below.stack.state][symbol]
        return _Entry(self._stacks.push(state, below.stack), below.end, entry.end, below)
