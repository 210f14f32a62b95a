"""Clusters with shapes, fitted to any block from first memberships.

The prior of the codes is a mixture of Student t components. In a narrow table the codes are the latent values
themselves, so that each component has a whole covariance. In a wider one they are its factors.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly, scatter, square_root
from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS, Cloud
from ngsi.matrix.algebra.covariances import DEGREES
from ngsi.matrix.algebra.evidence import Blur, Posterior
from ngsi.matrix.algebra.mixture import fit_mixture
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import G, Path, Product, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.tiles import Tiles
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.outcome import Side, Summary
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.student_mixture import StudentMixture
from ngsi.matrix.rules.grouping import CLUSTERING, ROW_CLUSTERS
from ngsi.matrix.rules.registry import LOW_RANK, group_rule
from ngsi.matrix.starts.clusters import filled_labels

FACTOR_STEPS, COLUMN_STEPS = 1, 2
"""Of EM. The start has converged on a scale of its own, and this only moves it to the model's. Columns may
have been warped since, which takes one more."""
LEAST_SHARE = 0.05
"""Of a direction's noise, what a component keeps as its own spread."""
LATENT_ROUNDS, FILLING_ROUNDS = 8, 3
WITNESSES = 3


class Starts(Protocol):
    def of_rows(self, rows: Array) -> Start: ...


@dataclass(frozen=True)
class Start:
    memberships: Array
    """Of each row in each component."""
    joins: Array
    """1 where a component belongs to a group, (components, groups)."""
    must_fill: int = 0
    """How many groups must each be some row's likeliest, where the user fixed their number."""
    even: bool = False
    """Whether its components keep equal weights and one round shape, as those of k-means do."""

    def of_rows(self, rows: Array) -> Start:
        return replace(self, memberships=self.memberships[rows])


def fit_shaped(engine: Engine, structure: Structure, start: Start) -> Shaped:
    """``structure`` is ``MX+G`` or ``(MG+G)X+G``, and ``start`` is of the rows of the engine's block."""
    shaped = _fitted(engine, structure, start)
    if start.must_fill and len(np.unique(labels := _enough_labels(shaped, start))) < start.must_fill:
        # Free weights and shapes leave surplus components without rows. Even ones keep a region each.
        shaped = _fitted(
            engine, structure, replace(start, memberships=np.eye(labels.max() + 1)[labels], even=True)
        )
    return shaped


def _enough_labels(shaped: Shaped, start: Start) -> Array:
    """Of every row, unless a few from each of the start's groups already fill them."""
    block, groups = shaped.engine.block, (start.memberships @ start.joins).argmax(axis=1)
    members = (np.flatnonzero(groups == group) for group in np.unique(groups))
    some = np.concatenate([own[evenly(len(own), WITNESSES)] for own in members])
    labels = shaped.labels(block.take(some, np.arange(block.shape[1])))
    return labels if len(np.unique(labels)) >= start.must_fill else shaped.labels(block)


def _fitted(engine: Engine, structure: Structure, start: Start) -> Shaped:
    if engine.block.shape[1] <= MOST_DIMENSIONS and not has_rank(structure):
        return Shaped(engine, _in_every_column(engine.block, start))
    factors = engine.fit(Product(G, structure.children[1]) if has_rank(structure) else LOW_RANK)
    assert isinstance(factors, Factorisation)
    mean, covariance = factors.left.moments()
    # Even components must keep their rows when the model places those as it would new ones.
    evidence = factors.evidence(engine.block) if start.even else factors.row_evidence()
    seen = Blur(evidence, covariance).observations(mean)
    whiten, colour = seen.whitening()
    turn = np.linalg.eigh(scatter(seen.values @ whiten))[1][:, ::-1]
    found = _mixture(
        (seen.values - mean) @ whiten @ turn, np.zeros(len(turn)), np.ones(len(turn)), start, FACTOR_STEPS
    )
    back = turn.T @ colour
    prior = replace(found, centres=found.centres @ back + mean, roots=back.T @ found.roots)
    return Shaped(engine, replace(factors, left=prior).row_model(), (factors, prior))


def has_rank(structure: Structure) -> bool:
    """Whether the clusters lie inside a factor, so that the factors are reported too."""
    return group_rule(structure.children[0]) is None


