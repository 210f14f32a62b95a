"""Runs fits here or as joblib tasks. Tasks are pure, so the answer never depends on where they ran."""

from __future__ import annotations

import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from ngsi.matrix.arrays import Array
from ngsi.matrix.comparison import FoldScore
from ngsi.matrix.engine import Engine
from ngsi.matrix.folds import Fold, Folds
from ngsi.matrix.productions import is_redundant
from ngsi.matrix.structure import Path, Structure

Answer = TypeVar("Answer")

WORTH_PROCESSES = 1.5
"""Seconds of work, done or in sight, before starting worker processes pays."""

NUMERICAL_FAILURES = (np.linalg.LinAlgError, ArithmeticError, ValueError)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Small products gain nothing from threads, and their sums must not depend on how many there are."""
    return _thread_pools().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]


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
            fold = self.folds.fold(index)
            _local.engines[index] = Engine(fold.training, self.seed, self.sizes), fold
        return _local.engines[index]  # type: ignore[no-any-return]


_local = threading.local()


@dataclass(frozen=True)
class FoldResult:
    score: FoldScore | None
    remark: str
    """Why there is no score, or else why the fit is vacuous; empty if all is well."""
    seconds: float


def score_fold(problem: Problem, structure: Structure, index: int) -> FoldResult:
    started = time.perf_counter()
    engine, fold = problem.engine(index)
    try:
        with np.errstate(all="ignore"):
            model = engine.fit(structure)
            score = FoldScore(
                np.zeros(0) if fold.new_rows is None else model.score_rows(fold.new_rows),
                np.zeros(0) if fold.new_columns is None else model.score_columns(fold.new_columns),
            )
            remark = "a simpler structure is the same model" if is_redundant(structure) else model.weakness()
        if not (np.isfinite(score.rows).all() and np.isfinite(score.columns).all()):
            raise FloatingPointError("a held-out density is not finite")
    except NUMERICAL_FAILURES as error:
        return FoldResult(None, str(error) or type(error).__name__, time.perf_counter() - started)
    return FoldResult(score, remark, time.perf_counter() - started)


def fitted_components(problem: Problem, structure: Structure) -> dict[Path, Array]:
    with np.errstate(all="ignore"):
        return problem.engine(0)[0].fit(structure).components(structure)


def _task(function: Callable[..., Answer], problem: Problem, *arguments: Any) -> Answer:
    with one_thread():
        return function(problem, *arguments)


def _same(problem: Problem) -> Problem:
    return problem


class Workers:
    """Maps a task over arguments, in order, until the deadline."""

    def __init__(self, problem: Problem, n_jobs: int | None, deadline: float | None) -> None:
        self.problem, self.n_jobs, self.deadline = problem, n_jobs, deadline
        self._client = getattr(get_active_backend()[0], "client", None)
        self._several = self._client is not None or effective_n_jobs(n_jobs) > 1
        self.stopped = False
        self._sent: Any = None
        self._spent, self._done = 0.0, 0

    @property
    def out_of_time(self) -> bool:
        """Asked before more work, so a True means that some was left undone."""
        self.stopped = self.stopped or (self.deadline is not None and time.monotonic() >= self.deadline)
        return self.stopped

    def map(self, function: Callable[..., Answer], arguments: Sequence[tuple[Any, ...]]) -> Iterator[Answer]:
        for index, own in enumerate(arguments):
            if self.out_of_time:
                return
            if self._should_spread(len(arguments) - index):
                yield from self._spread(function, arguments[index:])
                return
            started = time.perf_counter()
            answer = function(self.problem, *own)
            self._spent, self._done = self._spent + time.perf_counter() - started, self._done + 1
            yield answer

    def _should_spread(self, waiting: int) -> bool:
        if self._client is not None:
            # With one thread in the cluster, joblib would run the task here, on an unresolved future.
            return bool(effective_n_jobs(-1) > 1)
        if self._sent is not None:
            return True
        return (
            self._several
            and waiting > 1
            and self._spent * (1 + waiting / max(self._done, 1)) > WORTH_PROCESSES
        )

    def _spread(
        self, function: Callable[..., Answer], arguments: Sequence[tuple[Any, ...]]
    ) -> Iterator[Answer]:
        if self._sent is None:
            self._sent = self._send()
        n_jobs = -1 if self._client is not None and self.n_jobs in (None, 1) else self.n_jobs
        parallel = Parallel(n_jobs=n_jobs, return_as="generator", batch_size=1)
        answers = parallel(delayed(_task)(function, self._sent, *own) for own in arguments)
        try:
            for answer in answers:
                yield answer
                if self.out_of_time:
                    return
        finally:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=".*tasks.*(not used|cancelled)")
                answers.close()

    def _send(self) -> Any:
        if self._client is None:
            return self.problem
        # Scattered data die with their worker. The scheduler can remake the result of a task.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Sending large graph")
            return self._client.submit(_same, self.problem, key=f"ngsi-data-{self.problem.token}")

    def close(self) -> None:
        _local.token, _local.engines = None, {}
        if (
            self.stopped
            and self._sent is not None
            and type(get_active_backend()[0]).__name__ == "LokyBackend"
        ):
            from joblib.externals.loky import get_reusable_executor

            get_reusable_executor(reuse=True).shutdown(wait=True, kill_workers=True)
        self._sent = None
