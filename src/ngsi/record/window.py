"""Some rows and columns of a fit, small enough to hold dense, whatever the columns' types."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.outcome import Summary
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.types import ColumnTypes, unwarp


class Window:
    """Cells are in prepared units, unless a method says linear: the input's, but for a shift and a factor."""

    def __init__(
        self, prepared: Prepared, summary: Summary, rows: Array, columns: Array | None = None
    ) -> None:
        self.rows = rows
        self.columns = columns = np.arange(len(prepared.columns)) if columns is None else columns
        self.values: Array = (
            prepared.values[np.ix_(rows, columns)]
            if isinstance(prepared.values, np.ndarray)
            else dense(prepared.values[rows][:, columns])
        )
        self.signal = summary.signal(rows, columns)

        def narrowed(observation: Observation | None) -> Observation | None:
            return None if observation is None else observation.take(rows, columns)

        self.prepared = replace(
            prepared,
            values=self.values,
            columns=prepared.columns[columns],
            centre=prepared.centre[columns],
            scale=prepared.scale[columns],
            steps=prepared.steps[columns],
            types=ColumnTypes(**{name: own[columns] for name, own in vars(prepared.types).items()}),
            observation=narrowed(prepared.observation),
            row_divisors=None if prepared.row_divisors is None else prepared.row_divisors[rows],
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
        if len(own := prepared.types.warped):
            centre, power = prepared.centre[own], prepared.types.power[own]
            found[:, own] = unwarp(found[:, own] * prepared.scale[own] + centre, power) / unwarp(
                centre, power
            )
        return found

    def expected(self) -> Array:
        """In linear units."""
        return np.array(self.prepared.moments(self.summary, self.signal, rows=slice(None))[0])

    def expected_without_structure(self) -> Array | None:
        """What covariates and the rows' own levels give alone, in linear units; None if there are none."""
        margins = self.prepared.observation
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

    def redrawn(self, rng: np.random.Generator) -> Array:
        """The same signal with fresh noise."""
        if (observation := self.summary.observation) is None:
            return self.signal + self.noise_std * rng.standard_normal(self.values.shape)
        return observation.draw(self.signal, rng)

    def sightings(self) -> Array:
        """The cells on the scale of the signal, free of covariates and of the rows' own levels."""
        margins = self.prepared.observation
        return self.values if margins is None else margins.sightings(self.values)

    @cached_property
    def questions(self) -> list[Array]:
        """For each category that lies wholly in the window, its yes-or-no questions in order."""
        asked = (self.prepared.column_index[choice.asked] for choice in self.prepared.choices)
        return [own for own in asked if len(own) and (own >= 0).all()]

    def as_dummies(self, cells: Array) -> Array:
        """In place: a category's answers, or the chances of a yes, as its values, or their chances."""
        for own in self.questions:
            left = np.ones(len(cells))
            for column in own:
                cells[:, column] = np.where(left == 0, 0, cells[:, column] * left)
                left = left - cells[:, column]
        return cells


def with_whole_categories(prepared: Prepared, columns: Array) -> Array:
    """These prepared columns and the other questions of their categories, in increasing order."""
    index = prepared.column_index
    asked = (index[choice.asked] for choice in prepared.choices)
    return np.unique(np.concatenate([columns, *(own for own in asked if np.isin(own, columns).any())]))