def _in_every_column(block: Cells, start: Start) -> RowModel:
    width, seen, memberships = block.shape[1], block.masked(np.ones(block.shape)), start.memberships
    margins = block.observation or Observation.gaussian(block.means, np.ones(width), block.floor)
    # The likelihoods keep the least noise that they can have, and the components get all the rest.
    sharp = margins.with_noise(margins.by_column(lambda kind: kind.least_noise))
    points, spread = block.values, block.floor
    mean, variance = margins.offsets, margins.by_column(lambda kind: kind.latent_variance)
    for _ in range(0 if block.observation is None else LATENT_ROUNDS):
        points, left = sharp.signals(block.values, mean, variance)
        spread = (left * seen).sum(axis=0) / np.maximum(block.counts, 1)
        mean = memberships @ (memberships.T @ (points * seen) / (memberships.T @ seen + 1e-9))
        variance = ((points - mean) ** 2 * seen).sum(axis=0) / np.maximum(block.counts, 1) + spread
    points, lost = _filled(points, seen == 0, memberships)
    prior = _mixture(points, spread + lost, sharp.noise, start, COLUMN_STEPS)
    return RowModel.of(prior, np.eye(width), np.zeros(width), sharp)


def _filled(points: Array, gaps: Array, memberships: Array) -> tuple[Array, Array]:
    """With each gap at its expected value under one shape for all, and the mean variance that this omits."""
    centres = memberships.T @ np.where(gaps, 0, points) / (memberships.T @ ~gaps + 1e-9)
    errors, lost = np.where(gaps, 0, points - memberships @ centres), np.zeros(gaps.shape[1])
    for _ in range(FILLING_ROUNDS * gaps.any()):
        covariance = scatter(errors) + np.diag(lost + 1e-3 * errors.var(axis=0) + 1e-9)
        precision, own = np.linalg.inv(covariance), gaps[gaps.any(axis=1)]
        inverse = np.linalg.inv(np.where(own[:, :, None] & own[:, None], precision, np.eye(len(precision))))
        known = np.where(own, 0, errors[gaps.any(axis=1)])
        errors[gaps] = -dot_rows(inverse, (known @ precision * own)[:, None])[own]
        lost = (np.diagonal(inverse, axis1=1, axis2=2) * own).sum(axis=0) / len(gaps)
    return np.where(gaps, memberships @ centres + errors, points), lost


def _mixture(points: Array, rounding: Array, noise: Array, start: Start, steps: int) -> StudentMixture:
    """The prior of what the points show through this noise. Only their leading dimensions get shapes."""
    if start.even:
        return _even_mixture(points, noise, start)
    memberships, width = start.memberships + 1e-9, points.shape[1]
    size = min(width, MOST_DIMENSIONS)
    found = fit_mixture(Cloud(points[:, :size], np.diag(rounding[:size])), memberships, steps)
    counts = found.memberships.sum(axis=0) + 1
    centres = found.memberships.T @ points / counts[:, None]
    centres[:, :size] = found.mixture.centres
    within = (points - found.memberships @ centres).var(axis=0) * (DEGREES - 2) / DEGREES
    scales = np.tile(np.diag(within), (len(counts), 1, 1))
    scales[:, :size, :size] = np.linalg.inv(found.mixture.precisions)
    unit = np.sqrt(noise * (DEGREES - 2) / DEGREES)
    variances, axes = np.linalg.eigh(scales / np.outer(unit, unit))
    roots = unit[:, None] * axes * np.sqrt(np.maximum(variances - 1, LEAST_SHARE))[:, None]
    return StudentMixture(counts / counts.sum(), centres, roots, DEGREES, start.joins)


def _even_mixture(points: Array, noise: Array, start: Start) -> StudentMixture:
    labels = filled_labels(points, start.memberships.argmax(axis=1), start.must_fill)
    members = np.eye(count := labels.max() + 1)[labels]
    centres = members.T @ points / members.sum(axis=0)[:, None]
    spread = max(np.mean((points - centres[labels]) ** 2), (1 + LEAST_SHARE) * noise.max())
    roots = np.tile(np.diag(np.sqrt((spread - noise) * (DEGREES - 2) / DEGREES)), (count, 1, 1))
    return StudentMixture(np.full(count, 1 / count), centres, roots, DEGREES, np.eye(count))


