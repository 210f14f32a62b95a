"""The guider's GRU and linear classifier, run in NumPy."""

from collections.abc import Mapping, Sequence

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
        self._remembered: dict[str, dict[int, float]] = {}

    def __call__(self, sketches: Sequence[str]) -> list[dict[int, float]]:
        if len(self._remembered) > _MAX_REMEMBERED:
            self._remembered = {}
        known = self._remembered
        new = sorted(
            (sketch for sketch in dict.fromkeys(sketches) if sketch not in known), key=len, reverse=True
        )
        if new:
            for sketch, logits in zip(new, self._logits(new), strict=True):
                rules = self._rules_of[ord(sketch[0])]
                own = logits[rules].astype(np.float64)
                odds = np.exp(own - own.max())
                known[sketch] = dict(zip(rules, (odds / odds.sum()).tolist(), strict=True))
        return [known[sketch] for sketch in sketches]

    def _logits(self, sketches: Sequence[str]) -> NDArray[np.float32]:
        """The sketches come longest first, so those still being read are always a leading block."""
        weights = self.weights
        width = len(weights["hidden_gates"])
        hidden = np.zeros((len(sketches), width), dtype=np.float32)
        for position in range(len(sketches[0])):
            words = [ord(sketch[position]) for sketch in sketches if position < len(sketch)]
            state = hidden[: len(words)]
            given = weights["word_gates"][words]
            carried = state @ weights["hidden_gates"] + weights["hidden_bias"]
            # The logistic function, in a form that cannot overflow.
            gates = 0.5 + 0.5 * np.tanh(0.5 * (given[:, : 2 * width] + carried[:, : 2 * width]))
            candidate = np.tanh(given[:, 2 * width :] + gates[:, :width] * carried[:, 2 * width :])
            state[:] = candidate + gates[:, width:] * (state - candidate)
        return hidden @ weights["rule_weights"] + weights["rule_bias"]
