"""How far rows and cells lie from a row model of what is usual.

A surprise is ``-log P(as far out or further)``, in nats. A row's distance is taken twice: as the model has
it, which shows a row that breaks the ties between columns, and with the model blurred by the columns'
variances, which shows one that keeps the ties but lies far along them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.generative.posterior import RowPosterior
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.generative.whole_rows import WholeRows
from ngsi.matrix.priors.student_mixture import StudentMixture
from ngsi.saved import Saved

ODD_CELL, MOST_LEFT_OUT = 3.5, 4
"""The normal score past which a cell is left out of its row's predictions, and the rounds of that."""
HEAD_START = 1.0
"""Of the sharp distance, in standard deviations, since the blurred one has the longer tail in usual rows."""
MAD, UPPER = 1.4826, 1.5

Groups = tuple[Array, Array]
"""Each row's likeliest group, and its likeliest major one. A caller who has them saves finding them again."""


@dataclass(frozen=True)
class Reference(Saved, saved_as="reference"):
    """Its methods take normal scores, and a ``design`` that is NaN for an unknown covariate and else 0."""

    row_model: RowModel
    """Of Gaussian cells, with a Gaussian component for each group."""
    blur: Array
    major: Array
    """The groups that are too large to be clumps of odd rows."""
    clump: float
    """The surprise of belonging to any other."""
    centres: Array
    spreads: Array
    """Of the two distances' cube roots, and of the two combined."""

    def surprises(
        self, scores: Array, design: Array, row_scales: Array, groups: Groups | None = None
    ) -> Array:
        """Of each row; NaN if it is empty. ``row_scales`` is what it was divided by."""
        own, major = groups or self.groups(scores, design)
        far = self.standardised(self.distances(scores, design, major, row_scales), scores)
        found = -log_ndtr(-far)
        if (minor := own != major).any():
            within = self.distances(scores[minor], design[minor], own[minor], row_scales[minor])
            # A clump's distance counts once, where a lone row's counts squared.
            shared = self.clump + np.abs(far[minor]) - log_ndtr(-self.standardised(within, scores[minor]))
            found[minor] = np.minimum(found[minor], shared)
        return found

    def groups(self, scores: Array, design: Array) -> Groups:
        logs = np.zeros((len(self.major), len(scores)))
        if len(logs) > 1:
            whole, rest = (np.flatnonzero(_is_whole(scores, design) == own) for own in (True, False))
            cells, view = scores.take(whole, axis=0), self._views[0]
            logs[:, whole] = view.log_weights[:, None] + [own.log_likelihoods(cells) for own in view.wholes]
            for rows, posterior in self.row_model.blocks(scores[rest], design[rest]):
                logs[:, rest[rows]] = posterior.cases[0].found.posterior.log_weights
        return logs.argmax(axis=0), np.flatnonzero(self.major)[logs[self.major].argmax(axis=0)]

    def distances(self, scores: Array, design: Array, groups: Array, row_scales: Array) -> Array:
        """Squared and per known cell, sharp and blurred, (2, rows). A sparse group lies further from all."""
        found, whole = np.empty((2, len(scores))), _is_whole(scores, design)
        for at, view in enumerate(self._views):
            for group, rows in _members(groups, whole):
                found[at, rows] = view.wholes[group].distances(scores.take(rows, axis=0))
            for rows, posterior, centre in view.conditioned(scores, design, groups, ~whole):
                fit = posterior.cases[0].found.posterior.means[0] @ posterior.loadings.T
                apart = np.where(np.isnan(posterior.values), 0, posterior.values - centre)
                errors = apart + (centre - posterior.observation.offsets) - fit
                found[at, rows] = errors * apart @ (1 / posterior.observation.noise)
        sparsity = np.array([view.sparsity[groups] for view in self._views])
        return np.asarray(np.maximum(found, 0) * row_scales**2 / (~np.isnan(scores)).sum(axis=1) + sparsity)

    def standardised(self, distances: Array, scores: Array) -> Array:
        """Nearly standard normal in usual rows, as a chi-square's cube root is (Wilson and Hilferty)."""
        combined = _combined(distances, scores, self.centres[:2], self.spreads[:2])
        return np.asarray((combined - self.centres[2]) / self.spreads[2])

    def calibrated(self, distances: Array, scores: Array) -> Reference:
        """To these rows, of which most must be usual. Far ones widen even a median, so it is taken twice."""
        found, usual = self, np.ones(len(scores), bool)
        # Ties among the rows must not make a spread far smaller than that of a chi-square.
        least = 0.5 * np.sqrt(2 / (9 * scores.shape[1]))
        for again in (False, True):
            roots = np.cbrt(distances[:, usual])
            centres = np.median(roots, axis=1)
            spreads = np.maximum(MAD * np.median(np.abs(roots.T - centres), axis=0), least * centres + 1e-3)
            combined = _combined(distances, scores, centres, spreads)[usual]
            centre, upper = np.quantile(combined, [0.5, ndtr(UPPER)])
            # It is the upper tail that has to be right, and that is often the longer one.
            spread = max(MAD * np.median(np.abs(combined - centre)), again * (upper - centre) / UPPER, 0.5)
            found = replace(self, centres=np.append(centres, centre), spreads=np.append(spreads, spread))
            usual = found.standardised(distances, scores) < policy.OUTLYING
        return found

    def from_the_rest(
        self, scores: Array, design: Array, groups: Groups | None = None
    ) -> tuple[Array, Array]:
        """Each cell's mean and standard deviation given the rest of its row, less that row's odd cells."""
        mean, std = self._from_all_others(scores, design, groups)
        own, rest, errors = np.arange(len(scores)), scores, np.abs(scores - mean) / std
        for turn in range(1, MOST_LEFT_OUT + 1):
            if not (odd := (errors > ODD_CELL).any(axis=1)).any():
                break
            own, errors = own[odd], np.fmax(errors[odd], 0)
            # One odd cell makes the rest of its row look odd too, so only the worst goes. In the last round
            # all go, since one cell cannot have caused so many.
            worst = (errors == errors.max(axis=1, keepdims=True)) | (turn == MOST_LEFT_OUT)
            rest = np.where((errors > ODD_CELL) & worst, np.nan, rest[odd])
            mean[own], std[own] = self._from_all_others(rest, design[own], None)
            errors = np.abs(rest - mean[own]) / std[own]
        return mean, std

    def _from_all_others(self, scores: Array, design: Array, groups: Groups | None) -> tuple[Array, Array]:
        mean, std = np.empty((2, *scores.shape))
        own, whole = (groups or self.groups(scores, design))[0], _is_whole(scores, design)
        for group, rows in _members(own, whole):
            mean[rows], std[rows] = self._views[0].wholes[group].from_the_rest(scores[rows])
        for rows, posterior, _ in self._views[0].conditioned(scores, design, own, ~whole):
            signal, variance = posterior.cases[0].found.cavities(posterior.loadings)
            mean[rows] = signal[0] + posterior.observation.offsets
            std[rows] = np.sqrt(variance[0] + posterior.observation.noise)
        return mean, std

    @cached_property
    def _views(self) -> list[_View]:
        """Sharp and blurred."""
        prior, observation, found = self.row_model.prior, self.row_model.observation, []
        assert isinstance(prior, StudentMixture)
        for blur in (0, self.blur):
            whole = replace(self.row_model, observation=observation.with_noise(observation.noise + blur))
            models = [replace(whole, prior=prior.only(group)) for group in range(len(self.major))]
            wholes = [WholeRows.of(own) for own in models]
            heights = np.log(prior.weights) + [own.peak for own in wholes]
            sparsity = 2 * (heights[self.major].max() - heights) * self.major / len(self.blur)
            found.append(_View(models, wholes, np.log(prior.weights), sparsity))
        return found


