"""How far rows and cells lie from a row model of what is usual.

A surprise is ``-log P(as far out or further)``, in nats. A row's distance is taken twice: as the model has
it, which shows a row that breaks the ties between columns, and with the model blurred by the columns'
variances, which shows one that keeps the ties but lies far along them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.stacks import PIECE_CELLS
from ngsi.matrix.generative.gaussian_rows import GaussianRows, likelihood_bounds
from ngsi.matrix.generative.propagation import distinct_patterns
from ngsi.matrix.generative.row_model import BLOCK_CELLS, RowModel
from ngsi.matrix.priors.student_mixture import StudentMixture
from ngsi.saved import Saved

ODD_CELL, MOST_LEFT_OUT = 3.5, 4
"""The normal score past which a cell is left out of its row's predictions, and the rounds of that."""
FEW_COLUMNS = 50
"""Among more, one cell seldom decides a row's group, and too many rows have an odd one to try each group."""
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
            gaussians, weights = self._views[0].gaussians, np.log(self._prior.weights)[:, None]
            bounds = partial(likelihood_bounds, std=gaussians[0].std, axes=self._axes, gaussians=gaussians)
            blocks = np.array_split(scores, 1 + len(scores) * self._axes.shape[1] ** 2 // BLOCK_CELLS)
            least, logs = np.concatenate([bounds(block) for block in blocks], axis=2) + weights
            rivals = (logs >= least[self.major].max(axis=0)) | np.isnan(design).any(axis=1)
            logs[~rivals] = -np.inf
            # Only where the bounds leave a doubt does a row take a solve for each group.
            rivals &= (rivals.sum(axis=0) > 1) & ~_is_whole(scores, design)
            for group, rows, own in self._blocks(self._views[0], scores, design, enumerate(rivals)):
                logs[group, rows] = weights[group] - np.add(*own.distances(scores[rows])) / 2
        return logs.argmax(axis=0), np.flatnonzero(self.major)[logs[self.major].argmax(axis=0)]

    def distances(self, scores: Array, design: Array, groups: Array, row_scales: Array) -> Array:
        """Squared and per known cell, sharp and blurred, (2, rows). A sparse group lies further from all."""
        found = np.empty((2, len(scores)))
        for at, view in enumerate(self._views):
            for _, rows, own in self._blocks(view, scores, design, _members(groups)):
                found[at, rows] = own.distances(scores.take(rows, axis=0))[0]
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
            if turn == 1 and len(self.major) > 1 and scores.shape[1] <= FEW_COLUMNS:
                errors = self._errors_in_the_right_group(scores[own], design[own])
            # One odd cell makes the rest of its row look odd too, so only the worst goes. In the last round
            # all go, since one cell cannot have caused so many.
            worst = (errors == errors.max(axis=1, keepdims=True)) | (turn == MOST_LEFT_OUT)
            rest = np.where((errors > ODD_CELL) & worst, np.nan, rest[odd])
            mean[own], std[own] = self._from_all_others(rest, design[own], None)
            errors = np.abs(rest - mean[own]) / std[own]
        return mean, std

    def _errors_in_the_right_group(self, scores: Array, design: Array) -> Array:
        """One odd cell can tip its row into another group, where its sound cells look odd instead.

        So the row goes to the group that predicts it best once its worst cell there is forgiven.
        """
        costs, errors = [], []
        for group, weight in enumerate(self._prior.weights):
            members = np.full(len(scores), group)
            mean, std = self._from_all_others(scores, design, (members, members))
            errors.append(own := np.fmax(np.abs(scores - mean) / std, 0))
            forgiven = np.maximum(own.max(axis=1) ** 2 - ODD_CELL**2, 0)
            cells = np.where(np.isnan(scores), 0, own**2 + 2 * np.log(std))
            costs.append(cells.sum(axis=1) - forgiven - 2 * np.log(weight))
        return np.asarray(np.array(errors)[np.argmin(costs, axis=0), np.arange(len(scores))])

    def _from_all_others(self, scores: Array, design: Array, groups: Groups | None) -> tuple[Array, Array]:
        mean, std = np.empty((2, *scores.shape))
        likeliest, major = groups or self.groups(scores, design)
        # A lone cell has no rest to put it in a clump, where it would pass for usual.
        members = _members(major if scores.shape[1] == 1 else likeliest)
        for _, rows, own in self._blocks(self._views[0], scores, design, members):
            mean[rows], std[rows] = own.from_the_rest(scores.take(rows, axis=0))
        return mean, std

    def _blocks(
        self, view: _View, scores: Array, design: Array, members: Iterable[tuple[int, Array]]
    ) -> Iterator[tuple[int, Array, GaussianRows]]:
        """Each group's rows, a few at a time, with its Gaussian as their unknown covariates widen it.

        Complete rows go apart, since they share their algebra.
        """
        lacks = np.isnan(np.column_stack([dot_rows(scores, scores), design]))
        patterns, places = distinct_patterns(lacks) if lacks.any() else (lacks[:1], np.zeros(len(lacks), int))
        effects, root = self.row_model.observation.effects, self.row_model.design_root
        kinds = np.arange(len(patterns))[places]
        for group, is_member in members:
            for kind in np.flatnonzero(np.bincount(kinds[is_member])):
                own, rows = view.gaussians[group], np.flatnonzero(is_member & (kinds == kind))
                if (unknown := patterns[kind, 1:]).any():
                    further = (effects[unknown] / own.std).T @ root[unknown]
                    own = own._replace(loadings=np.hstack([own.loadings, further]))
                work = len(own.std) + patterns[kind, 0] * own.loadings.shape[1] ** 2
                for some in np.array_split(rows, min(1 + len(rows) * work // PIECE_CELLS, len(rows))):
                    yield group, some, own

    @property
    def _prior(self) -> StudentMixture:
        assert isinstance(self.row_model.prior, StudentMixture)
        return self.row_model.prior

    @cached_property
    def _axes(self) -> Array:
        """Along which the groups differ, for unit noise."""
        return np.linalg.qr(self.row_model.loadings / np.sqrt(self.row_model.observation.noise)[:, None])[0]

    @cached_property
    def _views(self) -> list[_View]:
        """Sharp and blurred."""
        prior, loadings, observation = self._prior, self.row_model.loadings, self.row_model.observation
        centres, found = prior.centres @ loadings.T + observation.offsets, []
        for blur in (0, self.blur):
            std = np.sqrt(observation.noise + blur)
            own = loadings / std[:, None] @ prior.roots
            volumes = np.linalg.slogdet(own.mT @ own + np.eye(own.shape[2]))[1]
            heights = np.log(prior.weights) - volumes / 2
            sparsity = 2 * (heights[self.major].max() - heights) * self.major / len(self.blur)
            found.append(_View([GaussianRows(x, std, own[at]) for at, x in enumerate(centres)], sparsity))
        return found


class _View(NamedTuple):
    """Each field has an entry for each group."""

    gaussians: list[GaussianRows]
    sparsity: Array
    """Per cell, twice the log of how sparse it is."""


def _combined(distances: Array, scores: Array, centres: Array, spreads: Array) -> Array:
    """A soft maximum, since a row that is far in either way is odd. With gaps, distances vary more."""
    sharp, blurred = ((np.cbrt(distances).T - centres) / spreads).T * np.sqrt(
        (~np.isnan(scores)).mean(axis=1)
    )
    return np.asarray(np.logaddexp(sharp + HEAD_START, blurred))


def _is_whole(scores: Array, design: Array) -> Array:
    return np.asarray(~np.isnan(scores).any(axis=1) & ~np.isnan(design).any(axis=1))


def _members(groups: Array) -> Iterator[tuple[int, Array]]:
    return ((int(group), groups == group) for group in np.flatnonzero(np.bincount(groups)))
