"""How the cells of a block arise from their latent values: all that a fit needs to know of their type.

A fit sees only weighted Gaussian cells, the likelihoods' *sites*, and takes them anew as its latent values
move. The sites of Gaussian cells are the cells themselves, so there every such loop ends after one round.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.models.regression import Regression
from ngsi.matrix.models.tiles import Tiles
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sites import Learning
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior

if TYPE_CHECKING:
    from ngsi.matrix.models.factors import Factors

MOST_ROUNDS = 8
SETTLED_LINES = 3.0
"""The ``movement`` under which the sites of new rows or columns are not taken again."""

Latent = Callable[[], tuple[Array, Array]]
"""Gives the mean and variance of each cell's signal. Constant sites never ask, which keeps them fast."""

Summarise = Callable[[Structure, Tiles], Summary]


class RowFit(NamedTuple):
    emission: Emission
    evidence: Evidence
    codes: Posterior


class Lines(NamedTuple):
    """A run of the rows or of the columns of a large matrix, fitted."""

    prior: Prior
    posterior: Posterior
    parameters: Array
    """What else was learnt of each line, (count, any). A column's offset comes first."""
    gap_variances: Array | None = None
    """Of each cell, were it a gap, where a posterior with one covariance for all lines cannot tell that."""


@dataclass(frozen=True)
class Emission(ABC):
    cells: Cells
    """The sites, as cells."""
    noise: Array
    """The variance of a site of weight 1, in each column."""
    predictive_noise: Array
    """The same, plus what the posterior variance of the loadings and offsets adds for a new row."""
    movement: float
    """How much it last changed, against the change at which EM stops."""

    has_constant_sites: ClassVar[bool]
    cell_work: ClassVar[int]
    """Roughly the multiplications that taking one site costs."""

    # The fit of G

    @classmethod
    @abstractmethod
    def without_structure(cls, block: Cells) -> tuple[Self, Array]:
        """Fitted to independent cells, with each column's offset."""

    @abstractmethod
    def independent_row_scores(self, block: Cells, offsets: Array) -> Array: ...

    @abstractmethod
    def independent_column_scores(self, block: Cells) -> Array: ...

    @staticmethod
    @abstractmethod
    def normal_scores(block: Cells) -> Cells:
        """Cells that are Gaussian under ``G``, one for each of these."""

    @staticmethod
    @abstractmethod
    def summarised(summarise: Summarise, structure: Structure, tiles: Tiles) -> Summary:
        """A whole matrix under a structure without factors, from a way to summarise Gaussian cells."""

    # EM for a product

    @abstractmethod
    def moved(self, latent: Latent, learning: Learning) -> Self:
        """With its sites taken about these latent values."""

    def restarted(self) -> Self:
        """For another fit to start from."""
        return self

    @abstractmethod
    def regression(self, codes: Posterior) -> Regression: ...

    @abstractmethod
    def learned(self, regression: Regression, loadings: Posterior) -> Self:
        """After the step for the noise that follows the loadings."""

    @abstractmethod
    def gain(
        self, before: float, evidence: Evidence, codes: Posterior, loadings: Posterior
    ) -> tuple[float, float]:
        """The nats that an iteration with these sites gained, and what the next one is told as ``before``."""

    @abstractmethod
    def of_rows(self, block: Cells, latent: Latent, from_prior: bool) -> Self:
        """The same columns, in other rows. Latent values ``from_prior`` have not yet seen their cells."""

    @abstractmethod
    def row_scores(self, factors: Factors, evidence: Evidence, codes: Posterior) -> Array:
        """The log density of its rows, or a bound on it."""

    @abstractmethod
    def column_scores(self, factors: Factors, block: Cells) -> Array:
        """The same for new columns. Their offsets and noise are their own, as under every structure."""

    # What is reported

    @property
    @abstractmethod
    def data(self) -> Cells:
        """The cells as they were observed."""

    @property
    @abstractmethod
    def likelihoods(self) -> Array | Observation:
        """As a ``RowModel`` takes them."""

    @property
    @abstractmethod
    def gap_noise(self) -> Array:
        """What each column adds to the variance of a gap's signal."""

    @property
    @abstractmethod
    def settles_slowly(self) -> bool:
        """Whether EM may still have far to go when its steps have become small."""

    @abstractmethod
    def reported(self, summary: Summary) -> Summary: ...

    @abstractmethod
    def holding(self, block: Cells) -> Self:
        """Without its cells for a journey, or with them after one, if they are all that its sites need."""

    # From a sample to a whole matrix

    @abstractmethod
    def row_runs(self, tiles: Tiles, width: int, size: int, ordered: bool) -> list[Array]: ...

    @abstractmethod
    def column_runs(self, tiles: Tiles, height: int, size: int, ordered: bool) -> list[Array]: ...

    @abstractmethod
    def fit_rows(
        self, factors: Factors, tiles: Tiles, rows: Array, columns: Array, near: Factors | None
    ) -> Lines:
        """``factors`` are of these columns, and ``near`` is an earlier fit of every row."""

    @abstractmethod
    def fit_columns(self, factors: Factors, tiles: Tiles, rows: Array, columns: Array) -> Lines:
        """``factors`` are of these rows."""

    @abstractmethod
    def with_rows(self, tiles: Tiles, parameters: Array) -> Self:
        """Of every row, from the parameters that ``fit_rows`` gave."""

    @abstractmethod
    def with_columns(self, tiles: Tiles, parameters: Array) -> Self:
        """Of every column, from the parameters that ``fit_columns`` gave, less the offsets."""

    @abstractmethod
    def in_columns(self, columns: Array) -> Self: ...
