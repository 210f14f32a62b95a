"""How surprising rows and cells are, whatever the columns' types."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.generative.posterior import observed
from ngsi.matrix.generative.reference import Groups, Reference
from ngsi.matrix.generative.row_model import design_root
from ngsi.matrix.generative.row_scale import RowScale
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.scores import Scores
from ngsi.matrix.prepare.encoding import Encoding
from ngsi.model.distribution import Known
from ngsi.saved import Saved

FARTHEST, FAR_BELOW = 1e50, -7.0
"""What a cell is cut back to, so that its square is finite; and the score that stands for no lower bound."""
LEVEL_STEPS, LONGEST_STEP = 8, 2.0
STEP, CLEAR_GAIN = 1e-4, 5.0
"""The step that gives a warp's slope, and the nats by which a column must be likelier without it."""
NEIGHBOURS = (-2, -1, 1, 2)


class Scored(NamedTuple):
    """Some rows as a reference sees them."""

    scores: Scores
    design: Array
    """NaN for an unknown covariate, and else 0."""
    row_scales: Array
    """What each row was divided by. It counts for the row, and not for its cells."""
    latent: Array
    """What covariates, seasons and the row's own level give."""
    level: Array | float = 0.0
    """What was taken from the scores: along a chain, the neighbours' median."""

    def less_median(self, neighbours: list[Array]) -> Scored:
        near = np.array(neighbours)
        level = np.nanmedian(np.where(np.isnan(near).all(axis=0), 0, near), axis=0)
        return self._replace(scores=self.scores.less(level), level=level)


