"""Learns which of two competing splits is meant."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from ngsi.programs.rivals import Kind, Preferences, Rival, Rivals
from ngsi.programs.sentence import Derivation

# Weight decay. A level is shared by most contests and so is cheap; a single pair's exception is dear.
_LEVEL_DECAY = 1e-4
_SIDE_DECAY = 1e-2
_PAIR_DECAY = 1e-1


class Contest(NamedTuple):
    left: Kind
    right: Kind
    left_won: bool


def contests(derivation: Derivation, rivals: Rivals) -> Iterator[Contest]:
    """The meant split of each span, against each of its rivals."""
    for span, split in derivation.items():
        chain = [split]
        while (inner := rivals.renamed(chain[-1])) is not None:
            chain.append(derivation[inner])
        listed = (rival for rival in rivals(span) if rival.split == split and rival.decisive in chain)
        winner: Rival = next(listed, rivals.describe(chain[-1])._replace(split=split))
        for rival in rivals(span):
            if rival.split != split:
                yield Contest(min(winner, rival).kind, max(winner, rival).kind, winner < rival)


def fit_preferences(seen: Counter[Contest]) -> Preferences:
    """Logistic regression on the contests.

    Each kind has a level, as in a table of precedence, and a bonus for each side, which gives associativity.
    These carry over to pairs that no example shows. A term for each pair covers what they cannot explain.
    """
    kinds = sorted({kind for contest in seen for kind in contest[:2]})
    numbers = {kind: number for number, kind in enumerate(kinds)}
    size = len(kinds) + 1
    wins = torch.zeros(2, size, size, dtype=torch.float64)
    for contest, count in seen.items():
        wins[int(contest.left_won), numbers[contest.left], numbers[contest.right]] = count
    level, sides, pairs, leaning = parameters = [
        torch.zeros(shape, dtype=torch.float64, requires_grad=True)
        for shape in ((size,), (2, size), (size, size), (1,))
    ]

    def log_odds() -> torch.Tensor:
        return (level + sides[0])[:, None] - (level + sides[1])[None, :] + pairs + leaning

    optimizer = torch.optim.LBFGS(parameters, max_iter=400, history_size=20, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        odds, softplus = log_odds(), torch.nn.functional.softplus
        total = (wins[1] * softplus(-odds) + wins[0] * softplus(odds)).sum()
        total = total + _LEVEL_DECAY * level.square().sum() + _PAIR_DECAY * pairs.square().sum()
        total = total + _SIDE_DECAY * (sides.square().sum() + leaning.square().sum())
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return Preferences(kinds, log_odds().detach().numpy().astype(np.float32))
