"""What a rule of the grammar must say about itself. Other code asks it for these properties."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.algebra.evidence import Evidence, Observations
from ngsi.matrix.grammar.structure import G, Leaf, Path, Product, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.smoothing import independent
from ngsi.matrix.models.tiles import Tiles
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.gaussian import Form, Gaussian
from ngsi.matrix.starts.residual import Residual
from ngsi.matrix.starts.spectrum import Spectrum
from ngsi.matrix.starts.two_way import Redraw

Part = Literal["memberships", "features", "shares", "positions"]
"""What codes can be: one group for each line, any number of them, shares of 1, or a place on a curve."""
Figure = Literal["trajectories", "clusters", "features", "magnitudes", "factors", "own"]
"""The kinds of section that the report can draw. The last is the rule's own."""


class Trait(NamedTuple):
    """The claim that one production makes, where it stands in a structure."""

    rule: Rule
    axis: str
    """What it is about: "row", "column", "cell" (both of them) or "hidden" (neither)."""
    nested: bool
    """Whether it is about the factor of a product rather than the data themselves."""
    in_scale: bool
    """Whether it is about magnitudes, inside ``s(·)``."""
    of_steps: bool = False
    """Whether a chain runs along its axis, so that it is about the changes from line to line."""

    @property
    def line(self) -> str:
        return "hidden dimension" if self.axis == "hidden" else "step" if self.of_steps else self.axis


class Drawing(Protocol):
    """What a rule may ask of a simulation."""

    rng: np.random.Generator
    persistence: float
    density: float
    concentration: float | None

    def size_at(self, path: Path) -> int: ...

    def node(self, node: Structure, shape: Shape, path: Path, noise: float | None = None) -> Array: ...


class Growing(Protocol):
    """What a rule may ask of the fit of one factor."""

    @property
    def rng(self) -> np.random.Generator: ...

    @property
    def plain_cells(self) -> bool:
        """Whether the cells are Gaussian as they stand, rather than a likelihood's sites."""

    @property
    def leftover(self) -> Callable[[], tuple[Array, int]] | None:
        """For a factor of Gaussian rows: each one's sum of squares outside it, in so many dimensions."""

    def size_of(self, rule: FactorRule) -> int | None:
        """The size that the user fixed."""

    def fit(self, structure: Structure, cells: Cells) -> BlockFit: ...

    def expand(self, node: Structure, parent: Gaussian, evidence: Evidence) -> Prior: ...

    def product(
        self, node: Structure, seen: Observations, evidence: Evidence, mixing: Array | None = None
    ) -> Prior:
        """The prior of ``XY+G``. ``mixing`` fixes ``Y``."""


class Rule(ABC):
    """A production for rows. Its transpose, where that differs, comes with it."""

    name: str
    """Saved files hold it, so it never changes."""
    claims = 2
    """How much more it claims than Gaussian factors do. Fewer claims win a near tie."""
    common_names: Sequence[tuple[str, str, str]] = ()
    """Each is a name, that of the transpose, and the equivalent forms that go by it."""
    needs_order = False
    """Whether it ties each line to its neighbours."""
    is_smooth = False
    """Whether its lines change slowly, so that they can be sought among the lowest frequencies."""
    has_heavy_tails = False
    names_the_factors = False
    """Whether its sentence, said of a factor, makes one about low rank needless."""
    leads_on = False
    """Whether it is quick to fit and most else grows from it, so that the search tries it more readily."""
    stands_alone = False
    """Whether its form is a whole structure, which has no transpose, and neither grows nor is nested."""
    least_probability = policy.POSSIBLE
    """What the guider must give it if it is to be tried below the root, or standing alone."""

    @property
    @abstractmethod
    def form(self) -> Structure:
        """What a ``G`` becomes."""

    @property
    def figure(self) -> Figure | None:
        """The section of the report that shows it."""
        return "trajectories" if self.needs_order else "magnitudes" if self.has_heavy_tails else None

    @abstractmethod
    def draw(self, drawing: Drawing, node: Structure, shape: Shape, path: Path) -> Array:
        """The signal of a node that has this rule at its top."""

    @abstractmethod
    def prior(
        self, growing: Growing, node: Structure, parent: Gaussian, seen: Observations, evidence: Evidence
    ) -> Prior:
        """A start for the rows of a factor, which were so far fitted by ``parent``."""

    def evident(self, values: Array) -> bool:
        """Whether the rows of a centred table, or its factors, call for a try, whatever the guider says."""
        return False

    def unrefined(self, node: Structure) -> Structure | None:
        """A simpler node whose whole fit this one keeps, if there is one."""
        return None

    def refined(self, growing: Growing, node: Structure, prior: Prior) -> Prior:
        """The prior of a node, from that of its ``unrefined`` one."""
        return prior

    def phrase(self, trait: Trait) -> str:
        """A few words for a name."""
        return f"{trait.axis} {self.name}"

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        """Its meaning. ``factored`` says whether the structure has continuous factors."""
        return f"the {trait.line}s follow the rule {self.name!r}"


