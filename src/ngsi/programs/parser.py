"""The parser that users see."""

from __future__ import annotations

import os
from collections.abc import Iterable
from numbers import Real
from typing import Any

import lark

from ngsi.errors import InputError, whole_number
from ngsi.programs.model import TrainedParser, builtin_model, load_model, save_model
from ngsi.programs.reader import Reader
from ngsi.programs.repair.domain import Deadline
from ngsi.programs.repair.mender import Mender
from ngsi.programs.repair.results import Repair


class Parser:
    """A grammar with a trained guider. Get one from `builtin`, `train` or `load`."""

    def __init__(self, model: TrainedParser) -> None:
        if not isinstance(model, TrainedParser):
            raise InputError(
                "get a Parser from Parser.train(grammar), Parser.load(path) or Parser.builtin(name)"
            )
        self._model = model
        self._reader = Reader(model)
        self._mender = Mender(self._reader.scanner, model.habits)

    def __reduce__(self) -> tuple[Any, ...]:
        # The tables and caches are made again, rather than sent to a worker process.
        return type(self), (self._model,)

    @classmethod
    def builtin(cls, language: str) -> Parser:
        """A parser that ships with ngsi. There is one, "while"."""
        return cls(builtin_model(language))

    @classmethod
    def train(
        cls,
        grammar: str,
        *,
        start: str = "start",
        examples: Iterable[tuple[str, Any]] | None = None,
        corpus: Iterable[str] | None = None,
        seed: int = 0,
        steps: int | None = None,
    ) -> Parser:
        """Train a guider on programs sampled from a grammar. Needs PyTorch.

        Args:
            grammar: the text of a grammar in Lark's EBNF. Files that it imports are looked for in the
                working folder, and become part of the parser.
            start: the rule that a whole text must match.
            examples: (text, tree) pairs that show which parse is meant where the grammar allows several.
            corpus: valid texts, from which to learn which repairs are likely.
            seed: the same grammar, examples, corpus and seed give the same parser.
            steps: batches to train on; None takes enough for a grammar of the size of WHILE.
        """
        from ngsi.training.parser import train_model  # Parsing alone must not need PyTorch.

        return cls(
            train_model(grammar, start=start, examples=examples, corpus=corpus, seed=seed, steps=steps)
        )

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
        return self._reader.parse(text) if search else self._reader.follow_first_choices(text)

    def repairs(self, text: str, n: int = 5, time_limit: float = 2.0) -> list[Repair]:
        """Up to `n` valid texts, each with every error mended, the likeliest first. [] for a valid text.

        After `time_limit` seconds it returns what it has. If that is nothing yet, it finishes its best
        attempt in one more pass over the text, by dropping the tokens that do not fit.
        """
        n = whole_number("n", n)
        if isinstance(time_limit, bool) or not isinstance(time_limit, Real) or not time_limit > 0:
            raise InputError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
        mendings = self._mender(text, n, Deadline(float(time_limit)))
        return [Repair(mending.text, mending.edits, self.parse) for mending in mendings]