@dataclass(frozen=True)
class NormalScale(Saved, saved_as="normal scale"):
    """From prepared cells to normal scores, and back."""

    encoding: Encoding
    margins: Observation
    """Of no rows: each column's likelihood without any structure."""
    row_scale: RowScale | None
    chained: bool
    """Whether a chain runs along the columns."""
    unwarped: Array = field(default_factory=lambda: np.empty(0, int))
    """The columns that only odd rows made skewed. A warp would hide those, so they are scored without."""
    units: Array = field(default_factory=lambda: np.empty((2, 0)))
    """Their means and standard deviations in linear units."""

    def unwarping(self, known: Known, members: Array) -> NormalScale:
        """With the columns in which these groups of usual rows are clearly likelier without the warp."""
        encoding, own = self.encoding, self.encoding.types.warped
        if not len(own) or known.design.size or self.margins.exposed.any() or self.row_scale is not None:
            return self
        cells = np.where(known.below, np.nan, known.cells)[:, own]
        seen, linear = ~np.isnan(cells), encoding.to_linear(cells.copy(), own)

        def log_spreads(values: Array) -> Array:
            means = members.T @ np.nan_to_num(values) / np.maximum(members.T @ seen, 1)
            return np.asarray(np.log(np.nanstd(values - members @ means, axis=0)))

        log_slopes = np.log((encoding.to_linear(cells + STEP, own) - linear) / STEP)
        gains = log_spreads(cells) + np.nanmean(log_slopes, axis=0) - log_spreads(linear)
        plain = (gains * seen.sum(axis=0) > CLEAR_GAIN) & ~known.below[:, own].any(axis=0)
        units = np.array([np.nanmean(linear, axis=0), np.nanstd(linear, axis=0)])
        return replace(self, unwarped=own[plain], units=units[:, plain])

    def scored(self, known: Known, row_scales: Array | None = None) -> Scored:
        """``row_scales`` is each row's scale, if that is not to be read from these cells."""
        cells, margins = known.cells.clip(-FARTHEST, FARTHEST), self.margins
        latent = self._with_levels(cells, margins.offsets + np.nan_to_num(known.design) @ margins.effects)
        if row_scales is None:
            row_scales = np.ones(len(cells)) if self.row_scale is None else self.row_scale.of(cells - latent)
        if all(kind.has_constant_sites for _, kind in margins.groups):
            scores = Scores.exact((cells - latent) / np.sqrt(margins.noise) / row_scales[:, None])
        else:
            scores = Scores.under(margins, cells, latent)
        if len(own := self.unwarped):
            linear = self.encoding.to_linear(cells[:, own], own).clip(-FARTHEST, FARTHEST)
            plain = Scores.exact((linear - self.units[0]) / self.units[1])
            for part, instead in zip(scores, plain, strict=True):
                part[:, own] = instead
        if known.below.any():
            low = np.where(known.below, np.minimum(scores.low, FAR_BELOW), scores.low)
            scores = Scores.between(low, scores.high)
        found = Scored(scores, 0 * known.design, row_scales, latent)
        if not self.chained:
            return found
        columns = np.arange(cells.shape[1])
        return found.less_median(
            [scores.middle[:, beside(columns, shift, len(columns))] for shift in NEIGHBOURS]
        )

    def linear(self, rows: Scored, scores: Array) -> Array:
        """The cells that would have these scores in these rows, in linear units."""
        scores = (scores + rows.level) * rows.row_scales[:, None]
        cells = self.encoding.to_linear(observed(self.margins, rows.latent, scores))
        cells[:, self.unwarped] = self.units[0] + self.units[1] * scores[:, self.unwarped]
        return cells

    def effects(self, cells: Array, latent: Array) -> Array:
        """The covariates' effects on the scores, on average over some rows."""
        lower, upper = (Scores.under(self.margins, cells, latent + step).middle for step in (0.25, -0.25))
        slopes = 2 * np.nansum(upper - lower, axis=0) / np.maximum((~np.isnan(cells)).sum(axis=0), 1)
        return np.asarray(self.margins.effects * slopes)

    def _with_levels(self, cells: Array, latent: Array) -> Array:
        """With each row's own level, such as the log of its depth, by Fisher scoring."""
        margins, levels = self.margins, np.zeros((len(cells), 1))
        if not margins.exposed.any():
            return latent
        own = np.flatnonzero(margins.exposed)
        exposed, known, start = margins.take(slice(0), own), np.nan_to_num(cells[:, own]), latent[:, own]
        counted = ~np.isnan(cells[:, own]) * exposed.exposed
        for _ in range(LEVEL_STEPS):
            moved = start + levels * exposed.exposed
            site = exposed.each(
                lambda kind, *x: np.broadcast_arrays(*kind.site(*x, np.zeros(1))), known, moved
            )
            slope, precision = ((part * counted).sum(axis=1, keepdims=True) for part in site)
            step = (slope - levels / margins.exposure_spread) / (precision + 1 / margins.exposure_spread)
            levels += step.clip(-LONGEST_STEP, LONGEST_STEP)
        return np.asarray(latent + levels * margins.exposed)


@dataclass(frozen=True)
class Usual(Saved, saved_as="usual"):
    """What usual rows are like."""

    scale: NormalScale
    reference: Reference

    @classmethod
    def of(cls, scale: NormalScale, reference: Reference, known: Known, rows: Scored) -> Usual:
        """The reference learns from these rows how to integrate out a covariate that a later row lacks."""
        if known.design.size:
            model = reference.row_model
            observation = replace(model.observation, effects=scale.effects(known.cells, rows.latent))
            model = replace(model, observation=observation, design_root=design_root(known.design))
            reference = replace(reference, row_model=model)
        return cls(scale, reference)

    def surprises(self, rows: Scored, groups: Groups | None = None) -> Array:
        return self.reference.surprises(rows.scores.middle, rows.design, rows.row_scales, groups)


def beside(places: Array, shift: int, count: int) -> Array:
    """The places that lie so far off, or else as far on the other side."""
    outside = (places + shift < 0) | (places + shift >= count)
    return np.where(outside, places - shift, places + shift).clip(0, count - 1)
