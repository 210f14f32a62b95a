"""Spare cores fit what a guided search will need at its end: its leaders, on the whole block.

Such a search has too few fits at a time to pay for processes. On a large block NumPy runs outside Python's
lock, so threads do. A fit is the same whoever makes it, so nothing here can change an answer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial

import numpy as np

from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.rules.grouping import leaves_rows_whole
from ngsi.matrix.rules.registry import LOW_RANK, has_factors
from ngsi.matrix.select.tasks import Problem

FEWEST_CELLS = 150_000


class Lookahead:
    def __init__(self, problem: Problem, threads: int) -> None:
        self.whole = problem.whole_engine()
        self._pool = ThreadPoolExecutor(threads)
        self._guesses: list[Future[None]] = []
        self.start(lambda: self.whole.spectrum)

    def start(self, work: Callable[[], object]) -> Future[None]:
        """Do something whose result is cached. If it fails, it will do so again for whoever needs it."""

        def quietly() -> None:
            with np.errstate(all="ignore"), suppress(*NUMERICAL_FAILURES):
                work()

        # In the caller's context it shares the threads for pieces, which helps once the search waits for it.
        return self._pool.submit(copy_context().run, quietly)

    def expect(self, believed: Sequence[Structure], picked: Structure) -> None:
        """Replace the guesses that have not begun. Groups of rows go first: the Judge weighs them all."""
        for guess in self._guesses:
            guess.cancel()
        # With nothing to go by, plain factors are the best bet: the Judge weighs them in most searches.
        likely = [*sorted(believed, key=leaves_rows_whole), picked] if believed or picked != G else [LOW_RANK]
        self._guesses = [
            self.start(partial(self.whole.fit, structure)) for structure in likely if has_factors(structure)
        ]

    def close(self, wait: bool) -> None:
        """A fit that has begun runs to its end either way."""
        self._pool.shutdown(wait=wait, cancel_futures=True)
