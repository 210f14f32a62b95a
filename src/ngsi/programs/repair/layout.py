"""How a text is laid out, learned from the text itself.

Indentation says where a lost bracket belonged. In a text with none, the counts here are flat and say nothing.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from ngsi.programs.lexer import END
from ngsi.programs.repair.drafts import Change
from ngsi.programs.repair.language import Language
from ngsi.programs.repair.source import SourceText

_MOST_LEVELS = 3  # larger jumps of indentation or nesting are counted together


class GapTraits:
    """How likely the gap between two terminals is to have some trait, by naive Bayes."""

    def __init__(self, kinds: Sequence[int], traits: Sequence[bool]) -> None:
        self._share = (sum(traits[1:-1]) + 0.01) / (len(traits[1:-1]) + 0.02)
        self._after = Counter(zip(kinds, traits[1:-1], strict=False))
        self._before = Counter(zip(kinds[1:], traits[1:-1], strict=False))
        self._odds: dict[tuple[int, int], float] = {}

    def odds(self, left: int, right: int) -> float:
        if (left, right) not in self._odds:
            odds = (1 - self._share) / self._share
            for counts, kind in ((self._after, left), (self._before, right)):
                odds *= (2 * counts[kind, True] + self._share) / (2 * counts[kind, False] + 1 - self._share)
            self._odds[left, right] = odds
        return self._odds[left, right]

    def surprise(self, left: int, right: int, has_trait: bool) -> float:
        odds = self.odds(left, right)
        return math.log1p(1 / odds if has_trait else odds)


class SourceLayout:
    def __init__(self, language: Language, source: SourceText) -> None:
        self._language = language
        self._source = source
        self._kinds = [kind for kind, _, _ in source.lexemes]
        ends = [0, *(end for _, _, end in source.lexemes)]
        self._gaps = [
            source.text[end:start] for end, (_, start, _) in zip(ends, source.lexemes, strict=False)
        ]
        self._breaks = GapTraits(self._kinds, ["\n" in gap for gap in self._gaps])
        # From each line to the next: the levels of indentation gained, and the brackets opened.
        self._steps: list[int] = []
        self._rises = [0]
        self._lines: list[int] = []  # for each token
        self._leads: list[bool] = []  # whether only closers come before it on its line
        self._measure_lines()
        self._pairs = Counter(zip(map(_clip, self._rises), self._steps, strict=False))
        self._n_rises, self._n_steps = Counter(map(_clip, self._rises[:-1])), Counter(self._steps)

    @cached_property
    def spaces(self) -> GapTraits:
        return GapTraits(self._kinds, list(map(bool, self._gaps)))

    def cost(self, change: Change) -> float:
        """How much more surprising a change makes the layout."""
        index = self._source.index(change.cursor)
        return self._line_break_cost(index, change) + self._indentation_cost(index, change)

    def clings_to_next(self, change: Change) -> bool:
        """Whether an inserted token belongs after the gap at its cursor, rather than before it."""
        index = self._source.index(change.cursor)
        left, right = self._kinds[index - 1], self._kinds[index]
        if change.new is None or right == END or index == 0:
            return right != END
        gaps = self._breaks if "\n" in self._gaps[index] else self.spaces
        return gaps.odds(left, change.new) > gaps.odds(change.new, right) and not (
            self._language.sign(change.new) < 0 and self._breaks.odds(change.new, right) > 1
        )

    def _line_break_cost(self, index: int, change: Change) -> float:
        surprise, left, here = self._breaks.surprise, self._kinds[index - 1], self._kinds[index]
        before = "\n" in self._gaps[index]
        if index == 0 or here == END:
            return 0.0
        if change.old is None:
            assert change.new is not None
            ways = [(before, False), (False, before), (before, before)]
            best = min(surprise(left, change.new, a) + surprise(change.new, here, b) for a, b in ways)
            return best - surprise(left, here, before)
        right, after = self._kinds[index + 1], "\n" in self._gaps[index + 1]
        old = surprise(left, here, before) + surprise(here, right, after)
        if change.new is None:
            return surprise(left, right, before or after) - old
        return surprise(left, change.new, before) + surprise(change.new, right, after) - old

    def _indentation_cost(self, index: int, change: Change) -> float:
        removed, added = self._language.sign(change.old), self._language.sign(change.new)
        if removed == added:
            return 0.0
        line, leads = self._lines[index], self._leads[index]
        cost = self._shift_cost(line - (leads and removed < 0), -removed)
        if added > 0 and leads and change.old is None:  # It may end the line above, or begin this one.
            return min(self._shift_cost(line - 1, added), self._shift_cost(line, added))
        return cost + self._shift_cost(line - (leads and added < 0), added)

    def _shift_cost(self, line: int, more: int) -> float:
        """The cost of opening `more` brackets between a line and the next."""
        if not more or not 0 <= line < len(self._steps):
            return 0.0
        rise, step = self._rises[line], self._steps[line]
        return math.log(self._chance(step, _clip(rise)) / self._chance(step, _clip(rise + more)))

    def _chance(self, step: int, rise: int) -> float:
        prior = self._n_steps[step] / len(self._steps)
        if len(self._n_steps) > 1:  # An indented text most likely follows its brackets.
            prior = (prior + (step == rise)) / 2
        return (self._pairs[rise, step] + prior) / (self._n_rises[rise] + 1)

    def _measure_lines(self) -> None:
        indents, leads = [0], False
        for index, (kind, gap) in enumerate(zip(self._kinds, self._gaps, strict=True)):
            if (index and "\n" in gap) or kind == END:
                last = gap[gap.rfind("\n") + 1 :].expandtabs()
                indent, n_levels = len(last) - len(last.lstrip()) if kind != END else 0, len(indents)
                indents = [*(outer for outer in indents if outer < indent), indent]
                self._steps.append(_clip(len(indents) - n_levels))
                self._rises.append(0)
                leads = True
            self._lines.append(len(self._steps))
            self._leads.append(leads)
            sign = self._language.sign(kind)
            leads = leads and sign < 0
            self._rises[-1 - leads] += sign


def _clip(levels: int) -> int:
    return max(-_MOST_LEVELS, min(levels, _MOST_LEVELS))
