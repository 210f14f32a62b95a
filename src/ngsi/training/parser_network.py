"""The guider's network in PyTorch, and the paper's curriculum."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ngsi.programs.grammar import Grammar
from ngsi.programs.network import Weights

BATCH_SIZE = 64
_CURRICULUM_PASSES = 3
# A small charge for changing the GRU's state teaches it to pass over words that do not matter. Otherwise it
# leans on cues, such as length, that hold only for short programs.
_CHANGE_PENALTY = 0.03


class Case(NamedTuple):
    sketch: str
    rule: int
    length: int  # of the shortest program that it came from


class RuleClassifier(torch.nn.Module):
    """A GRU, and a linear classifier over the rules of the sketch's symbol.

    A rule's weights are a sum over its traits: its length, and each symbol in its place. What is learned of
    `seq: seq ";" assign` and `seq: assign ";" while_stmt` also serves the rare `seq: seq ";" while_stmt`.
    """

    traits: torch.Tensor
    owners: torch.Tensor

    def __init__(self, grammar: Grammar, n_words: int, width: int) -> None:
        super().__init__()
        traits = [
            {(symbol, -1, len(parts)), *((symbol, k, part) for k, part in enumerate(parts))}
            for symbol, parts in grammar.rules
        ]
        every_trait = sorted(set().union(*traits))
        self.register_buffer(
            "traits", torch.tensor([[float(t in own) for own in traits] for t in every_trait])
        )
        self.register_buffer("owners", torch.tensor([rule.symbol for rule in grammar.rules]))
        self.embedding = torch.nn.Embedding(n_words, 32)
        self.gru = torch.nn.GRU(32, width, batch_first=True)
        self.by_trait = torch.nn.Linear(width, len(every_trait))

    def forward(self, words: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each padded sketch's logits over the rules, and how much the state changed while it was read."""
        states, _ = self.gru(self.embedding(words))
        last = states[torch.arange(len(words), device=words.device), lengths - 1]
        logits = self.by_trait(last) @ self.traits
        unpadded = torch.arange(1, words.shape[1], device=words.device) < lengths[:, None]
        change = (states.diff(dim=1).abs().mean(dim=2) * unpadded).sum(dim=1)
        return logits.masked_fill(self.owners != words[:, :1], -1e9), change

    @torch.no_grad()
    def export(self) -> Weights:
        gru = dict(self.gru.named_parameters())
        arrays = {
            "word_gates": self.embedding.weight @ gru["weight_ih_l0"].T + gru["bias_ih_l0"],
            "hidden_gates": gru["weight_hh_l0"].T,
            "hidden_bias": gru["bias_hh_l0"],
            "rule_weights": self.by_trait.weight.T @ self.traits,
            "rule_bias": self.by_trait.bias @ self.traits,
        }
        return {name: np.array(array.detach().cpu().numpy(), order="C") for name, array in arrays.items()}


def distinct_cases(cases: Iterable[Case]) -> list[Case]:
    shortest: dict[tuple[str, int], int] = {}
    for sketch, rule, length in cases:
        shortest[sketch, rule] = min(length, shortest.get((sketch, rule), length))
    return [Case(sketch, rule, length) for (sketch, rule), length in shortest.items()]


def curriculum(
    lengths: Sequence[int], weights: Sequence[float], steps: int, random: np.random.Generator
) -> Iterator[NDArray[np.intp]]:
    """Batches of indices. The longest program allowed grows from the least to the greatest, three times over.

    Each pass spends its first third growing, and the rest on all lengths.
    """
    order = np.argsort(lengths, kind="stable")
    stages, counts = np.unique(lengths, return_counts=True)
    ends = np.cumsum(counts)
    cumulative = np.cumsum(np.asarray(weights)[order])
    for step in range(steps):
        grown = 3 * (step * _CURRICULUM_PASSES / steps % 1)
        end = ends[min(int(grown * len(stages)), len(stages) - 1)]
        yield order[np.searchsorted(cumulative, random.random(BATCH_SIZE) * cumulative[end - 1])]


def fit_classifier(
    grammar: Grammar,
    n_words: int,
    cases: Sequence[Case],
    *,
    steps: int,
    seed: int,
    width: int = 64,
    learning_rate: float = 5e-3,
    device: str = "cpu",
    on_step: Callable[[int, float], None] | None = None,
) -> Weights:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        classifier = RuleClassifier(grammar, n_words, width).to(device)
    if not cases:  # The grammar never leaves a choice.
        return classifier.export()
    lengths = torch.tensor([len(case.sketch) for case in cases], device=device)
    longest = int(lengths.max())
    words = torch.tensor([list(map(ord, case.sketch.ljust(longest, "\0"))) for case in cases], device=device)
    rules = torch.tensor([case.rule for case in cases], device=device)
    # Rules with few distinct cases are drawn more often, or the network would barely see them.
    counts = Counter(case.rule for case in cases)
    weights = [counts[case.rule] ** -0.5 for case in cases]
    optimizer = torch.optim.AdamW(classifier.parameters(), learning_rate, (0.9, 0.9), weight_decay=0.1)
    batches = curriculum([case.length for case in cases], weights, steps, np.random.default_rng(seed))
    for step, indices in enumerate(batches):
        optimizer.param_groups[0]["lr"] = learning_rate * min(1, 4 * (1 - step / steps))
        batch = torch.as_tensor(indices, device=device)
        logits, change = classifier(words[batch, : int(lengths[batch].max())], lengths[batch])
        loss = torch.nn.functional.cross_entropy(logits, rules[batch])
        optimizer.zero_grad()
        (loss + _CHANGE_PENALTY * change.mean()).backward()
        torch.nn.utils.clip_grad_norm_(classifier.parameters(), 1.0)
        optimizer.step()
        if on_step is not None:
            on_step(step + 1, loss.item())
    return classifier.export()
