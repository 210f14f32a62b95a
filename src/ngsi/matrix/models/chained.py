"""``CX+G`` and ``XC'+G`` at the root: neighbours predict each cell, and ``X`` models the innovations.

Filtering is a change of variables, so each density is that of ``X`` times a Jacobian. A new series is
scored by its one-step errors. A new cross-section is scored by its errors given both sides.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ngsi.matrix.algebra.arrays import LOG_2PI, Array, evenly
from ngsi.matrix.algebra.autoregression import (
    NO_FURTHER_ORDER,
    NO_ORDER,
    Autoregression,
    fit_each,
    fit_shared,
    lag_correlations,
)
from ngsi.matrix.algebra.positions import fixed_traits
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import G, Path, Product, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.observe.cells import Cells, Derived
from ngsi.matrix.priors.base import least_of, under
from ngsi.matrix.priors.chain import Drift
from ngsi.matrix.starts.spectrum import decompose

COMMON_SAMPLE, COMMON_CELLS, FEWEST_SERIES = 1000, 50_000, 24
LONGEST_STRETCH = 20_000
MOST_TIED_COLUMNS = 500
"""A new row with gaps costs the cube of the columns that a chain ties."""


def shared_chain(
    centred: Callable[[tuple[slice, Array]], tuple[Array, Array]],
    shape: tuple[int, int],
    positions: Array,
    offsets: bool,
) -> tuple[Autoregression, float]:
    """One chain for series that run down the rows. ``centred`` gives the values and weights of a part."""
    # Two parameters need only so many series, and so much of each.
    stretch, some = slice(LONGEST_STRETCH), evenly(shape[1], max(FEWEST_SERIES, 6000 // shape[0]))
    values, weights = centred((stretch, some))
    # A chain that hardly moves would predict such a column perfectly, whatever it did to the others.
    if (fixed := fixed_traits(values, weights, positions[stretch])).any() and not fixed.all():
        values, weights = centred((stretch, some[~fixed]))
    return fit_shared(values, weights, positions[stretch], offsets)


class _Chained(BlockFit):
    axis: str
    child: int

    def __init__(
        self, block: Cells, fit: Callable[[Structure, Cells], BlockFit], steps: Structure, factored: bool
    ) -> None:
        self.block, self.fit, self.fit_innovations, self.factored = block, fit, partial(fit, steps), factored
        self.chain, self.advantage = self._once("chain", self._fit_chain)

    def _once(self, name: str, make: Callable[[], Derived]) -> Derived:
        """All chains along one axis of a block filter it alike, whatever they make of the innovations."""
        return self.block.once((self.axis, name), make)

    def _fit_chain(self) -> tuple[Autoregression, float]:
        values, weights, positions = self._series(self.block, self.block.centred())

        def centred(index: tuple[slice, Array]) -> tuple[Array, Array]:
            return values[index], weights[index if weights.shape[1] > 1 else index[0]]

        return shared_chain(centred, values.shape, positions, self.axis == "row")

    def _turn(self, cells: Array) -> Array:
        """Lay the chain down the rows, or back."""
        return cells if self.axis == "row" else cells.T

    def _series(self, block: Cells, values: Array) -> tuple[Array, Array, Array]:
        values = self._turn(values)
        weights = np.ones((len(values), 1)) if block.weights is None else self._turn(block.weights)
        positions = block.rows if self.axis == "row" else block.columns
        assert positions is not None
        return values, weights, positions

    def _interpolated(self, positions: Array | None, count: int) -> tuple[Array, Array]:
        return self._predicted(partial(Autoregression.interpolate, wanted=positions, count=count))

    def _fit_common(self) -> tuple[Array, Array, Autoregression, Autoregression] | None:
        """The signals that many series share, their directions, a chain for each, and one for the rest.

        When the steps have factors, these signals stand far higher above the noise than the rest, and need
        less smoothing. One filter for all would suit neither.
        """
        block = self.block
        rows, columns = block.shape
        if self.axis == "row":
            part = block.take(evenly(rows, COMMON_SAMPLE), np.arange(columns))
        else:
            part = block.take(np.arange(rows), evenly(columns, COMMON_SAMPLE))
        if min(part.shape) > COMMON_SAMPLE:
            return None
        spectrum = decompose(part)
        left = spectrum.left[:, : max(spectrum.rank, 1)]
        directions = np.linalg.qr(spectrum.filled.T @ left)[0] if self.axis == "row" else left
        values, weights, positions = self._series(block, block.centred())
        if block.weights is not None:
            values = values + (1 - weights) * self.chain.bridge(values, weights, positions)[0]
        signals = values @ directions
        chains = fit_each(signals, np.ones((len(signals), 1)), positions)[0]
        some = evenly(values.shape[1], max(FEWEST_SERIES, COMMON_CELLS // len(values)))
        seen = weights[:, some] if weights.shape[1] > 1 else weights
        rest = fit_shared((values[:, some] - signals @ directions[some].T) * seen, seen, positions, False)[0]
        return signals, directions, chains, rest

    def _predicted(self, predict: Callable[..., tuple[Array, Array]]) -> tuple[Array, Array]:
        """Apply ``Autoregression.bridge`` or ``interpolate`` to the training block."""
        values, weights, positions = self._series(self.block, self.block.centred())
        mean, variance = predict(self.chain, values, weights, positions)
        if self.factored and (common := self._once("common", self._fit_common)):
            signals, directions, chains, rest = common
            mean += predict(rest, (values - signals @ directions.T) * weights, weights, positions)[0]
            mean += predict(chains, signals, np.ones((len(signals), 1)), positions)[0] @ directions.T
            # Estimated directions leak one series' noise into the others, so the two are averaged.
            mean /= 2
        return self._turn(mean), self._turn(np.sqrt(variance + self.chain.noise))

    def _innovations(self, block: Cells, values: Array) -> Cells:
        return replace(block.holding(values), floor=block.floor / (1 + self.chain.noise))

    def _one_step(self, block: Cells) -> tuple[Cells, Array]:
        raise NotImplementedError

    @cached_property
    def series_model(self) -> BlockFit:
        return self.fit_innovations(self._once("steps", lambda: self._one_step(self.block)[0]))

    @cached_property
    def section_model(self) -> BlockFit:
        def errors() -> Cells:
            mean, spread = self._predicted(Autoregression.bridge)
            return self._innovations(self.block, (self.block.centred() - mean) / spread)

        return self.fit_innovations(self._once("factored errors" if self.factored else "errors", errors))

    def row_levels(self) -> Array:
        mean, spread = self._predicted(Autoregression.bridge)
        own = self.block.masked((1 - self.chain.noise / spread**2) * (self.block.centred() - mean))
        return np.asarray((mean + own).mean(axis=1))

    def row_model(self) -> RowModel:
        """A row without its neighbours has the factors that the levels show."""
        factors = self.fit(Product(G, G), self.block)
        return (self.fit(G, self.block) if factors.degeneracy() else factors).row_model()

    def components(self, structure: Structure) -> dict[Path, Array]:
        return under(self.child, self.series_model.components(structure.children[self.child]))

    def diagnostics(self) -> dict[str, float]:
        found = self.series_model.diagnostics()
        steps = {"step_order_advantage": found.pop("order_advantage")} if "order_advantage" in found else {}
        return least_of(found, steps, {"order_advantage": self.advantage})

    def degeneracy(self) -> str:
        return self.series_model.degeneracy().replace(NO_ORDER, NO_FURTHER_ORDER)


class DownRows(_Chained):
    axis, child = "row", 1

    def _one_step(self, block: Cells) -> tuple[Cells, Array]:
        errors, log_jacobian = self.chain.contrasts(*self._series(block, block.values))
        weights = None
        if block.weights is not None:
            weights = (block.weights * (np.cumsum(block.weights, axis=0) > 1))[1:]
        assert block.rows is not None
        shorter = replace(block, weights=weights, rows=block.rows[1:])
        return self._innovations(shorter, errors[1:]), log_jacobian

    def score_rows(self, block: Cells) -> Array:
        mean, spread = self._interpolated(block.rows, block.shape[0])
        innovations = self._innovations(block, (block.values - self.block.means - mean) / spread)
        log_spread = block.masked(np.broadcast_to(np.log(spread), block.shape))
        return self.section_model.score_rows(innovations) - log_spread.sum(axis=1)

    def score_columns(self, block: Cells) -> Array:
        innovations, log_jacobian = self._one_step(block)
        # The model of the innovations ignores their mean, so that last coordinate needs a density of its own.
        variance = (
            innovations.spreads + np.median(self.block.spreads) / self.block.shape[0] * 1e-3 + 1e-12
        ) / (np.maximum(innovations.counts - 1, 1))
        drift = -0.5 * (innovations.counts * innovations.means**2 / variance + np.log(variance) + LOG_2PI)
        return self.series_model.score_columns(innovations) + log_jacobian + drift * (innovations.counts > 0)

    def row_model(self) -> RowModel:
        found, cells = super().row_model(), self.block.centred()
        codes = cells @ np.linalg.pinv(found.loadings).T
        persistence = lag_correlations(self.block.masked(cells - codes @ found.loadings.T), 1)
        prior = Drift.like(codes, *found.prior.moments()) if codes.shape[1] else found.prior
        return replace(found, prior=prior, noise_persistence=persistence)

    def quadrature_nodes(self, positions: Array | None, count: int) -> tuple[Array, Array, Array]:
        explained = self._predicted(Autoregression.bridge)[0].var(axis=0)
        return (
            self._interpolated(positions, count)[0][:, None],
            np.zeros(1),
            explained * (positions is not None),
        )


class AlongColumns(_Chained):
    axis, child = "column", 0

    def _one_step(self, block: Cells) -> tuple[Cells, Array]:
        errors, log_jacobian = self.chain.innovations(*self._series(block, block.values - self.block.means))
        return self._innovations(block, errors.T), log_jacobian

    def row_model(self) -> RowModel:
        """A row is a linear function of its one-step errors."""
        if (width := self.block.shape[1]) > MOST_TIED_COLUMNS:
            return super().row_model()
        inner = self.series_model.row_model()
        summing = np.linalg.inv(
            self.chain.innovations(np.eye(width), np.ones((width, 1)), self.block.columns)[0]
        )
        tied = summing @ np.column_stack([inner.nuisance, np.diag(np.sqrt(inner.observation.noise))])
        # Half of the least variance in any direction is noise, and the rest is what the columns share.
        variances, axes = np.linalg.eigh(tied @ tied.T)
        offsets, noise = (
            self.block.means + summing @ inner.observation.offsets,
            np.full(width, variances[0] / 2),
        )
        return RowModel.of(
            inner.prior, summing @ inner.loadings, offsets, noise, axes * np.sqrt(variances - noise)
        )

    def score_rows(self, block: Cells) -> Array:
        innovations, log_jacobian = self._one_step(block)
        return self.series_model.score_rows(innovations) + log_jacobian

    def score_columns(self, block: Cells) -> Array:
        mean, spread = self._interpolated(block.columns, block.shape[1])
        # One spread for a whole column keeps its offset a constant, which the contrasts then remove.
        spread = spread.mean(axis=0)
        scores = self.section_model.score_columns(self._innovations(block, (block.values - mean) / spread))
        return scores - np.maximum(block.counts - 1, 0) * np.log(spread)
