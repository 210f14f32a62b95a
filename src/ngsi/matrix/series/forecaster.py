"""What forecasts some series from its last states, and the bank of smoothers that does so."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series import smoothers
from ngsi.saved import Saved

FAR_AHEAD = 24
"""The horizon up to which a state's effect is weighed."""


class Forecaster(Saved, ABC):
    @abstractmethod
    def ahead(self, horizon: int) -> tuple[Array, Array]:
        """The means, (horizon, units, columns), and how the variance of their errors should grow."""

    @abstractmethod
    def after(self, series: Array, skipped: int) -> Forecaster:
        """Once it has seen further steps. ``skipped`` lie before them: under 0 if some come again."""

    def coarsened(self, steps: Array) -> Forecaster:
        """With each state rounded, which moves forecasts by less than these ``steps``, (units, columns).

        A lag is a row, and so is the level of a quick smoother. A saved model must not hold them.
        """
        return self


def on_grid(states: Array, steps: Array, effects: Array | float = 1.0) -> Array:
    """The less effect a state has on the forecasts, the less is kept of it."""
    steps = np.maximum(steps, 1e-12) / np.maximum(effects, 1e-6)
    return np.asarray(np.rint(states / steps) * steps)


@dataclass(frozen=True)
class Bank(Forecaster, saved_as="bank of smoothers"):
    """A few smoothers for each column, with their weights. The columns are the last axis of every array."""

    settings: Array
    weights: Array
    states: Array
    seasons: Array
    counts: Array
    typical_change: Array
    length: int

    def of_columns(self, columns: Array) -> Bank:
        arrays = {name: own[..., columns] for name, own in self.state().items() if name != "length"}
        return replace(self, **arrays)

    def ahead(self, horizon: int) -> tuple[Array, Array]:
        settings = smoothers.Settings(*self.settings)
        mean = smoothers.ahead(self.states[None], self.seasons[None], settings, self.weights, horizon)[0]
        growth = smoothers.growth(settings, len(self.seasons), self.length, horizon)
        return mean, (growth * self.weights).sum(axis=1)

    def coarsened(self, steps: Array) -> Bank:
        (mean, level, slope), shares = self.states, np.sqrt(self.weights)
        reach = sum(smoothers.Settings(*self.settings).damping ** at for at in range(FAR_AHEAD))
        states = [mean, on_grid(level, steps, shares), on_grid(slope, steps, shares * reach)]
        return replace(self, states=np.array(states), seasons=on_grid(self.seasons, steps, shares))

    def after(self, series: Array, skipped: int) -> Bank:
        states, seasons = self.states.copy(), np.roll(self.seasons, -skipped, axis=0)
        # Steps that come again are met from where the level then was, or the seam would pass for a fall.
        states[1] += min(skipped, 0) * states[2]
        start, steps = smoothers.LastStates(states, seasons, self.counts, self.typical_change), len(series)
        settings, last = smoothers.Settings(*self.settings), np.array([steps - 1])
        run = smoothers.run(series, settings, len(seasons), np.zeros(steps), last, start)
        counts = self.counts + (~np.isnan(series)).sum(axis=0)
        return replace(
            self, states=run.states[0], seasons=run.seasons[0], counts=counts, length=self.length + steps
        )
