"""A grammar's LALR(1) table, from Lark's analysis, with every conflict left in."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

from lark.common import ParserConf
from lark.parsers.lalr_analysis import LALR_Analyzer

from ngsi.programs.grammar import Grammar
from ngsi.programs.lexer import END

Table = list[dict[int, tuple[int, ...]]]
"""For each state and terminal, the actions: a state to shift to, or `~rule` to reduce by."""


class Item(NamedTuple):
    rule: int
    dot: int


class Automaton:
    """State 0 is the first, and shifting END leads to `accepting`.

    Attributes:
        actions: with Lark's choice first: to shift, or else to reduce by the rule of highest priority. Where
            Lark would refuse the grammar, the rule that is written first leads.
        needed_actions: enough of them to tell whether a text is valid.
        gotos: for each state, the state that each symbol leads to.
        kernels: for each state, the rules that are partly read.
    """

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        numbers = grammar.numbers | {"$END": END}
        rule_numbers = {rule: number for number, rule in enumerate(grammar.lark_rules)}
        states = _analyse(grammar)
        self.accepting = len(states)
        self.gotos = [
            {numbers[symbol.name]: states[target] for symbol, target in state.transitions.items()}
            for state in states
        ]
        self.gotos[self.gotos[0][grammar.start]][END] = self.accepting
        self.kernels = [
            sorted(Item(rule_numbers[at.rule], at.index) for at in state.kernel if at.rule in rule_numbers)
            for state in states
        ]
        self.actions: Table = []
        for state, gotos in zip(states, self.gotos, strict=True):
            row: dict[int, tuple[int, ...]] = {t: (to,) for t, to in gotos.items() if t < grammar.n_terminals}
            for symbol, rules in state.lookaheads.items():
                ranked = sorted(map(rule_numbers.__getitem__, rules), key=grammar.ranks.__getitem__)
                row[numbers[symbol.name]] = (*row.get(numbers[symbol.name], ()), *(~rule for rule in ranked))
            self.actions.append(dict(sorted(row.items())))
        self.actions.append({})
        self.has_conflicts = any(len(actions) > 1 for row in self.actions for actions in row.values())
        self.needed_actions = self._without_regrouping() if self.has_conflicts else self.actions

    def ties(self) -> Iterator[tuple[int, int]]:
        """The pairs of rules that Lark cannot choose between."""
        ranks = self.grammar.ranks
        for row in self.actions:
            for actions in row.values():
                rules = [~action for action in actions if action < 0]
                yield from combinations(
                    [r for r in rules if ranks[r].priority == ranks[rules[0]].priority], 2
                )

    def _without_regrouping(self) -> Table:
        """Under `e: e "+" e`, whatever may follow `a + b` may follow once it is reduced, so reduce at once.

        Keeping every grouping of a chain of operators would take cubic time.
        """
        grammar = self.grammar
        closing: dict[int, set[int] | None] = {}
        for kernel, gotos in zip(self.kernels, self.gotos, strict=False):
            for symbol, target in gotos.items():
                if symbol < grammar.n_terminals:
                    continue
                wanting = [
                    item
                    for item in kernel
                    if grammar.first_of(grammar.rules[item.rule].parts[item.dot :]) & grammar.first[symbol]
                ]
                known = closing.get(target, set())
                safe = wanting and all(self._ends_in_itself(item, symbol) for item in wanting)
                closing[target] = (
                    known | {~rule for rule, _ in wanting} if safe and known is not None else None
                )
        closing[self.gotos[0][grammar.start]] = None
        return [
            {
                terminal: tuple(action for action in actions if action in (closing.get(state) or ()))
                or actions
                for terminal, actions in row.items()
            }
            for state, row in enumerate(self.actions)
        ]

    def _ends_in_itself(self, item: Item, symbol: int) -> bool:
        """Whether all that the item lacks is `symbol`, and it will then be nothing but a `symbol` itself."""
        grammar = self.grammar
        own, parts = grammar.rules[item.rule]
        if parts[item.dot :] != (symbol,) or grammar.shortest[symbol] == 0:
            return False
        return own == symbol or (
            own != grammar.start
            and all(rule == (symbol, (own,)) for rule in grammar.rules if own in rule.parts)
        )


def _analyse(grammar: Grammar) -> dict[Any, int]:
    """Lark's states, numbered in an order that depends only on the grammar: saved parsers refer to them."""
    analyser: Any = LALR_Analyzer(ParserConf(grammar.lark_rules, {}, [grammar.start_name]))
    analyser.compute_lr0_states()
    analyser.compute_reads_relations()
    analyser.compute_includes_lookback()
    analyser.compute_lookaheads()
    queue = [analyser.lr0_start_states[grammar.start_name]]
    numbers = {queue[0]: 0}
    for state in queue:
        for symbol in sorted(state.transitions, key=lambda symbol: symbol.name):
            if (target := state.transitions[symbol]) not in numbers:
                numbers[target] = len(queue)
                queue.append(target)
    return numbers
