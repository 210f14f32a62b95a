"""How the Judge's rules read diagnostics that may not have been measured yet."""

from __future__ import annotations

from typing import Any

from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.judge.verdict import Want
from ngsi.matrix.outcome import Diagnostics


class Unmeasured(Exception):  # noqa: N818
    """Ends a rule that cannot go on. The Judge catches it, and lists its wants in the verdict."""

    def __init__(self, *wants: Want) -> None:
        self.wants = wants


class Readings:
    """The diagnostics of a candidate or of the table. Only those that a rule reads are ever measured."""

    def __init__(
        self, diagnostics: Diagnostics, structure: Structure | None = None, prefix: str = ""
    ) -> None:
        self._diagnostics, self._structure, self._prefix = diagnostics, structure, prefix

    def require(self, name: str) -> None:
        if self._prefix + name not in self._diagnostics:
            raise Unmeasured(Want(self._prefix + name, self._structure))

    def __getitem__(self, name: str) -> Any:
        self.require(name)
        return self._diagnostics[self._prefix + name]
