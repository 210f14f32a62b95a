"""Multiple imputation by the engine alone, in Amelia's way: a peer for ``benchmarks.pooling``.

Each draw refits a ``RowModel`` to resampled rows, and takes the gaps from its ``condition``.
It shows why ngsi has a sampler instead: refitting the pick covers too little, and full rank is far slower.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import ngsi
from ngsi.matrix.augmentation.regressions import likeness
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.generative.posterior import observed
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.model.distribution import Distribution
from ngsi.record.modelling import training_rows

FIRST_ITERATIONS, ITERATIONS = 15, 6


def picks(record, cells: np.ndarray, rng: np.random.Generator) -> Iterator[RowModel]:
    """The pick's own structure and sizes, with its priors."""
    prepared, summary = record.prepared, record.summary
    while True:
        rows = rng.integers(len(cells), size=len(cells))
        own = prepared.observation and prepared.observation.in_rows(prepared.row_index[rows])
        setting = {"sizes": summary.sizes, "steps": prepared.steps, "observation": own, "hurry": True}
        yield fit_whole(cells[rows], summary.structure, **setting).row_model()


def covariances(record, cells: np.ndarray, rng: np.random.Generator) -> Iterator[RowModel]:
    """Full rank and no prior, warm-started, on rows that are weighted as the sampler's are."""
    width, gaps = cells.shape[1], np.isnan(cells)
    margins = record.prepared.observation or Observation.gaussian(np.zeros(width), np.ones(width))
    sharp = margins.with_noise(margins.by_column(lambda kind: kind.least_noise))
    complete = (cells - cells.mean(axis=0))[:, ~gaps.any(axis=0)] / cells.std(axis=0)[~gaps.any(axis=0)]
    tilt = likeness(np.column_stack([np.ones(len(cells)), complete]), gaps[:, gaps.sum(axis=0).argmax()])
    tilt = np.ones(len(cells)) if tilt is None else tilt

    def iterated(model: RowModel, weights: np.ndarray, count: int) -> RowModel:
        weights = weights / weights.sum()
        for _ in range(count):
            means, spreads = model.condition(cells).cases[0].found.posterior.moments()
            covariance = np.cov(means.T, aweights=weights, ddof=0) + np.tensordot(weights, spreads, 1)
            prior = Gaussian((weights @ means)[:width], covariance[:width, :width], "full")
            model = replace(model, prior=prior)
        return model

    start = Gaussian(margins.offsets, np.diag(margins.by_column(lambda kind: kind.latent_variance)), "full")
    best = iterated(RowModel.of(start, np.eye(width), np.zeros(width), sharp), tilt, FIRST_ITERATIONS)
    while True:
        yield iterated(best, tilt * rng.exponential(size=len(cells)), ITERATIONS)


REFITS = {"pick": picks, "full-rank": covariances}


def engine_draws(found: ngsi.Result, given: np.ndarray, refit: str, draws: int) -> list[np.ndarray]:
    record, rng, tables = found._record, np.random.default_rng(0), []
    prepared = record.prepared
    cells = training_rows(prepared, np.arange(len(prepared.rows))).cells[prepared.row_index]
    for _, model in zip(range(draws), REFITS[refit](record, cells, rng), strict=False):
        latent = model.condition(cells).drawn_codes(1, rng)[0] @ model.loadings.T + model.observation.offsets
        drawn = observed(model.observation, latent, rng.standard_normal(latent.shape))
        drawn, table = Distribution(prepared.encoding, model)._linear_rows(drawn), given.copy()
        table[:, prepared.columns] = prepared.to_units(drawn)
        tables.append(np.where(np.isnan(given), table, given))
    return tables
