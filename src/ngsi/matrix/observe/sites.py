"""Typed cells as weighted Gaussian ones: ``value = signal + slope / precision``, with that precision."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.stacks import masked_moments
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.likelihood import Site
from ngsi.matrix.observe.observation import Observation

REACH = 1.5
"""How far the point at which a site is taken may move at once. A log link overshoots from afar."""

LEAST_PRECISION = 1e-7
FREE_EXPOSURE = 25.0
"""A prior variance this large is not learned: the row's level then carries no information."""

ANCHOR = 0.3
"""The precision with which an offset is tied to its first guess. A fold may hold only a column's zeros."""

SETTLED = 0.015
SLOWEST = 0.3

Learning = Literal["rows", "columns", "both"]


@dataclass(frozen=True)
class Sites:
    data: Cells
    observation: Observation
    point: Array
    """The signal about which they were taken."""
    cells: Cells
    variance: Array
    """Of the signal alone, to which each step adds the exposure's anew."""
    step: Array | None = None
    pace: float = 1.0
    """The share of each step that is taken."""
    movement: float = np.inf
    """How far the point last moved, in standard deviations of a cell."""

    @classmethod
    def of(
        cls,
        data: Cells,
        observation: Observation,
        signal: Array,
        variance: Array,
        learning: Learning,
        pace: float = 1.0,
    ) -> Sites:
        """Sites, after one step for what belongs to the rows (exposures) or columns (effects and noise)."""
        linked = observation.link and observation.link(signal, variance)
        mean, spread = observation.shifted(*(linked[:2] if linked else (signal, variance)))
        observation, site = _taken(data, observation, mean, spread, pace * (learning != "rows"))
        if learning != "rows":
            observation, site = _with_effects(observation, site)
        if learning != "columns":
            observation, site = _with_exposure(observation, site, learning == "both")
        if linked:
            slope, precision = linked.stable(site)
            site = Site(slope * linked.slope, precision * linked.slope**2)
        values = signal + site.slope / np.maximum(site.precision, LEAST_PRECISION)
        cells = Cells(data.masked(values), site.precision, data.rows, data.columns, data.floor)
        return cls(data, observation, np.broadcast_to(signal, data.shape), cells, variance)

    def moved(self, signal: Array, variance: Array, learning: Learning) -> Sites:
        reach = np.inf if self.observation.link else REACH
        step = np.clip(signal - self.point, -reach, reach)
        if self.pace < 1:
            variance = self.variance + self.pace * (variance - self.variance)
        point = self.point + self.pace * step
        found = Sites.of(self.data, self.observation, point, variance, learning, self.pace)
        noise = found.observation.noise
        change = np.log(noise / self.observation.noise) / self.pace
        if not self.observation.link:
            # Noise that is a small part of a site's variance, as a count's near Poisson, may drift at will.
            change *= np.minimum(2 * noise * found.cells.counts / (self.data.counts + 1), 1)
        movement = float(
            np.sqrt(np.vdot(found.cells.masked(step), step) / step.size) + np.abs(change).mean() / 4
        )
        # Where cells are nearly certain, full steps swing to and fro for ever. One swing proves little.
        agreement = 0.0 if self.step is None else np.vdot(self.step, step) / (np.vdot(step, step) + 1e-300)
        pace = self.pace * (
            0.6 if agreement < -0.3 else 1 / 0.6 if agreement > 0.8 and self.pace > 0.5 else 1
        )
        pace = min(max(pace, SLOWEST), 1.0)
        return replace(found, movement=movement, step=step, pace=pace)

    def log_densities(self, signal: Array, variance: Array) -> Array:
        """Each cell's expected log density; 0 for a gap."""
        latent = self.observation.latent(signal, variance)
        return self.data.masked(
            self.observation.each(lambda kind, *x: kind.expected_log_density(*x), self.data.values, *latent)
        )


