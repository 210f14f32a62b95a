"""The distribution of one prepared row.

    code ~ prior
    latent = scale * (loadings @ code + nuisance @ z + offsets) + design @ effects
    cell ~ likelihood(latent)

``z`` is standard normal: a row's depth, or what ties neighbouring columns. ``scale`` is 1 unless rows have a
scale of their own. Where the code mixes in the cells' means, ``loadings @ code + offsets`` goes through a
link first. Nothing here grows with the number of rows that were fitted.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.autoregression import stationary_run
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.generative.exact import Exact
from ngsi.matrix.generative.linked import condition_linked
from ngsi.matrix.generative.posterior import Case, RowPosterior, observed
from ngsi.matrix.generative.propagation import Propagated, gram, propagate, screened
from ngsi.matrix.generative.row_scale import GRID, RowScale
from ngsi.matrix.generative.totals import Depth, Totals
from ngsi.matrix.observe.continuous import Censored
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.priors.base import QUADRATURE_NODES, Prior
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.saved import Saved

BLOCK_CELLS, BLOCK_ROWS = 1_000_000, 4500
"""The first bounds the memory, and the second keeps narrow rows in the processor's cache."""
STRAY = 1e-9
"""The share of rows that keep the Gaussian depth, so that an unheard-of total does not bend a row's code."""
_NOTHING = Gaussians.points(np.zeros((1, 0)), np.ones(1))


