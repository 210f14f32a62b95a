"""The guider's GRU and linear classifier, run in NumPy."""

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from ngsi.programs.grammar import Grammar

Weights = Mapping[str, NDArray[np.float32]]

_MAX_REMEMBERED = 50_000


def weight_shapes(n_words: int, n_rules: int, width: int) -> dict[str, tuple[int, ...]]:
    """The arrays of a network. The gates are in PyTorch's order: reset, update, candidate."""
    return {
        "word_gates": (n_words, 3 * width),  # the embedding, already multiplied by the input weights
        "hidden_gates": (width, 3 * width),
        "hidden_bias": (3 * width,),
        "rule_weights": (width, n_rules),
        "rule_bias": (n_rules,),
    }


class Network:
    """Reads a sketch, and gives a probability to each rule of the symbol that the sketch starts with."""

    def __init__(self, grammar: Grammar, weights: Weights) -> None:
        self.weights = weights
        self._rules_of = grammar.rules_of
        # Twice the logistic function is 1 + tanh(x / 2), which cannot overflow. Halve x here, once.
        self._hidden_gates = weights["hidden_gates"] / 2
        self._hidden_bias = weights["hidden_bias"] / 2
        self._word_gates = weights["word_gates"].copy()
        self._word_gates[:, : 2 * len(self._hidden_gates)] /= 2
        self._remembered: dict[str, dict[int, float]] = {}

    def __call__(self, sketches: Sequence[str]) -> list[dict[int, float]]:
        if len(self._remembered) > _MAX_REMEMBERED:
            self.forget()
        known = self._remembered
        new = sorted(
            (sketch for sketch in dict.fromkeys(sketches) if sketch not in known), key=len, reverse=True
        )
        if new:
            for sketch, logits in zip(new, self._logits(new).tolist(), strict=True):
                rules = self._rules_of[ord(sketch[0])]
                top = max(logits[rule] for rule in rules)
                odds = [math.exp(logits[rule] - top) for rule in rules]
                total = sum(odds)
                known[sketch] = {rule: own / total for rule, own in zip(rules, odds, strict=True)}
        return [known[sketch] for sketch in sketches]

    def forget(self) -> None:
        self._remembered = {}

    def _logits(self, sketches: Sequence[str]) -> NDArray[np.float32]:
        """The sketches come longest first, so those still being read are always a leading block."""
        width = len(self._hidden_gates)
        hidden = np.zeros((len(sketches), width), dtype=np.float32)
        for words in zip_longest(*sketches, fillvalue=""):
            given = self._word_gates.take(list(map(ord, "".join(words))), axis=0)
            state = hidden[: len(given)]
            carried = state @ self._hidden_gates
            carried += self._hidden_bias
            doubled_gates = np.tanh(given[:, : 2 * width] + carried[:, : 2 * width])
            doubled_gates += 1
            candidate = np.tanh(given[:, 2 * width :] + doubled_gates[:, :width] * carried[:, 2 * width :])
            state -= candidate
            state *= doubled_gates[:, width:]
            state *= 0.5
            state += candidate
        return hidden @ self.weights["rule_weights"] + self.weights["rule_bias"]