class CellRule(Rule):
    """A rule that ties cells together directly. Its one child has the shape of the data."""

    @abstractmethod
    def fit(self, cells: Cells, node: Structure, fit: Callable[[Structure, Cells], BlockFit]) -> BlockFit:
        """The model of a block, with this rule at the root."""

    def summarise(
        self, node: Structure, tiles: Tiles, inner: Callable[[Array, Structure], Summary]
    ) -> Summary:
        """Its fit to a whole matrix. Unless it has a signal, that is each column's mean and variance."""
        return independent(node, tiles)


class FactorRule(Rule):
    """A product of codes and loadings, across a hidden dimension."""

    loadings_form: Form = "full"
    """The covariance that the ``G`` beside it may have."""
    noun = "factor"
    """What one of its codes is called."""
    part: Part | None = None
    """What its codes are, unless they are mere coordinates."""
    has_size = True
    """Whether the number of its codes is a choice, which a user may fix."""
    mixes_in_the_mean = False
    """Whether its signal is linear in the cells' means, in the input's units, and not in their latent values.
    Such a rule stands alone, and its codes are shares."""

    @property
    def divides(self) -> bool:
        """Whether its codes put the lines in groups. The Judge then tests that those stand apart."""
        return self.part in ("memberships", "features")

    @property
    def figure(self) -> Figure:
        return "factors" if self.part is None else "clusters" if self.part == "memberships" else "features"

    @abstractmethod
    def start(self, growing: Growing, spectrum: Spectrum, by_column: bool) -> tuple[Prior, Array]:
        """A prior and first codes for the rows, or the columns, of a block."""

    def fewer(self, prior: Prior, codes: Array, effects: Array) -> tuple[Prior, Array] | None:
        """A start that is one smaller, if it has a likely one. ``effects`` are in units of the noise."""
        return None

    def restart(self, prior: Prior, codes: Array, signal: Array) -> tuple[Prior, Array] | None:
        """Another start of the same size, if the rows' fitted signal suggests one."""
        return None

    def size_name(self, axis: str) -> str:
        return f"{axis}_{self.name}"

    def draw(self, drawing: Drawing, node: Structure, shape: Shape, path: Path) -> Array:
        (left, right), size = node.children, drawing.size_at(path)
        return drawing.node(left, (shape[0], size), (*path, 0)) @ drawing.node(
            right, (size, shape[1]), (*path, 1)
        )

    def prior(
        self, growing: Growing, node: Structure, parent: Gaussian, seen: Observations, evidence: Evidence
    ) -> Prior:
        return growing.product(node, seen, evidence)


class GroupRule(FactorRule):
    """``XG+G``, where the letter ``X`` gives each row a code that means something as it stands."""

    symbol: str
    """Its letter."""
    least_size, noun = 1, "code"
    redraw: Redraw | None = None
    """A Gibbs step over its codes, if it has one. Groups on both axes can then be found together."""
    unmix: Callable[[Array, np.random.Generator], Array] | None = None
    """Rough codes from leading coordinates, if that step mixes too slowly to start at random."""
    find_buried: Callable[[Array, Array], tuple[Prior, Array]] | None = None
    """Finds one-hot groups in cells with unit noise, given leading coordinates that miss some of them."""

    @property
    def letter(self) -> Structure:
        return Leaf(self.symbol)

    @property
    def form(self) -> Structure:
        return Product(self.letter, G)

    def draw_codes(self, drawing: Drawing, rows: int, size: int) -> Array:
        return self.blank(size).draw(rows, drawing.rng)[0]

    def shown(self, codes: Array) -> Array:
        """Planted codes, as ``simulate`` returns them."""
        return codes.argmax(axis=1) if self.part == "memberships" else codes

    @abstractmethod
    def find(
        self, growing: Growing, points: Array, rank: int, residual: Residual, anchored: bool = False
    ) -> tuple[Prior, Array]:
        """A prior and codes for points with unit noise that span about ``rank`` dimensions.

        ``anchored`` says that no offset is at hand, so a code of 0 must lie at 0.
        """

    @abstractmethod
    def blank(self, size: int) -> Prior:
        """A prior that has seen no data."""

    def start(self, growing: Growing, spectrum: Spectrum, by_column: bool) -> tuple[Prior, Array]:
        points, unseen = spectrum.points(by_column)
        return self.find(growing, points, max(spectrum.rank, 1), Residual(False, unseen), by_column)


def several(number: int | None, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}" if number else f"several {noun}s"
