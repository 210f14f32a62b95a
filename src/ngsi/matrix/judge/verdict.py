"""What the Judge says, as plain values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ngsi.matrix.grammar.structure import Structure
from ngsi.saved import Saved

PARTITIONS, CLUSTERINGS, REFIT = "partitions", "clusterings", "refit"
"""What the Judge may want: the partitions on the model path; the scores of round clusters that the search
passed over; or its pick scored as it would be fitted in the end."""

STRONG, FAIR, WEAK = "Strong evidence", "Fair evidence", "Weak evidence"


class Refit(NamedTuple):
    """How a structure is fitted, where that is not as the search did."""

    partition: int | None = None
    """The one on the model path from which groups of any shape start. None leaves clusters round."""
    sizes: tuple[tuple[str, int], ...] = ()
    """Those that it is held to, by name."""


@dataclass(frozen=True)
class Answer(Saved, saved_as="answer"):
    structure: Structure
    sizes: Mapping[str, int]
    probability: float
    """That it is right in its family and its main size."""


@dataclass(frozen=True)
class Verdict(Saved, saved_as="verdict"):
    pick: Structure
    answers: tuple[Answer, ...] = ()
    """The likeliest distinct findings, the pick first. There are none if there was no search to the end."""
    level: str = ""
    """The pick's probability in words."""
    notes: tuple[str, ...] = ()
    partition: int | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)
    """Any that the pick is held to, in place of those that its fit would choose."""
    family_probability: float = 0.0
    """That the pick is right, if not in its size."""
    wants: str = ""
    """What the Judge must know to go on. Until there is nothing, the verdict is provisional."""

    @property
    def confidence(self) -> float | None:
        return self.answers[0].probability if self.answers else None

    @property
    def refit(self) -> Refit:
        return Refit(self.partition, tuple(self.sizes.items()))
