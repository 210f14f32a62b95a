"""The paper's search-based parser: iterative-deepening depth-first search over trees."""

import time
from itertools import count

from ngsi.programs.grammar import Grammar


def iterative_deepening(grammar: Grammar, words: list[int], seconds: float) -> list[int] | None:
    """The rules, in pre-order, of a tree that spells `words`; or None when the processor time runs out.

    A partial tree is dropped as soon as it spells a wrong token or needs more tokens than are left.
    """
    deadline = time.process_time() + seconds
    shortest = [grammar.shortest_of(rule.parts) for rule in grammar.rules]
    visits = count()
    for limit in range(1, len(words) + 2):
        # Tokens matched, the least length of the whole, and linked lists of (symbol, depth) and of rules.
        pending = [(0, grammar.shortest[grammar.start], ((grammar.start, 0), None), None)]
        while pending:
            if next(visits) % 4096 == 0 and time.process_time() > deadline:
                return None
            matched, least, open_symbols, chosen = pending.pop()
            if open_symbols is None:
                if matched == len(words):
                    return _unlink(chosen)
                continue
            (symbol, depth), rest = open_symbols
            if symbol < grammar.n_terminals:
                if words[matched] == symbol:
                    pending.append((matched + 1, least, rest, chosen))
            elif depth < limit:
                for rule in grammar.rules_of[symbol]:
                    if (longer := least + shortest[rule] - grammar.shortest[symbol]) <= len(words):
                        opened = rest
                        for part in reversed(grammar.rules[rule].parts):
                            opened = ((part, depth + 1), opened)
                        pending.append((matched, longer, opened, (rule, chosen)))
    return None


def _unlink(chosen) -> list[int]:
    rules = []
    while chosen is not None:
        rule, chosen = chosen
        rules.append(rule)
    return rules[::-1]
