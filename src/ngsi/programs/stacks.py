"""Recognises any grammar, by following every action of its table at once on a graph of stacks (Tomita's GLR).

Equal stacks are one object, which remembers where each terminal leads. So most steps are one look-up, and two
readings of a text are seen to have converged as soon as they have.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence

from ngsi.programs.automaton import Automaton
from ngsi.programs.lexer import END, Lexeme, Match

_SEVERAL = -1  # the state of a Stack that only gathers others


class Stack(dict[int, "Stack | None"]):
    """A state, on any of the stacks `below`. Maps each terminal to the stack after it, or to None."""

    __slots__ = ("_stacks", "below", "state")
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    def __init__(self, stacks: Stacks, state: int, below: tuple[Stack, ...]) -> None:
        self._stacks = stacks
        self.state = state
        self.below = below

    def __missing__(self, terminal: int) -> Stack | None:
        self[terminal] = after = self._stacks.step(self, terminal)
        return after

    def tops(self) -> tuple[Stack, ...]:
        return self.below if self.state == _SEVERAL else (self,)

    def read(self, matches: list[Match]) -> tuple[Stack, Lexeme] | None:
        """The first of the lexer's matches that can stand here, and the stack after it."""
        for terminal, start, end, keyword in matches:
            if (after := self[terminal]) is not None:
                if keyword is not None and (instead := self[keyword]) is not None:
                    return instead, (keyword, start, end)
                return after, (terminal, start, end)
        return None

    def expected(self) -> list[int]:
        """The terminals that can come next, with END."""
        rows = [self._stacks.automaton.actions[top.state] for top in self.tops()]
        listed = rows[0] if len(rows) == 1 else sorted(set().union(*rows))
        return [terminal for terminal in listed if self[terminal] is not None]


# Within one step, each state has one node. It sits on finished stacks, or on such nodes, named by state.
_Node = Stack | int


class Stacks:
    """All the stacks met in one text."""

    def __init__(self, automaton: Automaton) -> None:
        self.automaton = automaton
        self.empty = Stack(self, 0, ())
        self._known: dict[Hashable, Stack] = {}

    def push(self, state: int, below: Stack) -> Stack:
        stack = self._known.get((state, below))
        if stack is None:
            stack = self._known[state, below] = Stack(self, state, (below,))
        return stack

    def step(self, stack: Stack, terminal: int) -> Stack | None:
        if stack.state == _SEVERAL:
            return self._step_all(stack.below, terminal)
        automaton = self.automaton
        table, gotos, rules = automaton.needed_actions, automaton.gotos, automaton.grammar.rules
        # While there is one way on, no graph is needed. The bound is for rules that reduce to themselves.
        top, state, below = stack, stack.state, None
        for _ in rules:
            actions = table[state].get(terminal)
            if actions is None:
                return None
            if len(actions) > 1:
                break
            if actions[0] >= 0:
                return self.push(actions[0], top if below is None else self.push(state, below))
            symbol, parts = rules[~actions[0]]
            if below is None:
                below, n_popped = top, len(parts)
            elif parts:
                n_popped = len(parts) - 1
            else:
                below, n_popped = self.push(state, below), 0
            while n_popped and len(below.below) == 1:
                below, n_popped = below.below[0], n_popped - 1
            if n_popped:
                break
            state = gotos[below.state][symbol]
            # Unwinding a right-recursive list at each of its elements would be quadratic.
            if len(parts) > 1 and (met := self._known.get((state, below))) is not None and terminal in met:
                return met[terminal]
        return self._step_all((stack,), terminal)

    def _step_all(self, tops: Iterable[Stack], terminal: int) -> Stack | None:
        automaton = self.automaton
        table, gotos, rules = automaton.needed_actions, automaton.gotos, automaton.grammar.rules
        reduced: dict[int, set[_Node]] = {}
        shifted: dict[int, set[_Node]] = {}
        # Each is a state, its node, and the new edges beneath it, through which it has not yet been reduced.
        pending: list[tuple[int, _Node, Collection[_Node]]] = [(top.state, top, top.below) for top in tops]
        stacked: set[int] = set()  # the nodes that sit on another of this step, as after an empty rule
        while pending:
            state, node, edges = pending.pop()
            for action in table[state].get(terminal, ()):
                if action >= 0:
                    shifted.setdefault(action, set()).add(node)
                    continue
                symbol, parts = rules[~action]
                ends: Collection[_Node] = edges if parts else (node,)
                for _ in parts[1:]:
                    ends = set().union(*(reduced[end] if isinstance(end, int) else end.below for end in ends))
                fresh: dict[int, list[_Node]] = {}
                for end in list(ends):
                    target = gotos[end if isinstance(end, int) else end.state][symbol]
                    if end not in reduced.setdefault(target, set()):
                        reduced[target].add(end)
                        fresh.setdefault(target, []).append(end)
                        if isinstance(end, int):
                            stacked.add(target)
                if fresh:
                    pending += [(above, above, reduced[above]) for above in stacked]
                    pending += [(target, target, new) for target, new in fresh.items()]
        made = self._finish(reduced)
        after = [self._node(state, self._resolve(shifted[state], made)) for state in sorted(shifted)]
        return None if not after else after[0] if len(after) == 1 else self._node(_SEVERAL, after)

    def _finish(self, nodes: dict[int, set[_Node]]) -> dict[int, Stack]:
        made: dict[int, Stack] = {}
        while ready := [
            state
            for state, below in nodes.items()
            if state not in made and all(node in made for node in below if isinstance(node, int))
        ]:
            for state in ready:
                made[state] = self._node(state, self._resolve(nodes[state], made))
        # Empty rules before a left recursion make cycles, which are not compared with other stacks.
        cyclic = {state: Stack(self, state, ()) for state in nodes if state not in made}
        made |= cyclic
        for state, stack in cyclic.items():
            stack.below = tuple(self._resolve(nodes[state], made))
        return made

    @staticmethod
    def _resolve(nodes: set[_Node], made: dict[int, Stack]) -> set[Stack]:
        return {made[node] if isinstance(node, int) else node for node in nodes}

    def _node(self, state: int, below: Collection[Stack]) -> Stack:
        if len(below) == 1:
            return self.push(state, *below)
        return self._known.setdefault((state, frozenset(below)), Stack(self, state, tuple(below)))


class Recogniser:
    """Tells whether a stack can read the rest of one sequence of terminals."""

    _STRIDE = 8  # between the positions at which answers are kept

    def __init__(self, terminals: Sequence[int]) -> None:
        self.terminals = [*terminals, END]
        self._known: dict[tuple[Stack, int], bool] = {}

    def succeeds(self, stack: Stack, position: int) -> bool:
        visited = []
        answer = True
        for index in range(position, len(self.terminals)):
            if index % self._STRIDE == 0:
                if (stack, index) in self._known:
                    answer = self._known[stack, index]
                    break
                visited.append((stack, index))
            after = stack[self.terminals[index]]
            if after is None:
                answer = False
                break
            stack = after
        self._known.update(dict.fromkeys(visited, answer))
        return answer
