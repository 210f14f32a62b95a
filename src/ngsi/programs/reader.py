"""Text to tree: by the grammar's table, or by the guided search over spans."""

from collections import Counter

import lark

from ngsi.collector import collector_paused
from ngsi.errors import InputError
from ngsi.programs.automaton import Automaton
from ngsi.programs.chart import Chart, Items
from ngsi.programs.conflicts import Referee
from ngsi.programs.decomposer import Decomposer
from ngsi.programs.errors import END_OF_INPUT, ParseError, error_at
from ngsi.programs.lexer import check_text
from ngsi.programs.model import TrainedParser
from ngsi.programs.scanner import Scanner
from ngsi.programs.sentence import Derivation, Sentence, Span
from ngsi.programs.shift_reduce import ShiftReduce
from ngsi.programs.sketch import Sketcher
from ngsi.programs.spans import FirstChoices, RivalSearch, RuleSearch, rival_guider, rule_guider
from ngsi.programs.trees import Tree, assemble, postorder

# A chart's memory grows with the square of the text, and is about 0.4 GB here.
_MAX_CHART_TOKENS = 50_000


class Reader:
    def __init__(self, model: TrainedParser) -> None:
        self.model = model
        self.grammar = model.vocabulary.grammar
        self.scanner = Scanner(Automaton(self.grammar))
        automaton = self.scanner.automaton
        self._builders = self.grammar.builders(Tree)
        referee = Referee(automaton, model.vocabulary, model.rulings or Counter())
        self._table = ShiftReduce(automaton, model.vocabulary, referee)
        # A file of version 1 has no rulings, and settles its conflicts by the search over spans.
        self._by_table = model.rulings is not None or not automaton.has_conflicts

    @collector_paused()
    def parse(self, text: str) -> lark.Tree[lark.Token]:
        tokens, order = self._read(text)
        if order is None or not self._by_table:
            order = self._derive(self.model.vocabulary.read(tokens))
        return self._tree(order, tokens)

    def _read(self, text: str) -> tuple[list[lark.Token], list[int] | None]:
        """The tokens of a valid text, and its derivation if one pass of first choices found it."""
        check_text(text)
        lexer = self.scanner.lexer
        lexemes, order = self._table.read(lexer, text) or (self.scanner.scan(text), None)
        return lexer.tokens(text, lexemes), order

    def _derive(self, sentence: Sentence) -> list[int]:
        """The meant derivation of a valid text, in post-order."""
        if self._by_table and (order := self._table.derive(sentence.words)) is not None:
            return order
        # Preferences compare splits that all parse, which only a chart can tell beforehand.
        found = self._search(sentence, None) if self.model.preferences is None else None
        if found is None:
            if len(sentence.words) > _MAX_CHART_TOKENS:
                cause = (
                    "rules that repeat with no token"
                    if self._by_table
                    else "a parser file of version 1. Train it again"
                )
                raise InputError(
                    f"the text is too long: the limit is {_MAX_CHART_TOKENS:,} tokens with {cause}"
                )
            found = self._search(sentence, Chart(Items(self.grammar), sentence.terminals))
        assert found, "with a chart the search cannot fail"
        return postorder(self.grammar, found, len(sentence.words))

    def follow_first_choices(self, text: str) -> lark.Tree[lark.Token]:
        """The tree from the guider's first choice at each span."""
        model = self.model
        tokens, _ = self._read(text)  # This places the error in an invalid text.
        sentence = model.vocabulary.read(tokens)
        domain = FirstChoices(Decomposer(model.vocabulary.landmarks, sentence), model.preferences)
        found = domain.run(rule_guider(model.network, Sketcher(model.vocabulary, sentence)))
        if domain.failed or found is None:
            raise self._wrong_choice(text, tokens, min(domain.failed, key=lambda span: span.start))
        return self._tree(postorder(self.grammar, found, len(tokens)), tokens)

    def _tree(self, order: list[int], tokens: list[lark.Token]) -> lark.Tree[lark.Token]:
        tree: lark.Tree[lark.Token] = assemble(self.grammar, self._builders, order, tokens)
        return tree

    def _search(self, sentence: Sentence, chart: Chart | None) -> Derivation | None:
        model = self.model
        decomposer = Decomposer(model.vocabulary.landmarks, sentence, chart)
        if model.preferences is not None:
            return RivalSearch(decomposer).run(rival_guider(model.preferences))
        return RuleSearch(decomposer).run(rule_guider(model.network, Sketcher(model.vocabulary, sentence)))

    def _wrong_choice(self, text: str, tokens: list[lark.Token], span: Span) -> ParseError:
        if span.start == len(tokens):
            position, expected = len(text), END_OF_INPUT
        else:
            position, expected = tokens[span.start].start_pos or 0, self.grammar.names[span.symbol]
        problem = (
            "the text is valid, but the guider's first choice does not fit here (parse it with search on)"
        )
        return error_at(problem, text, position, [expected])
