"""Extends the factors of typed cells from a sample to every column, and then to every row."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, variances_along
from ngsi.matrix.fit.extension import gathered, kept, widened
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.models.tiles import SHORTEST_RUN, GapValues, Tiles, cut
from ngsi.matrix.models.typed import TypedFactorisation, typed_columns, typed_rows
from ngsi.matrix.rules.registry import ordered_axes

TILE_CELLS = 120_000
"""A site needs a dozen arrays of this size, which should stay in the processor's cache."""
ROUNDS = 3


def extend_typed(
    model: TypedFactorisation, structure: Structure, tiles: Tiles
) -> tuple[TypedFactorisation, Array | None]:
    """The factors of the whole matrix, and the variance of each gap's signal."""
    ordered = ordered_axes(structure)
    if model.block.shape[1] < len(tiles.columns):
        model = _all_columns(model, tiles, "column" in ordered)
    gaps = GapValues(tiles) if tiles.gaps_by_row.any() else None
    runs = cut(tiles.rows, max(TILE_CELLS // len(tiles.columns), SHORTEST_RUN if "row" in ordered else 8))
    found, exposures, fitted = [], [], model.sites.observation
    for run in runs:
        rows = widened(run, len(tiles.rows), "row" in ordered)
        data, own = tiles.block(rows, tiles.columns), np.searchsorted(rows, run)
        assert data.observation is not None
        sites, _, codes = typed_rows(
            model, data, fitted.for_rows(data.observation), model.left.fitted, ROUNDS
        )
        codes = codes.take(own)
        if gaps is not None and data.weights is not None:
            gaps.put(run, data.weights[own] == 0, variances_along(codes.covariance, model.loadings.mean))
        found.append(kept(codes, False))
        exposures.append(sites.observation.exposure[own])
    assert tiles.observation is not None
    fitted = replace(fitted, design=tiles.observation.design, exposure=np.concatenate(exposures))
    whole = replace(model, codes=gathered(found, runs), sites=replace(model.sites, observation=fitted))
    return whole, None if gaps is None else gaps.values


def _all_columns(model: TypedFactorisation, tiles: Tiles, ordered: bool) -> TypedFactorisation:
    rows, sampled = model.block.rows, model.sites.observation
    assert rows is not None and tiles.observation is not None
    runs = cut(tiles.columns, max(TILE_CELLS // len(rows), SHORTEST_RUN if ordered else 8))
    found, numbers = [], []
    for run in runs:
        columns = widened(run, len(tiles.columns), ordered)
        data, own = tiles.block(rows, columns), np.searchsorted(columns, run)
        assert data.observation is not None
        sites, _, loadings, offsets = typed_columns(
            model, data, data.observation.for_rows(sampled), model.right.fitted
        )
        found.append(kept(loadings.take(own), False))
        numbers.append(np.vstack([offsets, sites.observation.noise, sites.observation.effects])[:, own])
    offsets, noise, *effects = np.concatenate(numbers, axis=1)
    fitted = replace(
        tiles.observation.with_noise(noise).for_rows(sampled),
        effects=np.reshape(effects, (-1, len(noise))),
        exposure_spread=sampled.exposure_spread,
    )
    ones, sites = np.ones(len(noise)), replace(model.sites, observation=fitted)
    return replace(
        model, loadings=gathered(found, runs), offsets=offsets, noise=ones, predictive_noise=ones, sites=sites
    )
