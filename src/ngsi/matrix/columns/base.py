"""What a column type must say about itself, and the types in use. Other code asks these properties."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.survey import Survey
from ngsi.matrix.observe.likelihood import Likelihood

if TYPE_CHECKING:
    from ngsi.matrix.columns.types import ColumnTypes


class Margins(NamedTuple):
    """What a likelihood starts from, in prepared units. Each array has a line for each column."""

    values: Array
    """A sample of each column's cells, with NaN for gaps."""
    levels: Array
    cuts: Array
    """The floor and the ceiling on which cells pile up, or infinities."""
    detection_limits: Array
    rounding: Array
    """The variance that rounding to the column's grid adds."""

    @property
    def width(self) -> int:
        return len(self.values)

    def take(self, columns: Array) -> Margins:
        return self if len(columns) == self.width else Margins(*(part[columns] for part in self))


GROWTH = 0.8
"""Of the logarithm of a simulated count or amount, for each standard deviation of its latent value."""


class Latent(NamedTuple):
    """One simulated column, noise included, before it is given a type."""

    values: Array
    scores: Array
    """The same, standardised over the whole table."""
    depths: Array
    """The log of each row's depth."""


class ColumnType(ABC):
    """By default its cells reach its likelihood as they stand: neither centred, scaled nor screened."""

    name: str
    """Saved files hold it, so it never changes."""
    meaning: str
    """What the report says that a cell is."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """The least and the greatest value that a cell can hold."""

    is_discrete = False
    """Whether a cell has a probability rather than a density."""
    is_measured = False
    """Whether a cell is Gaussian after its warp, so that it can be scaled, screened and censored."""
    is_curved = False
    """Whether it is fitted on a scale that squeezes its large values."""
    has_log_link = False
    """Whether its latent value is the log of its mean, to which a row's depth can be added."""
    is_item = False
    """Whether such columns are usually the questions of a form, whose numbers imply no order."""
    has_dummies = False
    """Whether an input column becomes a 0/1 column for each of its values."""
    most_levels = 0
    """If a column holds only a few values, which are then listed: how many."""
    wider: ColumnType | None = None
    """The type of a column that turns out to have more levels than that."""

    @property
    def is_scale(self) -> bool:
        """Whether its levels are the input's own values, in order."""
        return self.most_levels > 0 and not self.has_dummies

    @property
    def is_plain(self) -> bool:
        """Whether a cell is Gaussian as it stands."""
        return self.is_measured and not self.is_curved

    @property
    def family(self) -> str:
        """Types of one family share their likelihoods, so that their columns are fitted together."""
        return self.name

    @property
    def holds(self) -> str:
        """What ``refuses`` lets through, for an error message."""
        return "only numbers from {:g} to {:g}".format(*self.bounds)

    def refuses(self, cells: Array) -> Array:
        """The cells that contradict a declaration of this type. A gap never does."""
        return np.asarray((cells < self.bounds[0]) | (cells > self.bounds[1]))

    def detect(self, survey: Survey) -> Array:
        """The columns that look like its own. Of two types that claim one, the later registered gets it."""
        return np.zeros_like(survey.free)

    def fit(self, types: ColumnTypes, survey: Survey) -> None:  # noqa: B027
        """Once every column has a type: set, in place, the floors and the warps that its own need."""

    def limits(self, types: ColumnTypes, survey: Survey) -> Array:
        """The range that each column could hold if it were of this type, (columns, 2)."""
        return np.tile(np.array(self.bounds, float), (len(survey.free), 1))

    def units(self, types: ColumnTypes, survey: Survey) -> Array:
        """What each column would be divided by, if it were of this type and that is no measurement."""
        return np.ones(len(survey.free))

    def variants(self, margins: Margins) -> Array:
        """A number for each column. Those that differ in it cannot share a likelihood."""
        return np.zeros(margins.width, int)

    @abstractmethod
    def likelihood(self, margins: Margins) -> Likelihood:
        """A start for some columns of one variant. The fit learns its noise."""

    @abstractmethod
    def simulate(self, latent: Latent, rng: np.random.Generator) -> Array:
        """The cells of one column."""


TYPES: dict[str, ColumnType] = {}


def register(kind: ColumnType) -> None:
    if kind.name in TYPES or kind.name == "auto":
        raise ValueError(f"A column type with the name {kind.name!r} is already registered.")
    TYPES[kind.name] = kind
