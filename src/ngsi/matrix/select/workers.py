"""Runs tasks here, or through joblib once that pays."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import cpu_count, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from ngsi.matrix.algebra.stacks import one_thread, threads
from ngsi.matrix.fit.engine import Parts
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.rules.moves import complexity
from ngsi.matrix.select.lookahead import FEWEST_CELLS, Lookahead
from ngsi.matrix.select.processes import end_processes, have_started, in_parallel, uses_local_processes
from ngsi.matrix.select.tasks import Problem

Answer = TypeVar("Answer")
Task = tuple[Structure, int]
"""A structure and the index of a fold."""

WORTH_PROCESSES = 1.5
"""Seconds of work, done or in sight, before starting worker processes pays."""

WORTH_SENDING = 0.015
"""The mean seconds a task must take to be worth its journey."""


def _run_there(
    function: Callable[..., Answer], problem: Problem, task: Task, known: Parts, *arguments: Any
) -> tuple[Answer, Parts, float]:
    """Fits travel with their tasks, so that no worker repeats what another has done."""
    started, (structure, index) = time.perf_counter(), task
    # A forked worker inherits a pool of threads that do not exist there.
    with one_thread(), threads(1):
        engine = problem.engine(index)[0]
        engine.adopt(known)
        answer = function(problem, structure, index, *arguments)
    made = {} if structure in known else engine.parts_of(structure)
    # Loky restarts a worker whose memory grows.
    engine.forget()
    return answer, {key: made[key] for key in made if key not in known}, time.perf_counter() - started


def _run_here(
    function: Callable[..., Answer], problem: Problem, task: Task, *arguments: Any
) -> tuple[Answer, Parts, float]:
    started = time.perf_counter()
    return function(problem, *task, *arguments), {}, time.perf_counter() - started


def local_cores(n_jobs: int | None) -> int:
    """The cores of this machine that ``n_jobs`` allows."""
    count = int(effective_n_jobs(n_jobs))
    return count if count == 1 else min(count, int(cpu_count()))


def _same(problem: Problem) -> Problem:
    return problem


class Workers:
    def __init__(self, problem: Problem, n_jobs: int | None, deadline: float | None) -> None:
        self.problem, self.deadline = problem, deadline
        self._client = getattr(get_active_backend()[0], "client", None)
        self.n_jobs = -1 if self._client is not None and n_jobs in (None, 1) else n_jobs
        self.stopped = self.lost_one = False
        self.tasks_ahead = 0
        """How many tasks later calls are sure to bring."""
        self.ahead: Lookahead | None = None
        self._sent: Any = None
        self._spent, self._done = 0.0, 0

    @property
    def out_of_time(self) -> bool:
        """Asked before more work, so a True means that some was left undone."""
        self.stopped = self.stopped or (self.deadline is not None and time.monotonic() >= self.deadline)
        return self.stopped

    def map(
        self,
        function: Callable[..., Answer],
        tasks: Sequence[Task],
        *arguments: Any,
        spare: Sequence[Task] = (),
    ) -> Iterator[tuple[Task, Answer]]:
        """``function(problem, *task, *arguments)`` for each task, in any order, until the deadline.

        The first few ``spare`` tasks are run too, if workers would otherwise stand idle.
        """
        for done, task in enumerate(tasks):
            if self.out_of_time:
                return
            if batch := self._batch(tasks[done:], spare):
                yield from self._spread(function, batch, arguments)
                return
            answer, _, seconds = _run_here(function, self.problem, task, *arguments)
            self._note(seconds)
            yield task, answer

    def look_ahead(self) -> Lookahead | None:
        """Use threads in place of this machine's processes, where the block is large enough for that."""
        large = self.problem.folds.block.values.size >= FEWEST_CELLS
        if large and uses_local_processes() and (cores := local_cores(self.n_jobs)) > 1:
            self.ahead = Lookahead(self.problem, cores - 1)
        return self.ahead

    def _note(self, seconds: float) -> None:
        self._spent, self._done = self._spent + seconds, self._done + 1

    def _pays(self, waiting: int) -> bool:
        each = self._spent / max(self._done, 1)
        return self._spent + each * (waiting + self.tasks_ahead) > WORTH_PROCESSES and each >= WORTH_SENDING

    def _are_worth_waiting_for(self, waiting: int) -> bool:
        """A short round would end before the processes had started, so it runs here while they do."""
        self._sent = self._sent or self._send()
        is_long = waiting * self._spent / max(self._done, 1) > WORTH_PROCESSES
        return is_long or have_started(self.n_jobs, Problem.forget)

    def _batch(self, tasks: Sequence[Task], spare: Sequence[Task]) -> list[Task]:
        """What to send to the workers; nothing if the next task is better run here."""
        if self.ahead or (self._client is None and not self._pays(len(tasks) + len(spare))):
            return []
        # With one thread in a cluster, joblib would run the task here, on an unresolved future.
        if (count := effective_n_jobs(self.n_jobs)) == 1:
            return []
        if uses_local_processes() and not self._are_worth_waiting_for(len(tasks)):
            return []
        # A short round runs its next fold too. At worst that wastes what would have been idle time.
        extra = max(count - len(tasks), len(tasks) * (2 * len(tasks) <= 3 * count))
        # The slow ones go first, so that no worker waits long at the end.
        batch = sorted([*tasks, *spare[:extra]], key=lambda task: complexity(task[0])[1], reverse=True)
        return batch if len(batch) > 1 or self._client is not None else []

    def _spread(
        self, function: Callable[..., Answer], tasks: Sequence[Task], arguments: Sequence[Any]
    ) -> Iterator[tuple[Task, Answer]]:
        if self._sent is None:
            self._sent = self._send()
        calls = [
            delayed(_run_there)(function, self._sent, task, self._known(*task), *arguments) for task in tasks
        ]

        def here(at: int) -> tuple[Answer, Parts, float]:
            with threads(1):
                return _run_here(function, self.problem, tasks[at], *arguments)

        with in_parallel(calls, here, self.n_jobs, self._go_on_alone) as answers:
            for done, (at, (answer, made, seconds)) in enumerate(answers, 1):
                self.problem.engine(tasks[at][1])[0].adopt(made)
                self._note(seconds)
                yield tasks[at], answer
                if done < len(tasks) and self.out_of_time:
                    return

    def _go_on_alone(self) -> None:
        self.lost_one, self.n_jobs = True, 1

    def _known(self, structure: Structure, index: int) -> Parts:
        parts = self.problem.engine(index)[0].parts_of(structure)
        return {structure: parts[structure]} if structure in parts else parts

    def _send(self) -> Any:
        if self._client is None:
            return self.problem
        # Scattered data die with their worker. The scheduler can remake the result of a task.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Sending large graph")
            return self._client.submit(_same, self.problem, key=f"ngsi-data-{self.problem.token}")

    def close(self) -> None:
        if self.ahead:
            self.ahead.close(wait=False)
        self.problem.forget()
        if self.stopped and self._sent is not None:
            end_processes()
        self._sent = None
