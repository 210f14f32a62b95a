"""Extends the factors of typed cells from a sample to every column, and then to every row."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dense, variances_along
from ngsi.matrix.fit.extension import gathered, kept, widened
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.models.tiles import SHORTEST_RUN, GapValues, Tiles, cut
from ngsi.matrix.models.typed import MOST_ROUNDS, TypedFactorisation, typed_columns, typed_rows
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.rules.registry import ordered_axes

TILE_CELLS = 120_000
"""A site needs a dozen arrays of this size, which should stay in the processor's cache."""
ROUNDS = 3
VISITED_CELLS = 75_000_000
"""A likelihood must visit a sparse matrix's zeros too, so past this many, rows go by the fullest columns."""


def extend_typed(
    model: TypedFactorisation, structure: Structure, tiles: Tiles
) -> tuple[TypedFactorisation, Array | None]:
    """The factors of the whole matrix, and the variance of each gap's signal."""
    ordered, sampled = ordered_axes(structure), model.block.columns
    # The sampled columns bring each row near its answer, so that one visit to the rest is enough.
    rows, gaps = _all_rows(model, tiles, sampled, "row" in ordered, None)
    if len(sampled) == len(tiles.columns):
        return rows, gaps
    whole = _all_columns(model, tiles, "column" in ordered)
    most = len(tiles.columns) if tiles.dense else max(VISITED_CELLS // len(tiles.rows), len(sampled))
    fullest = np.sort(np.argsort(-whole.offsets, kind="stable")[:most])
    rows, gaps = _all_rows(_in_columns(whole, fullest), tiles, fullest, "row" in ordered, rows)
    sites = replace(whole.sites, observation=whole.sites.observation.for_rows(rows.sites.observation))
    return replace(whole, codes=rows.codes, sites=sites), gaps


def _in_columns(model: TypedFactorisation, columns: Array) -> TypedFactorisation:
    sites = replace(model.sites, observation=model.sites.observation.take(slice(None), columns))
    ones = np.ones(len(columns))
    return replace(
        model,
        loadings=model.loadings.take(columns),
        offsets=model.offsets[columns],
        noise=ones,
        predictive_noise=ones,
        sites=sites,
    )


def _all_rows(
    model: TypedFactorisation, tiles: Tiles, columns: Array, ordered: bool, near: TypedFactorisation | None
) -> tuple[TypedFactorisation, Array | None]:
    assert tiles.observation is not None
    gaps = GapValues(tiles) if len(columns) == len(tiles.columns) and tiles.gaps_by_row.any() else None
    runs = cut(tiles.rows, max(TILE_CELLS // len(columns), SHORTEST_RUN if ordered else 8))
    # Shapes are tight, so a code that has not settled falls into the wrong one.
    rounds = MOST_ROUNDS if model.left.ungrouped() else ROUNDS
    fitted = model.sites.observation.for_rows(tiles.observation if near is None else near.sites.observation)
    found, exposures = [], []
    for run in runs:
        rows = widened(run, len(tiles.rows), ordered)
        own, start = np.searchsorted(rows, run), None if near is None else near.codes.take(rows)
        data = replace(Cells.of(dense(tiles.cells(rows, columns))), rows=rows)
        sites, _, codes = typed_rows(
            model, data, fitted.in_rows(rows), model.left.fitted, 1 if start else rounds, start
        )
        codes = codes.take(own)
        if gaps is not None and data.weights is not None:
            gaps.put(run, data.weights[own] == 0, variances_along(codes.covariance, model.loadings.mean))
        found.append(kept(codes, False))
        exposures.append(sites.observation.exposure[own])
    sites = replace(model.sites, observation=replace(fitted, exposure=np.concatenate(exposures)))
    return replace(model, codes=gathered(found, runs), sites=sites), None if gaps is None else gaps.values


def _all_columns(model: TypedFactorisation, tiles: Tiles, ordered: bool) -> TypedFactorisation:
    rows, sampled = tiles.rows_of(model.block), model.sites.observation
    assert tiles.observation is not None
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