def _taken(
    data: Cells, observation: Observation, mean: Array, variance: Array, pace: float
) -> tuple[Observation, Site]:
    """Each cell's site, and the likelihoods after this share of a step for their noise."""
    groups, found = [], Site(np.empty(data.shape), np.empty(data.shape))
    for own, kind in observation.groups:
        at = own if len(own) < data.shape[1] else slice(None)
        values, moments = data.values[:, at], (mean[:, at], variance[:, at])
        slope, precision = kind.site(values, *moments)
        seen, site = np.broadcast_to(1.0, values.shape), Site(slope, np.maximum(precision, LEAST_PRECISION))
        if data.weights is not None:
            seen = data.weights[:, at]
            site = Site(site.slope * seen, site.precision * seen)
        if pace:
            before, kind = kind.noise, kind.learned(values, seen, *moments, site)
            if pace < 1:
                kind = replace(kind, noise=before * (kind.noise / before) ** pace)
            if (added := kind.noise - before).any():
                # Sites that lag a step behind their noise make it swing, and take twice as long.
                blur = np.maximum(1 + site.precision * added, 0.25)
                site = Site(site.slope / blur, site.precision / blur)
        found.slope[:, at], found.precision[:, at] = site
        groups.append((own, kind))
    return replace(observation, groups=tuple(groups)), found


def _with_exposure(observation: Observation, site: Site, learn_spread: bool) -> tuple[Observation, Site]:
    exposed, spread = observation.exposed, observation.exposure_spread
    if not exposed.any():
        return observation, site
    before, variance = observation.exposure[:, 0], 1 / (site.precision @ exposed + 1 / spread)
    step = np.clip((site.slope @ exposed - before / spread) * variance, -REACH, REACH)
    mean = before + step
    if learn_spread:
        # Their common level belongs to the offsets.
        step -= mean.mean()
        mean -= mean.mean()
        if spread < FREE_EXPOSURE:
            seen = max(float(np.mean(1 - variance / spread)), 1e-3)
            spread = float(np.clip(np.mean(mean**2) / seen, 1e-4, FREE_EXPOSURE / 2))
    moved = replace(observation, exposure=np.column_stack([mean, variance]), exposure_spread=spread)
    return moved, site._replace(slope=site.slope - site.precision * step[:, None] * exposed)


def _with_effects(observation: Observation, site: Site) -> tuple[Observation, Site]:
    """A Newton step. The slight ridge keeps an effect finite where a batch holds only zeros."""
    if not len(observation.effects):
        return observation, site
    design = np.column_stack([observation.design, np.ones(len(observation.design))])
    ridge = 0.05 * np.eye(design.shape[1])
    pull = site.slope.T @ design - observation.effects.T @ ridge[:-1]
    step = np.linalg.solve(masked_moments(site.precision.T, design) + ridge, pull[..., None])[:, :-1, 0].T
    step = step / np.maximum(np.abs(observation.design @ step).max(axis=0) / (2 * REACH), 1)
    moved = replace(observation, effects=observation.effects + step)
    return moved, site._replace(slope=site.slope - site.precision * (observation.design @ step))


def anchored(means: Array, counts: Array, observation: Observation) -> Array:
    """The weighted means of some sites, drawn toward the first guesses of the offsets."""
    return (counts * means + ANCHOR * observation.offsets) / (counts + ANCHOR)


def without_structure(data: Cells, observation: Observation, learning: Learning, rounds: int) -> Sites:
    """The fit of ``G``: each column's offset, and all that the observation learns."""
    nothing = np.zeros(1)
    sites = Sites.of(data, observation, observation.offsets, nothing, learning)
    for _ in range(rounds):
        offsets = sites.point[0]
        if learning != "rows":
            offsets = anchored(sites.cells.means, sites.cells.counts, observation)
        sites = sites.moved(offsets, nothing, learning)
        if sites.movement < SETTLED:
            break
    return sites
