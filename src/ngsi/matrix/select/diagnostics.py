"""Measures what the Judge wants to know of a table and of its candidates. Nothing here decides.

Each public property is a diagnostic of that name.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.fit.whole import polished
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.groups.diagnostics import ClusterDiagnostics, FeatureDiagnostics
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.comparison import gain
from ngsi.matrix.judge.margins import baseline_of
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.independent import emission_for
from ngsi.matrix.observe.continuous import Continuous
from ngsi.matrix.outcome import Diagnostic, diagnostic
from ngsi.matrix.select.tasks import Problem, score_with


def measured(name: str, *sources: object) -> Diagnostic:
    """From the first of the sources that has a property of this name."""
    with np.errstate(all="ignore"):
        return diagnostic(getattr(next(own for own in sources if hasattr(type(own), name)), name))


class TableDiagnostics:
    """Of the block that is searched. Those of its rows' groups are the ``GroupFinder``'s."""

    def __init__(self, problem: Problem) -> None:
        self._block, self._engine = problem.folds.block, problem.engine(0)[0]

    @property
    def training_columns(self) -> int:
        return self._engine.block.shape[1]

    @property
    def rank(self) -> int:
        """The directions that stand above the noise."""
        return self._engine.spectrum.rank

    @property
    def below_detection(self) -> bool:
        """Whether even the strongest of them barely does."""
        return self._engine.spectrum.is_near_detection

    @property
    def spiky_share(self) -> float:
        """Of the columns, those in which most cells hold one value that no likelihood accounts for."""
        block = emission_for(self._block.observation).normal_scores(self._block)
        cells = block.centred()
        squares = cells * cells
        kurtosis = block.counts * (squares * squares).sum(axis=0) / (squares.sum(axis=0) ** 2 + 1e-300)
        tied = block.masked(block.values == np.median(block.values, axis=0)).sum(axis=0) > 0.4 * block.counts
        return float(np.mean(tied & (kurtosis > 4)))

    @property
    def best_cut_share(self) -> float:
        """The most of any measured column's variance that one cut explains."""
        block, best = self._block, 0.0
        continuous = np.ones(block.shape[1], bool)
        for columns, likelihood in block.observation.groups if block.observation else ():
            continuous[columns] = type(likelihood) is Continuous
        for column in np.flatnonzero(continuous):
            seen = slice(None) if block.weights is None else block.weights[:, column] > 0
            cells = np.sort(block.values[seen, column])
            if len(np.unique(cells)) > 11:
                below = np.arange(1, len(cells))
                between = np.cumsum(cells - cells.mean())[:-1] ** 2 / (below * below[::-1])
                best = max(best, between.max() / cells.var())
        return best


class CandidateDiagnostics:
    """Of a structure's fit by one engine, whose block has these prepared rows."""

    def __init__(
        self, problem: Problem, engine: Engine, rows: Array, finder: GroupFinder | None, structure: Structure
    ) -> None:
        self._problem, self._engine, self._finder, self._structure = problem, engine, finder, structure
        self._fitted_rows = rows

    def measure(self, name: str) -> Diagnostic:
        if hasattr(type(self), name):
            return measured(name, self)
        if name.startswith("column_"):
            return measured(name.removeprefix("column_"), self._columns)
        part = "features" if hasattr(FeatureDiagnostics, name) else "memberships"
        return measured(name, self._rows[part]) if part in self._rows else 0

    def _parts(self, of_columns: bool) -> dict[str, Array]:
        model = self._engine.fit(self._structure)
        if not isinstance(model, Factorisation):
            return {}
        return model.right.parts(model.loadings) if of_columns else model.left.parts(model.codes)

    @cached_property
    def _rows(self) -> dict[str, object]:
        assert self._finder is not None
        cloud = partial(self._finder.cloud, self._fitted_rows)
        kinds = {"memberships": ClusterDiagnostics, "features": FeatureDiagnostics}
        return {role: kinds[role](cloud, part) for role, part in self._parts(False).items() if role in kinds}

    @cached_property
    def _columns(self) -> ClusterDiagnostics:
        points = self._engine.spectrum.points(True)[0]
        cloud = Cloud(points, np.zeros((points.shape[1],) * 2))
        return ClusterDiagnostics(lambda: cloud, self._parts(True)["memberships"])

    @property
    def filled_clusters(self) -> int:
        """Those that are some row's likeliest, once EM has gone on as it does in the final fit."""
        model = polished(self._engine.factorisation(self._structure))
        as_new = model.left.infer(model.evidence(model.block))
        shares = (model.left.parts(codes)["memberships"] for codes in (model.codes, as_new))
        return min(len(np.unique(own.argmax(axis=1))) for own in shares)

    @property
    def shuffled_gain(self) -> float:
        """What it gains where each column is shuffled alone: the more of two folds."""
        problem, block = self._problem, self._problem.folds.block
        order = np.random.default_rng(problem.seed).random(block.shape).argsort(axis=0)
        weights = None if block.weights is None else np.take_along_axis(block.weights, order, 0)
        shuffled = replace(block, values=np.take_along_axis(block.values, order, 0), weights=weights)
        other = Problem(replace(problem.folds, block=shuffled), problem.seed, problem.sizes)
        gains = [0.0]
        for index in range(2):
            fitting = other.new_engine(index)
            own, plain = (
                score_with(*fitting, s).score for s in (self._structure, baseline_of(self._structure))
            )
            if own is not None and plain is not None:
                gains.append(gain([own], [plain]).value)
        return max(gains)
