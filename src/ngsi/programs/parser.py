"""The parser that users see."""

from __future__ import annotations

import os
from collections.abc import Iterable
from importlib import resources
from typing import Any

import lark

from ngsi.errors import InputError
from ngsi.programs.chart import Chart
from ngsi.programs.decomposer import Decomposer
from ngsi.programs.errors import END_OF_INPUT, ParseError
from ngsi.programs.lexer import Lexer, error_at
from ngsi.programs.model import Model, load_model, save_model
from ngsi.programs.sentence import Derivation, Span
from ngsi.programs.sketch import Sketcher
from ngsi.programs.spans import FirstChoices, RivalSearch, RuleSearch, rival_guider, rule_guider
from ngsi.programs.trees import Tree, build_tree

LANGUAGES = ("while",)


class Parser:
    """A grammar with a trained guider. Get one from `builtin`, `train` or `load`."""

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise InputError(
                "get a Parser from Parser.train(grammar), Parser.load(path) or Parser.builtin(name)"
            )
        self._model = model
        self._grammar = model.vocabulary.grammar
        self._lexer = Lexer(self._grammar)
        self._builders = self._grammar.builders(Tree)

    def __reduce__(self) -> tuple[Any, ...]:
        # Lark's lexers hold the module `re`, which cannot be sent to a worker process.
        return type(self), (self._model,)

    @classmethod
    def builtin(cls, language: str) -> Parser:
        """A parser that ships with ngsi. There is one, "while"."""
        if language not in LANGUAGES:
            raise InputError(f"no built-in language {language!r}; choose from: {', '.join(LANGUAGES)}")
        with resources.as_file(
            resources.files("ngsi.programs") / "languages" / f"{language}.safetensors"
        ) as path:
            return cls.load(path)

    @classmethod
    def train(
        cls,
        grammar: str,
        *,
        start: str = "start",
        examples: Iterable[tuple[str, Any]] | None = None,
        seed: int = 0,
        steps: int | None = None,
    ) -> Parser:
        """Train a guider on programs sampled from a grammar. Needs PyTorch.

        Args:
            grammar: the text of a grammar in Lark's EBNF.
            start: the rule that a whole text must match.
            examples: (text, tree) pairs that show which parse is meant where the grammar allows several.
            seed: the same grammar, examples and seed give the same parser.
            steps: batches to train on; None takes enough for a grammar of the size of WHILE.
        """
        from ngsi.training.parser import train_model  # Parsing alone must not need PyTorch.

        return cls(train_model(grammar, start=start, examples=examples, seed=seed, steps=steps))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Parser:
        """Read a file written by `save`."""
        return cls(load_model(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file: the weights, with the grammar as metadata."""
        save_model(self._model, path)

    def parse(self, text: str, *, search: bool = True) -> lark.Tree[lark.Token]:
        """The tree of a text, shaped as Lark shapes it. Raises ParseError if the text is not valid.

        With `search=False` only the guider's first choices are followed, so a valid text can raise too.
        """
        tokens, derivation = self._search(text) if search else self._follow_first_choices(text)
        tree: lark.Tree[lark.Token] = build_tree(self._grammar, self._builders, derivation, tokens)
        return tree

    def _search(self, text: str) -> tuple[list[lark.Token], Derivation]:
        tokens = self._lexer.read_quickly(text)
        # Preferences compare splits that all parse, which only a chart can tell beforehand.
        if tokens is not None and self._model.preferences is None and (found := self._derive(tokens, None)):
            return tokens, found
        tokens, chart = self._lexer.read_exactly(text)
        found = self._derive(tokens, chart)
        assert found, "with a chart the search cannot fail"
        return tokens, found

    def _derive(self, tokens: list[lark.Token], chart: Chart | None) -> Derivation | None:
        model = self._model
        sentence = model.vocabulary.read(tokens)
        decomposer = Decomposer(model.vocabulary.landmarks, sentence, chart)
        if model.preferences is not None:
            return RivalSearch(decomposer).run(rival_guider(model.preferences))
        return RuleSearch(decomposer).run(rule_guider(model.network, Sketcher(model.vocabulary, sentence)))

    def _follow_first_choices(self, text: str) -> tuple[list[lark.Token], Derivation]:
        tokens = self._lexer.read_quickly(text)
        if tokens is not None and not isinstance(found := self._first_choices(tokens), Span):
            return tokens, found
        # This places the error in an invalid text, and reads terminals that overlap. It makes no choices.
        tokens, _ = self._lexer.read_exactly(text)
        found = self._first_choices(tokens)
        if isinstance(found, Span):
            raise self._wrong_choice(text, tokens, found)
        return tokens, found

    def _first_choices(self, tokens: list[lark.Token]) -> Derivation | Span:
        """The derivation, or the span at which the guider's choice did not fit."""
        model = self._model
        sentence = model.vocabulary.read(tokens)
        domain = FirstChoices(Decomposer(model.vocabulary.landmarks, sentence), model.preferences)
        found = domain.run(rule_guider(model.network, Sketcher(model.vocabulary, sentence)))
        return min(domain.failed, key=lambda span: span.start) if domain.failed or found is None else found

    def _wrong_choice(self, text: str, tokens: list[lark.Token], span: Span) -> ParseError:
        if span.start == len(tokens):
            position, expected = len(text), END_OF_INPUT
        else:
            position, expected = tokens[span.start].start_pos or 0, self._grammar.names[span.symbol]
        problem = (
            "the text is valid, but the guider's first choice does not fit here (parse it with search on)"
        )
        return error_at(problem, text, position, [expected])
