"""The options of a search, and the checks that turn a bad one into a clear error."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from ngsi.errors import InputError, whole_number
from ngsi.io.table import as_names
from ngsi.io.wording import listed
from ngsi.matrix.columns.base import TYPES
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.prepare.scale import SCALES
from ngsi.matrix.rules.registry import size_limits, size_names
from ngsi.matrix.select.discovery import ORDERS
from ngsi.saved import Saved


@dataclass
class Options(Saved, saved_as="options"):
    """The options of ``discover`` and ``fit``, checked and reduced to plain JSON values."""

    seed: int = 0
    depth: int = 3
    guider: str | None = "default"
    beam: int | None = None
    missing: float | None = None
    drop: list[str] | None = None
    log: bool = False
    scale: str = "auto"
    order: str = "auto"
    time_limit: float | None = None
    n_jobs: int | None = None
    repeats: int = 1
    types: str | dict[str, str] = "auto"
    categories: list[str] | bool | None = None
    covariates: list[str] | None = None
    time: str | None = None
    unit: str | list[str] | None = None
    structure: str | None = None
    """The structure that was given, where there was no search."""
    sizes: dict[str, int] | None = None

    def __post_init__(self) -> None:
        self.seed = whole_number("seed", self.seed, least=0)
        self.depth = whole_number("depth", self.depth)
        self.repeats = whole_number("repeats", self.repeats)
        if self.beam is not None:
            self.beam = whole_number("beam", self.beam)
        if self.n_jobs is not None:
            if not isinstance(self.n_jobs, Integral) or self.n_jobs == 0:
                raise InputError(f"n_jobs must be a whole number other than 0, or None, not {self.n_jobs!r}.")
            self.n_jobs = int(self.n_jobs)
        if self.time_limit is not None:
            limit = number("time_limit", self.time_limit)
            if not limit >= 0:
                raise InputError(f"time_limit must be a number of seconds, at least 0, not {limit!r}.")
            self.time_limit = limit if math.isfinite(limit) else None
        if self.missing is not None:
            value = number("missing", self.missing)
            if math.isinf(value):
                raise InputError("missing must be a finite number. Replace infinities with NaN first.")
            self.missing = None if math.isnan(value) else value
        if not isinstance(self.log, bool | np.bool_):
            raise InputError(f"log must be True or False, not {self.log!r}.")
        self.log = bool(self.log)
        one_of("scale", self.scale, SCALES)
        one_of("order", self.order, ORDERS)
        self.guider = _guider(self.guider)
        self.types = _types(self.types, self.log)
        self.covariates = _names(self.covariates)
        self.time = _one_name("time", self.time)
        units = list(dict.fromkeys(str(_one_name("Each unit", name)) for name in as_names(self.unit)))
        self.unit = units[0] if len(units) == 1 else units or None
        asked = self.categories
        self.categories = (bool(asked) or None) if isinstance(asked, bool | np.bool_) else _names(asked)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        # The weights file that guided the search need not exist on this machine, so its name is not checked.
        options = cls(**{name: value for name, value in state.items() if name != "guider"})
        options.guider = state["guider"]
        return options

    def check_dropped(self) -> None:
        """A dropped column has no say in the analysis."""
        roles: dict[str, Collection[str | None]] = {
            "the time": [self.time],
            "the unit": self.units,
            "a covariate": self.covariates or [],
        }
        for role, names in roles.items():
            if clash := [name for name in self.drop or () if name in names]:
                raise InputError(f"{listed(clash)} cannot be dropped and also be {role}.")

    @property
    def units(self) -> list[str]:
        return as_names(self.unit)

    @property
    def uses_time(self) -> bool:
        return "row" in ORDERS[self.order]


def _one_name(option: str, name: Any) -> str | None:
    if isinstance(name, bool) or not isinstance(name, Hashable):
        raise InputError(f"{option} must be the label of one column, not {type(name).__name__}.")
    return None if name is None else str(name)


def _names(names: Any) -> list[str] | None:
    return [str(name) for name in as_names(names)] or None


def _types(types: Any, log: bool) -> str | dict[str, str]:
    by_column = hasattr(types, "items")
    kinds = {str(name): kind for name, kind in types.items()} if by_column else {"": types}
    for kind in kinds.values():
        one_of("Each of types", kind, ("auto", *TYPES))
        if log and kind != "auto" and not TYPES[kind].is_plain:
            raise InputError(f"log=True models every column as continuous, so none can be of type {kind}.")
    return kinds if by_column else str(types)


def number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{name} must be a number, not {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def _guider(guider: Any) -> str | None:
    if guider is None or (isinstance(guider, str) and guider == "none"):
        return None
    if isinstance(guider, str) and guider in ("default", "cnn"):
        return guider
    if isinstance(guider, str | os.PathLike) and os.path.isfile(path := os.path.expanduser(guider)):
        return str(path)
    raise InputError(f"guider must be 'default', 'cnn', None or a weights file that exists, not {guider!r}.")


def checked_sizes(sizes: Any, structure: Structure, shape: tuple[int, int]) -> dict[str, int] | None:
    """``sizes`` as a dict. A plain number fixes the outermost size."""
    if sizes is None:
        return None
    names = size_names(structure)
    if not isinstance(sizes, Mapping):
        if not names:
            raise InputError(f"{structure} has no size to fix, so sizes must be None.")
        sizes = {names[0]: whole_number("sizes", sizes)}
    rows, columns = shape
    for name, size in sizes.items():
        if name not in names:
            known = ", ".join(map(repr, names)) or "none"
            raise InputError(f"{structure} has no size called {name!r}. Its sizes are: {known}.")
        least, most = size_limits(structure, name, shape)
        if whole_number(name, size, least=least) > most:
            raise InputError(
                f"{name}={size} is too large for {rows} rows and {columns} columns of usable data."
            )
    return {name: int(size) for name, size in sizes.items()} or None
