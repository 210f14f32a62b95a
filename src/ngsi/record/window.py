"""Some rows and columns of a fit, small enough to hold dense, whatever the columns' types."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.algebra.lazy import DENSE
from ngsi.matrix.generative.posterior import observed
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.scores import Scores
from ngsi.matrix.outcome import Summary
from ngsi.matrix.prepare.prepared import Prepared

FEWEST_SAMPLED_ROWS = 300


class Window:
    """Cells are in prepared units, unless a method says linear: the input's, but for a shift and a factor."""

    def __init__(
        self, prepared: Prepared, summary: Summary, rows: Array, columns: Array | None = None
    ) -> None:
        self.rows = rows
        self.columns = columns = np.arange(len(prepared.columns)) if columns is None else columns
        self.values: Array = (
            prepared.values[np.ix_(rows, columns)]
            if isinstance(prepared.values, DENSE)
            else dense(prepared.values[rows][:, columns])
        )
        self.signal, self._is_whole = summary.signal(rows, columns), len(columns) == len(prepared.columns)

        def narrowed(observation: Observation | None) -> Observation | None:
            return None if observation is None else observation.take(rows, columns)

        self.prepared = replace(
            prepared,
            values=self.values,
            columns=prepared.columns[columns],
            centre=prepared.centre[columns],
            scale=prepared.scale[columns],
            steps=prepared.steps[columns],
            types=prepared.types.take(columns),
            reach=prepared.reach[columns],
            observation=narrowed(prepared.observation),
            row_divisors=None if prepared.row_divisors is None else prepared.row_divisors[rows],
            positions=None if prepared.positions is None else prepared.positions[rows],
            season=prepared.season and prepared.season.of_columns(columns),
        )
        self.summary = replace(
            summary, noise_variance=summary.noise_variance[columns], observation=narrowed(summary.observation)
        )

    @cached_property
    def noise_std(self) -> Array:
        return np.sqrt(np.maximum(self.summary.noise_variance, 1e-30))

    def linear(self, cells: Array) -> Array:
        prepared = self.prepared
        found = cells * (1.0 if prepared.row_divisors is None else prepared.row_divisors[:, None])
        found += prepared.season_of(slice(None))
        return prepared.to_linear(found)

    def completed(self) -> Array:
        """``values``, with each non-detect drawn from below its limit."""
        limited = np.isin(self.prepared.columns, self.prepared.non_detects.columns)
        if not limited.any():
            return self.values
        return np.where(limited, self.from_residuals(self.residuals(self.values)), self.values)

    def expected(self) -> Array:
        """In linear units."""
        return np.array(self.prepared.moments(self.summary, self.signal, rows=slice(None))[0])

    def expected_without_structure(self) -> Array | None:
        """What seasons, covariates and the rows' own levels give alone, in linear units; or else None."""
        margins = self.prepared.observation
        if self.prepared.season is not None:
            offsets = np.broadcast_to(self.summary.offsets[self.columns], self.values.shape)
            return np.array(self.prepared.moments(self.summary, offsets, rows=slice(None))[0])
        if margins is None or not (len(margins.effects) or margins.exposed.any()):
            return None
        offsets = np.broadcast_to(margins.offsets, self.values.shape)
        return np.array(
            self.prepared.moments(replace(self.summary, observation=margins), offsets, rows=slice(None))[0]
        )

    def residuals(self, cells: Array) -> Array:
        """Standard normal if the cells follow the fit."""
        if (observation := self.summary.observation) is None:
            return (cells - self.signal) / self.noise_std
        return np.where(np.isnan(cells), np.nan, observation.quantiles(np.nan_to_num(cells), self.signal))

    def from_residuals(self, residuals: Array) -> Array:
        if (observation := self.summary.observation) is None:
            return self.signal + self.noise_std * residuals
        return observed(observation, observation.latent(self.signal)[0], residuals)

    def normal_scores(self) -> Array:
        """The cells as Gaussians would show them, with only covariates and levels taken out."""
        if (margins := self.prepared.observation) is None:
            return self.values
        return Scores.under(margins, self.values, margins.latent(margins.offsets)[0]).middle

    def precisions(self) -> Array:
        """How much each cell says of its signal; 0 for a gap."""
        precision = 1 / self.noise_std**2
        if (observation := self.summary.observation) is not None:
            cells, latent = np.nan_to_num(self.values), observation.latent(self.signal)
            _, precision = observation.each(lambda kind, *x: kind.site(*x), cells, *latent)
        return np.where(np.isnan(self.values), 0, np.maximum(precision, 0))

    def redrawn(self, rng: np.random.Generator) -> Array:
        """The same signal with fresh noise."""
        if self.summary.noise_root is not None:
            root = self.summary.noise_root[self.columns]
            own = np.sqrt(np.maximum(1 - (root**2).sum(axis=1), 0)) * rng.standard_normal(self.values.shape)
            return self.from_residuals(own + rng.standard_normal((len(own), root.shape[1])) @ root.T)
        if (observation := self.summary.observation) is None:
            return self.signal + self.noise_std * rng.standard_normal(self.values.shape)
        return observation.draw(self.signal, rng)

    def pseudo_observations(self) -> Array:
        """The cells on the scale of the signal, free of covariates and of the rows' own levels."""
        margins = self.prepared.observation
        return self.values if margins is None else margins.pseudo_observations(self.values)

    @cached_property
    def indicators(self) -> list[Array]:
        """For each category that lies wholly in the window, its stick-breaking indicators in order."""
        asked = (self.prepared.column_index[choice.asked] for choice in self.prepared.choices)
        return [own for own in asked if len(own) and (own >= 0).all()]

    def as_dummies(self, cells: Array) -> Array:
        """In place: a category's answers, or the chances of a yes, as its values, or their chances."""
        for own in self.indicators:
            left = np.ones(len(cells))
            for column in own:
                cells[:, column] = np.where(left == 0, 0, cells[:, column] * left)
                left = left - cells[:, column]
        return cells

    def as_row(self, cells: Array) -> Array:
        """Drawn or expected cells as the table would hold them: dummies, or shares of the total."""
        return self.as_dummies(self.prepared.closed(cells) if self._is_whole else cells)


def some_rows(count: int, most: int) -> Array:
    """All the rows, or a fixed random choice of about ``most``, in order."""
    most = max(most, FEWEST_SAMPLED_ROWS)
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, False))


def with_whole_categories(prepared: Prepared, columns: Array) -> Array:
    """These prepared columns and the other indicators of their categories, in increasing order."""
    index = prepared.column_index
    asked = (index[choice.asked] for choice in prepared.choices)
    return np.unique(np.concatenate([columns, *(own for own in asked if np.isin(own, columns).any())]))
