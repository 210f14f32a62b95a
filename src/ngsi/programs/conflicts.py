"""Settles the conflicts of a grammar's table: as examples show, and otherwise as Lark's LALR parser does."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ngsi.programs.automaton import Automaton
from ngsi.programs.rivals import NO_WORD
from ngsi.programs.sentence import Vocabulary

_NO_RULE = -1  # for accepting the text


class Contender(NamedTuple):
    """An action in a conflict: the rule that it ends or goes on with, and that rule's operator."""

    shifts: bool
    rule: int
    word: int


class Ruling(NamedTuple):
    """An example took one action where the other would also have parsed its text."""

    state: int
    terminal: int
    winner: Contender
    loser: Contender


class Referee:
    """A pair of actions is settled by the first of these that speaks.

    1. Rulings on that pair in the same state, before the same terminal.
    2. Rulings on that pair anywhere.
    3. What every table of precedence that agrees with the rulings would say.
    4. LALR's choice.
    """

    def __init__(self, automaton: Automaton, vocabulary: Vocabulary, rulings: Counter[Ruling]) -> None:
        self.has_rulings = bool(rulings)
        self._automaton = automaton
        self._vocabulary = vocabulary
        self._rulings = rulings
        self._anywhere: Counter[tuple[Contender, Contender]] = Counter()
        for ruling, count in rulings.items():
            self._anywhere[ruling.winner, ruling.loser] += count
        self._implied = _implied_by_precedence(
            (winner, loser)
            for (winner, loser), count in self._anywhere.items()
            if winner.shifts != loser.shifts and count > self._anywhere[loser, winner]
        )
        self._continued: dict[tuple[int, int], tuple[int, bool]] = {}
        self._ranked: dict[tuple[int, int, tuple[Contender, ...]], Sequence[int]] = {}

    def sides(self, state: int, terminal: int, word_at: Callable[[int], int]) -> tuple[Contender, ...]:
        """One for each action. `word_at(k)` begins the k-th symbol from the top; 0 is the next token."""
        landmarks = self._vocabulary.landmarks
        sides = []
        for action in self._automaton.actions[state][terminal]:
            if action >= 0:
                rule, at_pivot = self._rule_continued(state, terminal)
                word = word_at(0) if at_pivot else NO_WORD
            else:
                rule, pivot = ~action, landmarks.pivots[~action]
                word = NO_WORD if pivot is None else word_at(len(landmarks.slots[rule]) - pivot)
            is_operand = self._vocabulary.terminal_of.get(word) in landmarks.operands
            sides.append(Contender(action >= 0, rule, NO_WORD if is_operand else word))
        return tuple(sides)

    def rank(self, state: int, terminal: int, word_at: Callable[[int], int]) -> Sequence[int]:
        """The actions of a conflict, the meant one first."""
        actions = self._automaton.actions[state][terminal]
        if not self.has_rulings:
            return actions
        conflict = _, _, sides = state, terminal, self.sides(state, terminal, word_at)
        if conflict not in self._ranked:
            defeats = {
                action: sum(self._margin(state, terminal, other, side) > 0 for other in sides)
                for action, side in zip(actions, sides, strict=True)
            }
            self._ranked[conflict] = sorted(actions, key=defeats.__getitem__)
        return self._ranked[conflict]

    def _margin(self, state: int, terminal: int, one: Contender, other: Contender) -> int:
        return (
            self._rulings[Ruling(state, terminal, one, other)]
            - self._rulings[Ruling(state, terminal, other, one)]
            or self._anywhere[one, other] - self._anywhere[other, one]
            or ((one, other) in self._implied) - ((other, one) in self._implied)
        )

    def _rule_continued(self, state: int, terminal: int) -> tuple[int, bool]:
        """The rule that shifting goes on with, and whether the terminal begins its operator."""
        if (state, terminal) not in self._continued:
            grammar, pivots = self._automaton.grammar, self._vocabulary.landmarks.pivots
            self._continued[state, terminal] = next(
                (
                    (rule, dot == pivots[rule])
                    for rule, dot in self._automaton.kernels[state]
                    if terminal in grammar.first_of(grammar.rules[rule].parts[dot:])
                ),
                (_NO_RULE, False),
            )
        return self._continued[state, terminal]


def _implied_by_precedence(pairs: Iterable[tuple[Contender, Contender]]) -> set[tuple[Contender, Contender]]:
    """The (winner, loser) pairs that follow from these.

    A winner's level is at least its loser's. So along a chain of wins, either the level drops and the first
    beats the last, or all share a level, and each win shows which way that level associates.
    """
    beaten = defaultdict(list)
    for winner, loser in pairs:
        beaten[winner.rule, winner.word].append(((loser.rule, loser.word), winner.shifts))
    implied = set()
    for first in list(beaten):
        queue = list(beaten[first])
        reached = set(queue)
        for last, shifts in queue:
            implied.add((Contender(shifts, *first), Contender(not shifts, *last)))
            further = {(kind, way) for kind, own in beaten[last] for way in (shifts, own)} - reached
            reached |= further
            queue += further
    return implied