class Shaped(BlockFit):
    def __init__(
        self, engine: Engine, rows: RowModel, beneath: tuple[Factorisation, Prior] | None = None
    ) -> None:
        """``beneath`` has the plain factors of a wide table, and the prior that their codes get."""
        self.engine, self.rows, self._beneath = engine, rows, beneath

    @cached_property
    def factors(self) -> Factorisation | None:
        """On request, since with gaps each row takes a solve for each component."""
        if self._beneath is None:
            return None
        plain, prior = self._beneath
        return replace(plain, left=prior, codes=prior.infer(plain.row_evidence()))

    def row_model(self) -> RowModel:
        return self.rows

    @property
    def sizes(self) -> dict[str, int]:
        return self.rows.prior.sizes("row") | (self.factors.right.sizes("column") if self.factors else {})

    def _of(self, block: Cells) -> tuple[Array, Array, Array]:
        """Each row's log density, code and memberships."""
        values = block.values if block.weights is None else np.where(block.weights > 0, block.values, np.nan)
        assert isinstance(prior := self.rows.prior, StudentMixture)
        found = (
            np.empty(len(values)),
            *(np.ones((len(values), x.shape[1])) for x in (prior.centres, prior.joins)),
        )
        for some, posterior in self.rows.blocks(
            values, None if block.observation is None else block.observation.design
        ):
            found[0][some], found[1][some] = posterior.log_density, posterior.codes()
            found[2][some] = posterior.parts().get("memberships", 1.0)
        return found[0], found[1], found[2]

    def labels(self, block: Cells) -> Array:
        return self._of(block)[2].argmax(axis=1)

    def score_rows(self, block: Cells) -> Array:
        """The factors' own bound where there are any, so that it compares with theirs."""
        return self._of(block)[0] if self.factors is None else self.factors.score_rows(block)

    @cached_property
    def _for_columns(self) -> BlockFit:
        """Columns are held out of so narrow a table only if it has even fewer rows."""
        return self.factors or self.engine.fit(LOW_RANK)

    def score_columns(self, block: Cells) -> Array:
        return self._for_columns.score_columns(block)

    def components(self, structure: Structure) -> dict[Path, Array]:
        return {}

    def everywhere(self, tiles: Tiles) -> tuple[Posterior, Observation | None]:
        """The codes of every row of a narrow table, with their memberships as the node below."""
        runs = tiles.runs(tiles.rows, len(tiles.columns), len(tiles.columns))
        _, codes, memberships = map(
            np.concatenate, zip(*(self._of(tiles.block(run, tiles.columns)) for run in runs), strict=True)
        )
        observation = tiles.observation and tiles.observation.with_noise(self.rows.observation.noise)
        return replace(Posterior.known(codes), inner=Posterior.known(memberships)), observation


def as_clusters(
    structure: Structure, rows: RowModel, codes: Posterior, observation: Observation | None
) -> Summary:
    """The fit as centres plus noise. What its codes add within a group is noise that the columns share."""
    assert isinstance(prior := rows.prior, StudentMixture) and codes.inner is not None
    order = np.argsort(-codes.inner.mean.sum(axis=0), kind="stable")
    memberships = codes.inner.mean[:, order]
    shares = prior.weights[:, None] * (prior.joins / (prior.weights @ prior.joins))[:, order]
    centres = (memberships.T @ codes.mean + 1e-9 * shares.T @ prior.centres) / (
        memberships.sum(axis=0) + 1e-9
    )[:, None]
    within = rows.loadings @ square_root(
        scatter(codes.mean - memberships @ centres) + codes.covariance.mean(axis=0)
    )
    signal, variance = centres @ rows.loadings.T, dot_rows(within, within)
    noise, offsets = rows.observation.noise + variance, rows.observation.offsets
    if observation is not None:
        observation, offsets = observation.widened(offsets, variance)
        noise = observation.noise
    return Summary(
        structure,
        Side(CLUSTERING.name, memberships, memberships),
        Side(Prior.kind, signal.T),
        offsets,
        noise,
        {ROW_CLUSTERS: memberships.shape[1]},
        observation=observation,
        noise_root=within / np.sqrt(rows.observation.noise + variance)[:, None],
    )
