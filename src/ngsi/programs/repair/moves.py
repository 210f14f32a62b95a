"""The edits worth trying for a draft's error, the nearest to it first."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice

from ngsi.programs.lexer import END, JUNK
from ngsi.programs.repair.brackets import Bracket
from ngsi.programs.repair.drafts import Change, Draft, Place
from ngsi.programs.repair.language import Language
from ngsi.programs.repair.source import SourceText

_JUST_BEFORE = 6  # tokens before an error that are always tried
_NEARBY = 14  # and the places in all, once closed brackets are passed over
_WORD = re.compile(r"'[^'\n]*'|\w+")
_REST_OF_LINE = re.compile(r"[^\r\n]{0,200}")
_BREAK = re.compile(r"(?<=\S)(?:[^\w ]|$)")


class Moves:
    def __init__(self, language: Language, source: SourceText) -> None:
        self._language = language
        self._source = source

    def near(self, draft: Draft) -> Iterator[Change]:
        """Any edit of one token, at the places that are likeliest to have caused the error."""
        trail, last = draft.trail, len(draft.trail) - 1
        for index in self._suspects(draft):
            place = trail[index]
            # At the error itself anything goes, since it may take several edits to get past it.
            needed = min(2, last - index)
            terminals = [t for t in place.stack.expected() if t in self._language.spellings]
            yield from self._insertions(draft, index, terminals, needed)
            if place.end is not None and place.kind != END:
                others = [terminal for terminal in terminals if terminal != place.kind]
                yield from self._replacements(draft, index, place.end, [None, *others], needed)
                # Where only `=` can stand, the lexer cuts `==` in two, though it was one slip.
                if (uncut := self._source[place.cursor][0][2]) > place.end:
                    yield from self._replacements(draft, index, uncut, [None, *terminals], needed)
            if last - index < 3:
                yield from self._respellings(draft, index, terminals)

    def far(self, draft: Draft) -> Iterator[Change]:
        """The edits, anywhere in the phrase at fault, that have the effect of a wanted bracket."""
        trail, brackets = draft.trail, self._language.brackets
        actions = self._language.scanner.automaton.actions
        wanted = [t for t, own in brackets.items() if own in draft.wanted and t in self._language.spellings]
        unwanted = {t for t, (closer, sign) in brackets.items() if Bracket(closer, -sign) in draft.wanted}
        # The phrase may have been closed too early, just before the error.
        recent = range(max(0, len(trail) - 1 - _JUST_BEFORE), len(trail))
        depths = list(accumulate((self._language.sign(trail[k].kind) for k in recent[:-1]), initial=0))
        first = self._innermost_opener(trail, recent[depths.index(min(depths))])
        for index in range(len(trail) - 2, first - 1, -1):
            place = trail[index]
            if place.end is None:
                continue
            rows = [actions[top.state] for top in place.stack.tops()]
            terminals = [terminal for terminal in wanted if any(terminal in row for row in rows)]
            if terminals:
                yield from self._insertions(draft, index, terminals, 3)
            if place.kind in unwanted:
                others = [t for t in place.stack.expected() if t in self._language.spellings]
                yield from self._replacements(draft, index, place.end, [None, *others], 3)
            elif terminals and place.kind not in wanted:
                yield from self._replacements(draft, index, place.end, terminals, 3)

    def _suspects(self, draft: Draft) -> list[int]:
        trail, last = draft.trail, len(draft.trail) - 1
        indices = set(range(max(0, last - _JUST_BEFORE), last + 1))
        if draft.n_stalls:  # The last edit is the first half of a repair, and the other comes after it.
            return [k for k in sorted(indices, reverse=True) if trail[k].n_changes == len(draft.changes)]
        indices.update(islice(self._outside_brackets(trail, last), _NEARBY))
        opener = self._innermost_opener(trail, last)
        # A keyword that is taken for a name hides an error until much later.
        misread = [index for index, place in enumerate(trail) if place.is_misread][-2:]
        indices.update(index + step for index in (opener, *misread) for step in (-1, 0, 1))
        return [k for k in sorted(indices, reverse=True) if 0 <= k <= last and trail[k].end is not None]

    def _outside_brackets(self, trail: list[Place], before: int) -> Iterator[int]:
        """Walks back over the tokens, without looking inside the brackets that are closed."""
        depth = 0
        for index in range(before - 1, -1, -1):
            was_outside = depth == 0
            depth = max(0, depth - self._language.sign(trail[index].kind))
            if was_outside or depth == 0:
                yield index

    def _innermost_opener(self, trail: list[Place], before: int) -> int:
        depth = 0
        for index in range(before - 1, -1, -1):
            depth -= self._language.sign(trail[index].kind)
            if depth < 0:
                return index
        return 0

    def _insertions(self, draft: Draft, index: int, terminals: list[int], needed: int) -> Iterator[Change]:
        stack, cursor, *_ = draft.trail[index]
        for terminal in terminals:
            if self._source.survives(stack[terminal], cursor, needed):
                spelling = self._language.spellings[terminal]
                yield Change(cursor, cursor, cursor, None, terminal, spelling, draft.fault, index)

    def _replacements(
        self, draft: Draft, index: int, end: int, terminals: Iterable[int | None], needed: int
    ) -> Iterator[Change]:
        """None among the terminals is a deletion."""
        place = draft.trail[index]
        for terminal in terminals:
            if self._source.survives(place.stack if terminal is None else place.stack[terminal], end, needed):
                spelling = "" if terminal is None else self._language.spellings[terminal]
                yield Change(
                    place.cursor, _start(place), end, place.kind, terminal, spelling, draft.fault, index
                )

    def _respellings(self, draft: Draft, index: int, terminals: list[int]) -> Iterator[Change]:
        """For text that was cut into the wrong tokens: a misspelt word, or a string that lacks a quote."""
        text, place = self._source.text, draft.trail[index]
        if place.end is None or not self._junk_follows(draft.trail[-1]):
            return
        start = _start(place)
        rest = _REST_OF_LINE.match(text, start)
        assert rest
        word = found[0] if (found := _WORD.match(text, start)) else place.spelling
        if len(word) > len(place.spelling):
            yield from self._replacements(draft, index, start + len(word), [None, *terminals], 0)
        for quote in self._language.quotes:
            quoted = [(word, quote + word.strip("'") + quote)] if found else []
            for head in (rest[0][: gap.start()] for gap in _BREAK.finditer(rest[0])):
                quoted += [(head, head + quote), (head, quote + head)]
            for old, new in quoted:
                found_token = place.stack.read(self._language.scanner.lexer.matches(new, 0))
                if found_token and found_token[1][1:] == (0, len(new)):
                    end, terminal = start + len(old), found_token[1][0]
                    yield Change(place.cursor, start, end, place.kind, terminal, new, draft.fault, index)

    def _junk_follows(self, place: Place) -> bool:
        first = self._source.index(place.cursor)
        return place.kind == JUNK or any(
            kind == JUNK for kind, _, _ in self._source.lexemes[first : first + 8]
        )


def _start(place: Place) -> int:
    assert place.end is not None
    return place.end - len(place.spelling)
