"""A candidate while the search runs: its held-out scores so far, and its diagnostics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.judge.comparison import FoldScore, Gain, gain
from ngsi.matrix.judge.verdict import Refit
from ngsi.matrix.outcome import Diagnostics
from ngsi.matrix.rules.moves import complexity


@dataclass(eq=False)
class Trial:
    structure: Structure
    parent: Trial | None = None
    level: int = 0
    probability: float = float("nan")
    scores: list[FoldScore] = field(default_factory=list)
    findings: list[tuple[Mapping[str, float], str]] = field(default_factory=list)
    """For each fold, its fit's diagnostics, and what its starts failed to find, if anything."""
    diagnostics: Diagnostics = field(default_factory=dict)
    failure: str = ""
    is_dropped: bool = False
    """Whether it fell so far behind that it gets no more folds."""
    seconds: float = 0.0
    refits: dict[Refit, Trial] = field(default_factory=dict)
    """The same structure, scored as a verdict would have it."""
    _gains: dict[tuple[Trial, int], Gain] = field(default_factory=dict, repr=False)

    @property
    def usable(self) -> bool:
        return bool(self.scores) and not self.failure

    @property
    def sizes(self) -> dict[str, int]:
        """Those of the fit that was examined."""
        return dict(self.diagnostics.get("sizes", {}))

    @cached_property
    def complexity(self) -> tuple[int, int, bool]:
        return complexity(self.structure)

    def gain_over(self, other: Trial) -> Gain:
        key = other, min(len(self.scores), len(other.scores))
        if key not in self._gains:
            self._gains[key] = gain(self.scores, other.scores)
        return self._gains[key]
