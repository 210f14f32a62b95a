"""``s(X)`` at the root: ``cell ~ N(offset, exp(2 x))``, with the log-scale ``x`` summed by quadrature."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import LOG_2PI, Array, evenly, normalise
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Path, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.observe.cells import NOISE_FLOOR, Cells
from ngsi.matrix.priors.base import under
from ngsi.matrix.priors.scale_mixture import unshrink

_NODES = np.linspace(-3.6, 4.8, 15)
_LOG_WEIGHTS = -0.5 * _NODES**2 - normalise(-0.5 * _NODES**2)[1]
_TABLE = np.linspace(-24, 24, 1537)

LEARNING_CELLS = 1_000_000


class LogNormalScales:
    """``x ~ N(0, exp(2 z))`` with ``z ~ N(0, spread)``, tabulated against ``log x²``."""

    def __init__(self, spread: float) -> None:
        log_scales = np.sqrt(spread) * _NODES
        precisions = np.exp(-2 * log_scales)
        logs = _LOG_WEIGHTS - log_scales - 0.5 * (np.exp(_TABLE)[:, None] * precisions + LOG_2PI)
        weights, self.log_density = normalise(logs)
        self.precision, self.log_scale = weights @ precisions, weights @ log_scales
        self.log_scale_squared = weights @ log_scales**2

    @staticmethod
    def look_up(log_squares: Array, *tables: Array) -> list[Array]:
        place = np.clip((log_squares - _TABLE[0]) / (_TABLE[1] - _TABLE[0]), 0, len(_TABLE) - 1.001)
        index = place.astype(np.intp)
        place -= index
        return [table.take(index) + np.diff(table).take(index) * place for table in tables]

    def density(self, squares: Array, centres: Array) -> Array:
        return self.look_up(np.log(squares) - 2 * centres, self.log_density)[0] - centres


class HeavyTailed(BlockFit):
    def __init__(self, block: Cells, fit_log_scales: Callable[[Cells], BlockFit] | None) -> None:
        self.block, self.fit_log_scales = block, fit_log_scales
        rows, columns = block.shape
        sample = self.sample = block.take(
            evenly(rows, max(200, LEARNING_CELLS // columns)), np.arange(columns)
        )
        counts = np.maximum(sample.counts, 1)
        self.offsets = _medians(sample)
        # Rounded data repeat their commonest value exactly, and must not earn an endless density for it.
        self.blur = sample.floor + 1e-4 * np.median(sample.spreads / counts)
        offset_variance = np.median(sample.spreads / counts) / counts / 4
        logs = 0.5 * np.log((sample.values - self.offsets) ** 2 + self.blur)
        # For standard normal x, log|x| has mean -0.635 and variance 1.234.
        self.centres = sample.masked(logs).sum(axis=0) / counts + 0.635
        self.spread = max(
            float(sample.masked((logs + 0.635 - self.centres) ** 2).sum() / counts.sum()) - 1.2, 0.05
        )
        for _ in range(4):
            scales = LogNormalScales(self.spread)
            squares = (sample.values - self.offsets) ** 2 + self.blur + offset_variance
            precision, first, second = scales.look_up(
                np.log(squares) - 2 * self.centres,
                scales.precision,
                scales.log_scale,
                scales.log_scale_squared,
            )
            total = sample.masked(precision).sum(axis=0) + 1e-9
            self.offsets = sample.masked(precision * sample.values).sum(axis=0) / total
            offset_variance = np.exp(2 * self.centres) / np.maximum(total, 1)
            self.expected = sample.masked(first)
            own = self.centres + self.expected.sum(axis=0) / counts * (self.spread + 0.6) / (
                self.spread + 0.1
            )
            self.spread = max(float(sample.masked(second).sum() / counts.sum()), 1e-3)
            sampling = (self.spread + 0.6) / counts
            self.level = float(own.mean())
            self.level_spread = max(float(own.var() - sampling.mean()), 1e-3)
            self.centres = self.level + (own - self.level) * self.level_spread / (
                self.level_spread + sampling
            )

    @cached_property
    def log_scales(self) -> Cells:
        sample = self.sample
        floor = np.full(sample.shape[1], NOISE_FLOOR)
        values = sample.masked(unshrink(self.expected, np.array(self.spread)))
        # As one object, they share their fits among the structures of the scales.
        return self.block.once(
            "log scales", lambda: Cells(values, sample.weights, sample.rows, sample.columns, floor)
        )

    @cached_property
    def dependence(self) -> BlockFit | None:
        return None if self.fit_log_scales is None else self.fit_log_scales(self.log_scales)

    def _rest(self, explained: Array) -> LogNormalScales:
        return LogNormalScales(max(self.spread - float(np.mean(explained)), 0.1 * self.spread))

    def score_rows(self, block: Cells) -> Array:
        model = self.dependence
        shifts, log_weights, explained = (
            BlockFit.quadrature_nodes(self, None, 0)
            if model is None
            else model.quadrature_nodes(block.rows, block.shape[0])
        )
        scales, squares = self._rest(explained), (block.values - self.offsets) ** 2 + self.blur
        scores = [
            block.masked(scales.density(squares, self.centres + shifts[:, index])).sum(axis=1)
            for index in range(len(log_weights))
        ]
        return normalise(np.transpose(scores) + log_weights)[1]

    def score_columns(self, block: Cells) -> Array:
        """A variational bound, with Gaussian posteriors for the column's offset and its mean log-scale."""
        shifts = (np.zeros(1) if self.dependence is None else self.dependence.row_levels())[:, None]
        scales, counts = self._rest(shifts.var()), np.maximum(block.counts, 1)
        offsets, blur = _medians(block), block.floor + np.median(self.blur - self.sample.floor)
        centres, offset_variance = np.full(len(counts), self.level), np.exp(2 * self.level) / counts
        level_variance = 1 / (1 / self.level_spread + 2 * counts)
        for step in range(6):
            squares = ((block.values - offsets) ** 2 + blur + offset_variance) * np.exp(2 * level_variance)
            if step == 5:
                break
            precision, first = scales.look_up(
                np.log(squares) - 2 * (centres + shifts), scales.precision, scales.log_scale
            )
            precision = block.masked(precision * np.exp(-2 * (centres + shifts)))
            total = precision.sum(axis=0) + 1e-9
            offsets, offset_variance = (precision * block.values).sum(axis=0) / total, 1 / total
            information = counts / (self.spread + 0.6)
            slope = (
                block.masked(first).sum(axis=0) / self.spread
                if self.spread > 0.1
                else np.log((precision * squares).sum(axis=0) / counts + 1e-9) * information / 2
            )
            centres = centres + (slope - (centres - self.level) / self.level_spread) / (
                information + 1 / self.level_spread
            )
        ratio = level_variance / self.level_spread
        level_cost = 0.5 * (ratio + (centres - self.level) ** 2 / self.level_spread - 1 - np.log(ratio))
        offset_entropy = 0.5 * (np.log(offset_variance * counts) + LOG_2PI + 1)
        bound = (
            block.masked(scales.density(squares, centres + shifts)).sum(axis=0) + offset_entropy - level_cost
        )
        return bound * (block.counts > 0)

    @property
    def variance(self) -> Array:
        return np.maximum(self.block.spreads / np.maximum(self.block.counts - 1, 1), self.blur)

    def row_model(self) -> RowModel:
        """Its tails are left to each column's warp."""
        return RowModel.independent(self.offsets, self.variance)

    def components(self, structure: Structure) -> dict[Path, Array]:
        if self.dependence is None:
            return {(0,): self.log_scales.values}
        return under(0, self.dependence.components(structure.children[0]))

    def diagnostics(self) -> dict[str, float]:
        return {} if self.dependence is None else self.dependence.diagnostics()

    def degeneracy(self) -> str:
        return "" if self.dependence is None else self.dependence.degeneracy()


def _medians(block: Cells) -> Array:
    if block.weights is None:
        return np.median(block.values, axis=0)
    ordered = np.sort(np.where(block.weights > 0, block.values, np.inf), axis=0)
    middle = ordered[(block.counts // 2).astype(int), np.arange(block.shape[1])]
    return np.where(block.counts > 0, middle, 0.0)
