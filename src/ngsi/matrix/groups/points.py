"""Each row as a point in a few dimensions, whatever the types of its columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS, Cloud
from ngsi.matrix.algebra.spectrum import both_sides, gram_spectrum, is_near_detection, visible_rank
from ngsi.matrix.columns.types import unwarp
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.prepare.prepared import Prepared

FEWEST, MOST = 10, 48
"""The components kept of a table that is too wide to keep whole."""
FILLING_ROUNDS = 6
GENTLEST_POWER = 0.5
"""A column is often skewed because it holds groups, and a logarithm would squeeze the far ones together."""


def eased_cells(prepared: Prepared, columns: Array, values: Array, observation: Observation | None) -> Array:
    """Some columns, on scales on which a cluster is roughly Gaussian, and free of covariates and depth."""
    cells, warped = values[:, columns], prepared.types.power[columns] < GENTLEST_POWER
    if observation is not None:
        observation = observation.take(slice(None), columns)
        if observation.exposed.all() and prepared.types.has_log_link.all():
            shifts = observation.latent(np.zeros(len(columns)))[0]
            return np.log1p(cells * np.exp(-shifts))
        # Shares have no level of their own to take out, and its estimate would follow the rarest part.
        cells = replace(observation, exposed=observation.exposed * ~warped).pseudo_observations(cells)
    own = columns[warped]
    given = unwarp(cells[:, warped] * prepared.scale[own] + prepared.centre[own], prepared.types.power[own])
    cells[:, warped] = (given / unwarp(prepared.centre[own], prepared.types.power[own])) ** GENTLEST_POWER
    return cells


@dataclass(frozen=True)
class Projection:
    """Points are ``(cells - centre) / scale @ axes``, with gaps filled from the leading components."""

    centre: Array
    scale: Array
    axes: Array
    components: Array
    """Scaled so that ``components @ components.T`` keeps what of a row is signal."""
    rounding: Array
    low_signal_to_noise: bool
    """Whether noise may hide many of the table's directions."""

    @classmethod
    def of(cls, cells: Array) -> Projection:
        """``cells`` have NaN for gaps."""
        (count, width), seen = cells.shape, np.maximum((~np.isnan(cells)).sum(axis=0), 1)
        centre = np.nansum(cells, axis=0) / seen
        centred, rounding = np.nan_to_num(cells - centre), _rounding(cells)
        # Half a step is added to the spread, or a rare level would lie far from everything.
        scale = np.sqrt((centred**2).sum(axis=0) / seen + 3 * rounding + 1e-12)
        squares, axes = _principal_axes(centred / scale)
        rank = int(np.clip(visible_rank(squares, count - 1, width), 1, axes.shape[1]))
        noise = squares[rank:].sum() / max(min(count - 1, width) - rank, 1)
        components = axes[:, :rank] * np.sqrt(np.maximum(1 - noise / squares[:rank], 0))
        axes = (
            np.eye(width)
            if width <= MOST_DIMENSIONS
            else axes[:, : min(max(rank, FEWEST), max(count // 4, 2))]
        )
        noisy = is_near_detection(squares[0] / noise * max(count, width), count, width, policy.LOW_SNR)
        return cls(centre, scale, axes, components, (axes.T * (rounding / scale**2)) @ axes, noisy)

    @property
    def rank(self) -> int:
        return int(self.components.shape[1])

    def cloud(self, cells: Array) -> Cloud:
        gaps, standard = np.flatnonzero(np.isnan(cells)), (cells - self.centre) / self.scale
        standard.put(gaps, 0)
        for _ in range(FILLING_ROUNDS * bool(len(gaps))):
            standard.put(gaps, (standard @ self.components @ self.components.T).take(gaps))
        return Cloud(standard @ self.axes, self.rounding)


def _principal_axes(rows: Array) -> tuple[Array, Array]:
    squares, vectors = gram_spectrum(rows.T)
    squares = np.maximum(squares, 1e-12)
    return squares, both_sides(rows.T, vectors[:, :MOST], np.sqrt(squares[:MOST]))[0]


def _rounding(cells: Array) -> Array:
    """The variance that spreads each column's tied values evenly up to their neighbours."""
    rounding = np.zeros(cells.shape[1])
    for column, values in enumerate(cells.T):
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if 1 < len(levels) < counts.sum():
            rounding[column] = (counts - 1) @ np.gradient(levels) ** 2 / (12 * counts.sum())
    return rounding
