"""What the Judge says, as plain values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ngsi.matrix.grammar.structure import Structure
from ngsi.saved import Saved

SCORE, FULL_SCORE, SHAPED_SCORE = "score", "full score", "shaped score"
"""Wants that are no diagnostics: a structure scored until it falls far behind; on every fold; and with as
many groups of any shape as the verdict says."""


class Want(NamedTuple):
    """A diagnostic of a candidate, or of the table if there is no structure."""

    name: str
    structure: Structure | None = None


class Reason(NamedTuple):
    """A fact behind the level of a verdict. The report has a sentence for each kind."""

    kind: str
    alternative: Structure | None = None
    figures: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Verdict(Saved, saved_as="verdict"):
    pick: Structure
    exclusions: Mapping[Structure, str] = field(default_factory=dict)
    """The candidates, degenerate ones aside, that cannot be picked whatever their scores, and why."""
    constraints: tuple[str, ...] = ()
    """The names of those that the pick was held to. Only structures that meet them are worth fitting."""
    notes: tuple[str, ...] = ()
    groups: int | None = None
    """How many groups of any shape the pick is fitted with. None leaves its clusters, if any, round."""
    unordered: Mapping[str, str] = field(default_factory=dict)
    """The axes that may hold no chain, each with the name of the diagnostic that rules it out."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """Any that the pick is held to, in place of those that its fit would choose."""
    level: str = ""
    """How sure the pick is. This and what follows are empty until the final fit has been graded."""
    reasons: tuple[Reason, ...] = ()
    too_small: bool = False
    """Whether even a plain pattern could pass for chance in this table."""
    main_factors: int | None = None
    wants: tuple[Want, ...] = ()
    """What the Judge must know to go on. Until there is nothing, the verdict is provisional."""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Verdict:
        verdict = cls(**state)
        return replace(verdict, reasons=tuple(Reason(*reason) for reason in verdict.reasons))
