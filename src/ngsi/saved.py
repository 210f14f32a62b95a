"""Objects that can be written to a saved file, and found again by name."""

from __future__ import annotations

from dataclasses import fields
from typing import Any, ClassVar, Self


class UnknownClass(Exception):
    """A rule or a column type from outside the package, which has not been registered."""


class Saved:
    """``class Ring(Prior, saved_as="ring")`` is all that the saved format needs to know of a class.

    The state of a dataclass is its fields. They may be plain values, arrays, pandas labels, containers of
    those, or other saved objects. Files hold the class's name and its fields' names, so those never change.
    """

    classes: ClassVar[dict[str, type[Saved]]] = {}
    saved_as: ClassVar[str]

    def __init_subclass__(cls, saved_as: str = "", **options: Any) -> None:
        super().__init_subclass__(**options)
        # Not inherited, or a subclass would come back from a file as its parent.
        cls.saved_as = saved_as
        if saved_as:
            Saved.classes[saved_as] = cls

    def state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init}  # type: ignore[arg-type]

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)
