"""Works out which parse is meant, from the examples and from LALR's defaults."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence

from ngsi.errors import InputError
from ngsi.programs.automaton import Automaton
from ngsi.programs.chart import Chart, Items
from ngsi.programs.conflicts import Referee, Ruling
from ngsi.programs.decomposer import Decomposer
from ngsi.programs.rivals import Preferences, Rivals
from ngsi.programs.sentence import Sentence, Vocabulary
from ngsi.programs.shift_reduce import ShiftReduce
from ngsi.programs.trees import Tree, assemble, from_postorder, postorder
from ngsi.training.parser_data import Program
from ngsi.training.parser_examples import Example, Matcher
from ngsi.training.parser_preferences import Contest, contests, fit_preferences

_CALLER = 5  # the stack level of whoever called Parser.train


class Teacher:
    """`rulings` are the choices that the examples made at the table's conflicts."""

    def __init__(self, automaton: Automaton, vocabulary: Vocabulary, examples: Sequence[Example]) -> None:
        self._automaton = automaton
        self._vocabulary = vocabulary
        self._grammar = vocabulary.grammar
        self._items = Items(self._grammar)
        self._builders = self._grammar.builders(Tree)
        self._table = ShiftReduce(automaton, vocabulary, Referee(automaton, vocabulary, Counter()))
        self._shown = [self._read(number, example) for number, example in enumerate(examples, 1)]
        self.rulings: Counter[Ruling] = Counter()
        for (_, words, _), derivation in self._shown:
            self.rulings.update(self._table.rulings(words, postorder(self._grammar, derivation, len(words))))
        self._table = ShiftReduce(automaton, vocabulary, Referee(automaton, vocabulary, self.rulings))
        self._warn_of_misread(examples)
        self._warn_of_ties()

    def as_meant(self, program: Program) -> Program:
        """A sampled derivation may be just one of many; the network must learn the one that is meant."""
        order = self._table.derive(program.sentence.words)
        return program if order is None else Program(program.sentence, from_postorder(self._grammar, order))

    def preferences(self, programs: Iterable[Program]) -> Preferences | None:
        """The same choices as the search over spans needs them. None if no text had two parses."""
        seen: Counter[Contest] = Counter()
        if self._automaton.has_conflicts:
            for sentence, derivation in (*self._shown, *programs):
                seen.update(contests(derivation, Rivals(self._decomposer(sentence))))
        return fit_preferences(seen) if seen else None

    def _read(self, number: int, example: Example) -> Program:
        sentence = self._vocabulary.read(example.tokens)
        # Several derivations can give one tree. If LALR's is among them, the example overrides nothing.
        if (order := self._agreeing_order(example)) is not None:
            return Program(sentence, from_postorder(self._grammar, order))
        if derivation := Matcher(self._vocabulary)(example, self._decomposer(sentence)):
            return Program(sentence, derivation)
        raise InputError(
            f"example {number}: the grammar cannot give its tree for {' '.join(example.tokens)!r:.80}. "
            "Check the names of the nodes, and which tokens are kept"
        )

    def _agreeing_order(self, example: Example) -> list[int] | None:
        """The table's derivation of an example, if it gives the example's tree."""
        order = self._table.derive(self._vocabulary.read(example.tokens).words)
        texts = [token.value for token in example.tokens]
        if order is not None and assemble(self._grammar, self._builders, order, texts) == example.tree:
            return order
        return None

    def _warn_of_misread(self, examples: Sequence[Example]) -> None:
        misread = [k for k, example in enumerate(examples, 1) if self._agreeing_order(example) is None]
        if misread:
            warnings.warn(
                f"{len(misread)} of the {len(examples)} examples, such as example {misread[0]}, are not "
                "parsed as given: they contradict the others, or depend on more than the rules and operators "
                "that compete",
                stacklevel=_CALLER,
            )

    def _warn_of_ties(self) -> None:
        ruled = {frozenset([ruling.winner.rule, ruling.loser.rule]) for ruling in self.rulings}
        if tie := next((pair for pair in self._automaton.ties() if frozenset(pair) not in ruled), None):
            first, second = (self._grammar.signatures[rule] for rule in tie)
            warnings.warn(
                f"the grammar is ambiguous, or needs more than one token of look-ahead: where both {first!r} "
                f"and {second!r} fit, the first is taken. Set a priority, or give examples to say which "
                "parse is meant",
                stacklevel=_CALLER,
            )

    def _decomposer(self, sentence: Sentence) -> Decomposer:
        return Decomposer(self._vocabulary.landmarks, sentence, Chart(self._items, sentence.terminals))