@dataclass(frozen=True)
class RowModel(Saved, saved_as="row model"):
    prior: Prior
    loadings: Array
    observation: Observation
    """Of no rows. It has the offsets, the covariates' effects and each column's likelihood."""
    nuisance: Array
    design_root: Array
    """Of the covariates' covariance, over which those that are unknown are integrated out."""
    row_scale: RowScale | None = None
    noise_persistence: Array = field(default_factory=lambda: np.zeros(1))
    """In a series, the correlation of each column's noise from one row to the next."""
    totals: Totals | None = None
    """Gives rows their depths, in place of the last nuisance, which is its Gaussian approximation."""

    @classmethod
    def of(
        cls,
        prior: Prior,
        loadings: Array,
        offsets: Array,
        noise: Array | Observation,
        nuisance: Array | None = None,
    ) -> RowModel:
        """``noise`` is the variance of Gaussian cells, or else the fitted likelihoods."""
        fitted = noise if isinstance(noise, Observation) else Observation.gaussian(offsets, noise)
        nuisance = np.zeros((len(offsets), 0)) if nuisance is None else nuisance
        if fitted.exposed.any():
            nuisance = np.column_stack([nuisance, fitted.exposed * np.sqrt(fitted.exposure_spread)])
        empty = replace(
            fitted.for_average_rows(0), offsets=offsets, exposed=np.zeros(len(offsets)), exposure_spread=1.0
        )
        return cls(prior.detached(), loadings, empty, nuisance, design_root(fitted.design))

    @classmethod
    def independent(cls, offsets: Array, noise: Array | Observation) -> RowModel:
        nothing = Gaussian(np.zeros(0), np.zeros((0, 0)), "full")
        return cls.of(nothing, np.zeros((len(offsets), 0)), offsets, noise)

    def condition(self, values: Array, design: Array | None = None, nodes: int = 0) -> RowPosterior:
        """Given what is known of some rows. NaN is unknown, in the cells and in the covariates alike.

        The ``totals`` are followed through so many ``nodes`` for each row, or else along a tangent.
        """
        design = self._design(design, len(values))
        shifts, unknown = np.nan_to_num(design) @ self.observation.effects, np.isnan(design)
        loadings, exact = self._loadings(unknown), None
        if self.observation.link or (self.prior.is_matched and self.row_scale is None):
            roots = self._widened(_NOTHING, unknown).roots[0]
            exact = Exact(self.prior, loadings, roots, shifts, self.observation)
            if self.observation.link:
                return condition_linked(exact, values, self.nuisance)
        log_scales, log_weights = np.zeros((2, 1, len(values)))
        if self.row_scale is not None:
            log_scales, log_weights = self.row_scale.nodes(values - shifts)
        cases = []
        for scales, log_weight in zip(np.exp(log_scales)[..., None], log_weights, strict=True):
            cells, levels = values / scales, self.observation.offsets + shifts / scales
            listed = self._latent(cells, levels, unknown)
            found = propagate(listed, loadings, levels, self.observation, cells)
            log_weight = log_weight - (~np.isnan(values)).sum(axis=1) * np.log(scales[:, 0])
            cases.append(Case(found, log_weight, scales, levels))
        if self.totals is not None:
            (free,), place = cases, self.loadings.shape[1] + self.nuisance.shape[1] - 1
            depth = Depth(self.totals, loadings, self.observation.offsets, place)
            if nodes:
                further = self._widened(Gaussians.points(self.loadings[:1], np.ones(1)), unknown).roots
                listed = depth.at_nodes(listed, found, further, nodes)
                found = propagate(listed, loadings, levels, self.observation, values)
            else:
                found = replace(found, posterior=depth.along_tangents(found.posterior))
            cases = [
                free._replace(log_weights=free.log_weights + np.log(STRAY)),
                free._replace(found=found, log_weights=free.log_weights + np.log1p(-STRAY)),
            ]
        return RowPosterior(values, loadings, self.loadings.shape[1], self.observation, cases, exact)

    def blocks(
        self, values: Array, design: Array | None = None, fineness: int = 1
    ) -> Iterator[tuple[Array, RowPosterior]]:
        """The same a few rows at a time. Complete rows go apart, since they share most of their algebra.

        So do those that need nodes, whose number the ``fineness`` multiplies.
        """
        design = self._design(design, len(values))
        listed, size = self.prior.gaussians(), self._loadings(np.isnan(design)).shape[1]
        components = max(len(listed.log_weights), QUADRATURE_NODES * self.prior.is_sampled)
        # Under a link there is one component, but each row has loadings of its own.
        components = size + 1 if self.observation.link else components
        components *= 1 if self.row_scale is None else len(GRID)
        whole = ~np.isnan(values).any(axis=1) & ~np.isnan(design).any(axis=1)
        is_plain = all(kind.has_constant_sites for _, kind in self.observation.groups)
        loose, finest = np.zeros(len(values), bool), 0
        if self.totals is not None:
            loose, finest = self.totals.need_nodes(values), fineness * self.totals.n_nodes
        kinds = (
            (whole, is_plain and not self.prior.is_sampled, 0),
            (~whole & ~loose, False, 0),
            (loose, False, finest),
        )
        # Points and thin components have roots with few columns, unless each row gets others.
        is_listed = not (self.prior.is_sampled or self.prior.is_matched or self.observation.link)
        rank = size - self.loadings.shape[1] + listed.roots.shape[3] + 1 if is_listed else size
        rank = min(rank, size) if len(listed.noise_scales) == 1 else size
        for own, shared, nodes in kinds:
            work = (components + nodes) * (len(self.loadings) + size * (1 if shared else rank))
            work += 0 if shared else size**2
            rows, height = np.flatnonzero(own), np.clip(BLOCK_CELLS // work, 1, BLOCK_ROWS)
            for some in np.array_split(rows, -(-len(rows) // height)) if len(rows) else ():
                yield some, self.condition(values[some], design[some], nodes)

    def draw(self, count: int, rng: np.random.Generator, design: Array | None = None) -> Array:
        """A run of new rows, in order if the structure has one."""
        codes, noise_scales = self.prior.draw(count, rng)
        design = self._design(design, count)
        guessed = rng.standard_normal(design.shape) @ self.design_root.T
        shifts = np.where(np.isnan(design), guessed, design) @ self.observation.effects
        latent = self.observation.through_link(codes @ self.loadings.T + self.observation.offsets)[0]
        normal = rng.standard_normal((count, self.nuisance.shape[1]))
        if self.totals is not None:
            depths = self.totals.depths(codes, latent) + self.totals.spread * normal[:, -1]
            latent += np.outer(depths, self.totals.exposed)
            normal[:, -1] = 0
        latent += normal @ self.nuisance.T
        scores = stationary_run(np.broadcast_to(self.noise_persistence, len(self.loadings)), count, rng)
        scales = np.ones((count, 1)) if self.row_scale is None else self.row_scale.draw(count, rng)
        return observed(
            self.observation, scales * latent + shifts, scores * np.sqrt(noise_scales)[:, None] * scales
        )

    def draw_apart(self, count: int, rng: np.random.Generator, design: Array) -> Array:
        """Rows whose margins are those of the model, however slowly a run of them would drift."""
        apart = replace(self, prior=self.prior.unordered(), noise_persistence=np.zeros(1))
        return apart.draw(count, rng, design[rng.integers(len(design), size=count)])

    def below_limits(self, cells: Array, below: Array) -> tuple[RowModel, Array]:
        """The model and the cells for rows in which some cells hold a limit that they lie below."""
        groups, cells = [], cells.copy()
        for own, kind in self.observation.groups:
            some = below[:, own].any(axis=0)
            limits = np.unique(cells[:, own][below[:, own]])
            censored = None if self.row_scale else kind.take(np.flatnonzero(some)).below(limits)
            if censored is None:
                cells[:, own], some = np.where(below[:, own], np.nan, cells[:, own]), np.zeros(len(own), bool)
            elif some.any():
                groups.append((own[some], censored))
            if not some.all():
                groups.append((own[~some], kind.take(np.flatnonzero(~some))))
        return replace(self, observation=replace(self.observation, groups=tuple(groups))), cells

    def with_cuts(self, cuts: Array) -> RowModel:
        """With other floors and ceilings, (columns, 2), in the columns that have such."""
        groups = list(self.observation.groups)
        for at, (own, kind) in enumerate(groups):
            if isinstance(kind, Censored):
                groups[at] = own, replace(kind, floor=cuts[own, 0], ceiling=cuts[own, 1])
        return replace(self, observation=replace(self.observation, groups=tuple(groups)))

    def with_rare_centres_moved(self, share: float) -> RowModel:
        """The centre of a cluster of one row is that row, so it gives way to a point drawn around it."""
        listed = self.prior.gaussians()
        if listed.roots.shape[-1] or "memberships" not in listed.parts:
            return self
        if not (rare := self.prior.moments()[0] < share).any():
            return self
        # Seeded by what it hides, since a known seed would let anyone take the step back.
        rng = np.random.default_rng(np.abs(1e3 * self.loadings[:, rare]).astype(np.uint32).ravel())
        spread = np.sqrt(self.observation.by_column(lambda kind: kind.latent_variance))[:, None]
        return replace(
            self, loadings=self.loadings + rare * spread * rng.standard_normal(self.loadings.shape)
        )

    def with_season(self, effects: Array) -> RowModel:
        """Of Gaussian cells, which were fitted without their season."""
        root = np.eye(len(effects)) / np.sqrt(2)
        return replace(self, observation=replace(self.observation, effects=effects), design_root=root)

    def _design(self, design: Array | None, count: int) -> Array:
        return np.full((count, len(self.design_root)), np.nan) if design is None else design

    def _loadings(self, unknown: Array) -> Array:
        return np.hstack([self.loadings, self.nuisance, self.observation.effects[unknown.any(axis=0)].T])

    def _widened(self, codes: Gaussians, unknown: Array) -> Gaussians:
        """With the nuisance and the unknown covariates beside them."""
        codes, some = codes.beside(np.eye(self.nuisance.shape[1])[None]), unknown.any(axis=0)
        return codes.beside(unknown[:, some, None] * self.design_root[some]) if some.any() else codes

    def _latent(self, cells: Array, levels: Array, unknown: Array) -> Gaussians:
        """The prior of all that is integrated out, the code first."""
        loadings, widened = self._loadings(unknown), partial(self._widened, unknown=unknown)

        def roughly() -> Propagated:
            return propagate(
                widened(Gaussians.single(*self.prior.moments())), loadings, levels, self.observation, cells
            )

        def nearby() -> Evidence:
            sites = roughly()
            precisions = sites.precisions[0]
            precision = gram(precisions, self.loadings)
            return Evidence(
                sites.shifts[0] @ self.loadings, precision if len(precisions) > 1 else precision[0]
            )

        listed = widened(self.prior.gaussians(nearby))
        is_plain = all(kind.has_constant_sites for _, kind in self.observation.groups)
        if self.prior.is_screened and not is_plain:
            listed = screened(listed, roughly(), loadings)
        return listed


def design_root(design: Array) -> Array:
    """Symmetric, so that any of its rows are a root for those covariates."""
    variances, axes = np.linalg.eigh(design.T @ design / max(len(design), 1))
    return np.asarray(axes * np.sqrt(np.maximum(variances, 0)) @ axes.T)
