"""Each row as a point in a few dimensions, whatever the types of its columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS, Cloud
from ngsi.matrix.algebra.spectrum import Gram, noise_edge, visible_rank
from ngsi.matrix.columns.types import unwarp
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.prepare.prepared import Prepared

FEWEST, MOST = 10, 48
"""The components kept of a table that is too wide to keep whole."""
FILLING_ROUNDS = 6
GENTLEST_POWER, WIDEST_SPAN = 0.5, 2.3
"""A column is often skewed because it holds groups, and a logarithm would squeeze the far ones together. But
one that spans decades gets a power that leaves the logarithms of its bulk within the second of these."""


def eased_powers(prepared: Prepared, columns: Array, rows: Array) -> Array:
    """For some columns, from their cells in these rows. They matter only to those that are warped."""
    powers, warped = np.ones(len(columns)), prepared.types.power[columns] < GENTLEST_POWER
    if warped.any():
        cells = dense(prepared.values[rows])[:, columns[warped]]
        low, high = np.nanquantile(_relative(prepared, columns[warped], cells), [0.05, 0.95], 0)
        powers[warped] = np.fmin(GENTLEST_POWER, WIDEST_SPAN / np.log(high / low + 1e-9))
    return np.maximum(powers, 0.01)


def _relative(prepared: Prepared, columns: Array, cells: Array) -> Array:
    """Warped cells in their own units, over the column's typical value."""
    centre, power = prepared.centre[columns], prepared.types.power[columns]
    return unwarp(cells * prepared.scale[columns] + centre, power) / unwarp(centre, power)


def eased_cells(
    prepared: Prepared, columns: Array, powers: Array, values: Array, observation: Observation | None
) -> Array:
    """Some columns, on scales on which a cluster is roughly Gaussian, and free of covariates and depth."""
    cells, warped = values[:, columns], prepared.types.power[columns] < GENTLEST_POWER
    if observation is not None:
        observation = observation.take(slice(None), columns)
        if observation.exposed.all() and prepared.types.has_log_link.all():
            shifts = observation.latent(np.zeros(len(columns)))[0]
            return np.log1p(cells * np.exp(-shifts))
        # Shares have no level of their own to take out, and its estimate would follow the rarest part.
        cells = replace(observation, exposed=observation.exposed * ~warped).pseudo_observations(cells)
    cells[:, warped] = _relative(prepared, columns[warped], cells[:, warped]) ** powers[warped]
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
    variances: Array
    """Of all the components, over the most that independent columns would give."""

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
        variances = squares / (np.mean((centred / scale) ** 2) * noise_edge(count - 1, width) + 1e-12)
        return cls(centre, scale, axes, components, (axes.T * (rounding / scale**2)) @ axes, variances)

    @property
    def rank(self) -> int:
        return int(self.components.shape[1])

    def cloud(self, cells: Array) -> Cloud:
        return Cloud(self.standard(cells) @ self.axes, self.rounding)

    def standard(self, cells: Array) -> Array:
        gaps, standard = np.flatnonzero(np.isnan(cells)), (cells - self.centre) / self.scale
        standard.put(gaps, 0)
        for _ in range(FILLING_ROUNDS * bool(len(gaps))):
            standard.put(gaps, (standard @ self.components @ self.components.T).take(gaps))
        return standard


def _principal_axes(rows: Array) -> tuple[Array, Array]:
    gram = Gram(rows.T)
    squares = np.maximum(gram.squares, 1e-12)
    return squares, gram.sides(np.sqrt(squares[:MOST]))[0]


def _rounding(cells: Array) -> Array:
    """The variance that spreads each column's tied values evenly up to their neighbours."""
    rounding = np.zeros(cells.shape[1])
    for column in np.flatnonzero((np.diff(np.sort(cells.T)) == 0).any(axis=1)):
        levels, counts = np.unique(cells[~np.isnan(cells[:, column]), column], return_counts=True)
        if len(levels) > 1:
            rounding[column] = (counts - 1) @ np.gradient(levels) ** 2 / (12 * counts.sum())
    return rounding
