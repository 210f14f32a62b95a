"""Spare cores fit what a guided search will need next: its later folds, and the final fit of its pick.

Such a search has too few fits at a time to pay for processes. On a large block NumPy runs outside Python's
lock, so threads do. A fit is the same whoever makes it, so nothing here can change an answer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES
from ngsi.matrix.grammar.structure import Structure, head
from ngsi.matrix.rules.registry import has_factors
from ngsi.matrix.select.tasks import Problem

FEWEST_CELLS = 150_000


class Lookahead:
    def __init__(self, problem: Problem, threads: int) -> None:
        self._later = [problem.engine(index)[0] for index in range(1, problem.folds.count)]
        self.whole = problem.whole_engine()
        self._pool = ThreadPoolExecutor(threads)
        self._guesses: list[Future[None]] = []
        for engine in (*self._later, self.whole):
            self.start(partial(getattr, engine, "spectrum"))

    def start(self, work: Callable[[], object]) -> Future[None]:
        """Do something whose result is cached. If it fails, it will do so again for whoever needs it."""

        def quietly() -> None:
            with np.errstate(all="ignore"), suppress(*NUMERICAL_FAILURES):
                work()

        return self._pool.submit(quietly)

    def expect(self, believed: Sequence[Structure], picked: Structure) -> None:
        """Replace the earlier guesses. While some moves are ``believed`` in, the pick will not stay."""
        for guess in self._guesses:
            guess.cancel()
        fits = [(engine, structure) for structure in believed for engine in self._later]
        if has_factors(picked):
            fits.append((self.whole, head(picked) if believed else picked))
        self._guesses = [self.start(partial(engine.fit, structure)) for engine, structure in fits]

    def close(self, wait: bool) -> None:
        """A fit that has begun runs to its end either way."""
        self._pool.shutdown(wait=wait, cancel_futures=True)
