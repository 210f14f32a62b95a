"""Rules that say where in some shape each row lies, and that name and draw what they find."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.rules.base import Figure, GroupRule, Growing, Part
from ngsi.matrix.starts.residual import Residual
from ngsi.matrix.starts.spectrum import Spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Shown(Protocol):
    """What a rule may ask of a result, to draw it. Rows and columns are numbered as they were fitted."""

    @property
    def coordinates(self) -> Array:
        """Of every row."""

    @property
    def profiles(self) -> Array:
        """The expected cells at each landmark, in the input's units, (landmarks, columns)."""

    @property
    def effects(self) -> Array:
        """The same less each column's mean, in standard deviations of the column, so that they compare."""

    def cells(self, rows: Array, columns: Array) -> Array:
        """The data in the input's units, with NaN for a gap."""

    def names(self, axis: str, lines: Array, width: int = 60) -> list[str]:
        """Of some lines of the axis "row" or "column", fit to print."""

    def colour(self, number: int) -> str: ...


class Plot(NamedTuple):
    draw: Callable[[Sequence[Axes]], None]
    """It is given ``grid`` empty panels, a line after the other."""
    description: str
    """For those who cannot see it."""
    caption: str
    grid: tuple[int, int] = (1, 1)


class Highlight(NamedTuple):
    """A card that shows the columns with the largest ``values`` as bars, and some lists of names."""

    title: str
    subtitle: str
    values: Array
    lists: Mapping[str, list[str]]
    colour: str = ""


@dataclass(frozen=True)
class Exhibit:
    """A section of the report."""

    title: str
    explanation: str
    plots: Sequence[Plot]
    highlights: Sequence[Highlight] = ()


class RootRule(GroupRule):
    """``XG+G`` as a whole structure: on rows, at the root, with nothing grown from it or nested in it.

    Its prior is ``discrete`` and ``keeps_order``, so these methods get codes just as the prior has them. A
    result shows each row's ``coordinates`` as ``row_<part>``, and the expected cells at its ``landmarks``
    as ``profiles_name``.
    """

    stands_alone = True
    part: Part
    profiles_name: str

    @property
    def figure(self) -> Figure:
        return "own"

    @property
    def coordinates_name(self) -> str:
        return f"row_{self.part}"

    def find(
        self, growing: Growing, points: Array, rank: int, residual: Residual, anchored: bool = False
    ) -> tuple[Prior, Array]:
        """Only ``start`` calls it, since nothing is nested. So a rule may override either."""
        raise NotImplementedError(f"The rule {self.name!r} must override start or find.")

    def is_plausible(self, spectrum: Spectrum, probability: float) -> bool:
        """A quick look at what ``start`` would get. Where the guider is in doubt, only then is it fitted."""
        return True

    def size_limits(self, shape: Shape) -> tuple[int, int]:
        """The least and the most for a table. Its codes span directions among the columns, and an origin."""
        return self.least_size, min(shape[0], shape[1] + 1)

    def notes(self, size: int) -> list[str]:
        """What a user should know of a fit that chose this size."""
        return []

    def diagnostics(self, fit: Factorisation) -> dict[str, float]:
        """Named numbers for the Judge that need the fit's residuals, and not only its prior."""
        return {}

    def coordinates(self, codes: Array) -> Array:
        """What is shown of rows whose codes have these means."""
        return codes

    def codes_at(self, coordinates: Array, size: int) -> Array:
        """The inverse, for codes of this size."""
        return coordinates

    def pieces(self, codes: Array) -> Array:
        """Labels from 0 for pieces of the shape that are each about flat. Odd rows are judged within them."""
        return np.zeros(len(codes), int)

    def headings(self, size: int) -> list[str]:
        """Of the coordinates, for codes of this size."""
        return [f"{self.noun}_{at}" for at in range(size)]

    def landmarks(self, size: int) -> tuple[pd.Index, Array]:
        """The labels and the codes of the rows that describe the shape."""
        return pd.Index(self.headings(size)), np.eye(size)

    @abstractmethod
    def exhibit(self, shown: Shown) -> Exhibit: ...
