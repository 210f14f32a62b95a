"""One fit of one structure to one fold. A task is pure, so its answer never depends on where it ran."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.fit.shaped import Shaped, Start, fit_shaped
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.judge.comparison import FoldScore
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.rules.moves import is_redundant
from ngsi.matrix.rules.registry import root_rule
from ngsi.matrix.select.folds import Fold, Folds
from ngsi.matrix.starts.spectrum import ANY_RANK, affordable_rank


@dataclass(frozen=True)
class Problem:
    """All that a task needs, sent to each worker once."""

    folds: Folds
    seed: int
    sizes: Mapping[str, int]
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def engine(self, index: int) -> tuple[Engine, Fold]:
        """This thread's engine for a fold. It remembers earlier fits, from which later ones grow."""
        if getattr(_local, "token", None) != self.token:
            _local.token, _local.engines = self.token, {}
        if index not in _local.engines:
            _local.engines[index] = self.new_engine(index, self.engine(0)[0] if index else None)
        return _local.engines[index]

    def new_engine(self, index: int, like: Engine | None = None) -> tuple[Engine, Fold]:
        fold = self.folds.fold(index)
        most = ANY_RANK if self.sizes else affordable_rank(fold.training, policy.TRIAL_WORK)
        return Engine(fold.training, self.seed, self.sizes, most, like.starts_cold if like else None), fold

    def whole_engine(self) -> Engine:
        """A new one for every row of the block, with which the final fit is made."""
        first = self.engine(0)[0]
        return Engine(self.folds.block, self.seed, self.sizes, starts_cold=first.starts_cold, part=first)

    @staticmethod
    def forget() -> None:
        _local.token, _local.engines = None, {}


_local = threading.local()


@dataclass(frozen=True)
class FoldResult:
    score: FoldScore | None
    remark: str
    """Why there is no score, or else what the fit failed to find; empty if all is well."""
    seconds: float
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The sizes that this fold's fit found."""
    cold_start: bool = False
    diagnostics: Mapping[str, float] = field(default_factory=dict)


def score_fold(problem: Problem, structure: Structure, index: int) -> FoldResult:
    return score_with(*problem.engine(index), structure)


def score_with(engine: Engine, fold: Fold, structure: Structure, start: Start | None = None) -> FoldResult:
    """With a ``start`` for the fold's training rows, the structure's clusters get shapes."""
    started = time.perf_counter()
    try:
        with np.errstate(all="ignore"):
            model = engine.fit(structure) if start is None else fit_shaped(engine, structure, start)
            score = FoldScore(
                np.zeros(0) if fold.new_rows is None else model.score_rows(fold.new_rows),
                np.zeros(0) if fold.new_columns is None else model.score_columns(fold.new_columns),
            )
            remark = (
                "a simpler structure is the same model" if is_redundant(structure) else model.degeneracy()
            )
            found = model.diagnostics()
            if (rule := root_rule(structure)) and isinstance(model, Factorisation):
                found |= rule.diagnostics(model)
        if not (np.isfinite(score.rows).all() and np.isfinite(score.columns).all()):
            raise FloatingPointError("a held-out density is not finite")
    except NUMERICAL_FAILURES as error:
        return FoldResult(None, str(error) or type(error).__name__, time.perf_counter() - started)
    finally:
        engine.slim()
    cold_start = start is None and engine.starts_cold(structure)
    return FoldResult(score, remark, time.perf_counter() - started, sizes_of_fit(model), cold_start, found)


def sizes_of_fit(model: BlockFit) -> dict[str, int]:
    if isinstance(model, Factorisation):
        return {"rank": model.size} | model.left.sizes("row") | model.right.sizes("column")
    return model.sizes if isinstance(model, Shaped) else {}
