"""The final fit of one structure, which covers every row and column."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array, Matrix
from ngsi.matrix.algebra.stacks import one_thread, threads
from ngsi.matrix.fit.depths import Fitted, row_model_with_depths, with_depths_detrended
from ngsi.matrix.fit.engine import Engine, fit_model
from ngsi.matrix.fit.extension import extend
from ngsi.matrix.fit.shaped import Shaped, Starts, as_clusters, fit_shaped, has_rank
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Product, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.independent import emission_for
from ngsi.matrix.models.smoothing import independent
from ngsi.matrix.models.tiles import Tiles
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.link import Link
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sample import sample
from ngsi.matrix.outcome import Summary
from ngsi.matrix.rules.base import CellRule
from ngsi.matrix.rules.registry import has_factors, root_rule, rule_at
from ngsi.matrix.starts.spectrum import iteration_work

POLISHING_ITERATIONS = 60
POLISHING_WORK = 1e10
"""Where EM is slow to settle, as with gaps, the final fit goes on, for about this many multiplications."""
LEG, LEAST_GAIN, SETBACK = 4, 0.002, 0.03
"""So many iterations must gain the first for each line if EM is to go on. Losing the second undoes them."""


@dataclass
class Fit:
    summary: Summary
    _model: BlockFit | Factors | Callable[[], BlockFit]
    """A structure without factors needs a model only for new rows, so that is fitted on demand."""

    @property
    def model(self) -> BlockFit | Factors:
        if callable(self._model):
            self._model = self._model()
        return self._model

    @property
    def is_ready(self) -> bool:
        """Whether ``row_model`` takes no further fit."""
        return not (callable(self._model) and isinstance(self.summary.structure, Product))

    def row_model(self) -> RowModel:
        if isinstance(self.summary.structure, Product):
            model = self.model
            return row_model_with_depths(model) if isinstance(model, Factors) else model.row_model()
        return RowModel.independent(
            self.summary.offsets, self.summary.observation or self.summary.noise_variance
        )


def fit_whole(
    values: Matrix,
    structure: Structure,
    *,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    steps: Array | None = None,
    observation: Observation | None = None,
    positions: Array | None = None,
    link: Link | None = None,
    hurry: bool = False,
    n_threads: int = 1,
    cold_start: bool | None = None,
    engine: Engine | None = None,
    sampled: tuple[Array, Array] | None = None,
    start: Starts | None = None,
) -> Fit:
    """Fit a structure. A large matrix gets its sizes and a start from a sample, then passes over all of it.

    ``cold_start`` settles whether it gets a cold start, and ``engine`` may hold earlier fits to the
    ``sampled`` rows and columns. With a ``start``, the structure's clusters of rows get shapes.
    """

    def summarise(innovations: Array, inner: Structure) -> Summary:
        return fit_whole(innovations, inner, seed=seed, sizes=sizes, positions=positions, hurry=hurry).summary

    def new_engine() -> Engine:
        block = Cells.sampled(values, steps, rows, columns, observation).placed(positions, link)
        return Engine(block, seed, sizes, starts_cold=None if cold_start is None else lambda _: cold_start)

    rows, columns = sampled or sample(values, seed, observation)
    tiles = Tiles(values, steps, observation, positions)
    try:
        with np.errstate(all="ignore"):
            if start is not None:
                with one_thread(), threads(n_threads):
                    shaped = fit_shaped(engine or new_engine(), structure, start.of_rows(rows))
                return _with_shapes(shaped, structure, tiles, hurry)
            if has_factors(structure):
                with one_thread(), threads(n_threads):
                    model = (engine or new_engine()).fit(structure)
                    assert isinstance(model, Factorisation)
                    if model.block.shape == values.shape:
                        model = model if hurry else polished(model)
                return _extended(model, structure, tiles, hurry)
            rule = rule_at(structure)
            own = partial(rule.summarise, inner=summarise) if isinstance(rule, CellRule) else independent
            summary = emission_for(observation).summarised(own, structure, tiles)
            return Fit(summary, partial(_fit_some_rows, structure, tiles, rows, seed, sizes))
    except NUMERICAL_FAILURES as error:
        raise InputError(f"{structure} cannot be fitted to this matrix: {error}.") from error


def _extended(model: Factorisation, structure: Structure, tiles: Tiles, hurry: bool) -> Fit:
    if model.block.shape == tiles.values.shape:
        model = _to_be_shown(model, structure)
        return Fit(model.summary(structure), model)
    factors, gaps = extend(model, structure, tiles, hurry)
    factors = _to_be_shown(factors, structure)
    return Fit(replace(factors.presented(structure), gap_variance=gaps), factors)


def _to_be_shown(factors: Fitted, structure: Structure) -> Fitted:
    """A rule that stands alone shows expected cells, where others show only how the columns differ."""
    return with_depths_detrended(factors) if root_rule(structure) else factors


def _with_shapes(shaped: Shaped, structure: Structure, tiles: Tiles, hurry: bool) -> Fit:
    if shaped.factors is None:
        return Fit(as_clusters(structure, shaped.rows, *shaped.everywhere(tiles)), shaped)
    fit = _extended(shaped.factors, structure, tiles, hurry)
    assert isinstance(factors := fit.model, Factors)
    if not has_rank(structure):
        fit.summary = as_clusters(structure, factors.row_model(), factors.codes, fit.summary.observation)
    return fit


def polished(model: Factorisation) -> Factorisation:
    if model.settled and not model.emission.settles_slowly:
        return model
    work = iteration_work(model.block.shape, model.size) + model.emission.cell_work * model.block.values.size
    most = int(np.clip(POLISHING_WORK / work, 1, POLISHING_ITERATIONS))
    return model.iterated(most, -np.inf) if model.emission.has_constant_sites else _watched(model, most)


def _watched(model: Factorisation, most: int) -> Factorisation:
    """After EM, for as long as its score rises.

    Where the factors all but determine a binary column, its loadings grow without end, and in time the steps
    overshoot.
    """
    if most <= LEG:
        return model.iterated(most, -np.inf)
    score = model.training_score()
    for _ in range(most // LEG):
        further = model.iterated(LEG, -np.inf)
        gain = ((reached := further.training_score()) - score) / max(model.block.shape)
        if gain > -SETBACK:
            model, score = further, reached
        if model.settled or not gain > LEAST_GAIN:
            break
    return model


def _fit_some_rows(
    structure: Structure, tiles: Tiles, rows: Array, seed: int, sizes: Mapping[str, int] | None
) -> BlockFit:
    with np.errstate(all="ignore"):
        return fit_model(structure, tiles.block(rows, tiles.columns), seed, sizes)