class _View(NamedTuple):
    """Each field has an entry for each group."""

    models: list[RowModel]
    wholes: list[WholeRows]
    log_weights: Array
    sparsity: Array
    """Per cell, twice the log of how sparse it is."""

    def conditioned(
        self, scores: Array, design: Array, groups: Array, among: Array
    ) -> Iterator[tuple[Array, RowPosterior, Array]]:
        """Blocks of rows, each with its posterior under its own group's model, and that group's centre."""
        for group, own in _members(groups, among):
            for rows, posterior in self.models[group].blocks(scores[own], design[own]):
                yield own[rows], posterior, self.wholes[group].centre


def _combined(distances: Array, scores: Array, centres: Array, spreads: Array) -> Array:
    """A soft maximum, since a row that is far in either way is odd. With gaps, distances vary more."""
    sharp, blurred = ((np.cbrt(distances).T - centres) / spreads).T * np.sqrt(
        (~np.isnan(scores)).mean(axis=1)
    )
    return np.asarray(np.logaddexp(sharp + HEAD_START, blurred))


def _is_whole(scores: Array, design: Array) -> Array:
    return np.asarray(~np.isnan(scores).any(axis=1) & ~np.isnan(design).any(axis=1))


def _members(groups: Array, among: Array) -> Iterator[tuple[int, Array]]:
    return ((group, np.flatnonzero(among & (groups == group))) for group in np.unique(groups[among]))
