"""Runs calls in parallel. On this machine that takes a pool of ngsi's own.

Joblib's pool is shared with the caller, and stopping a search early would have to kill it.
"""

from __future__ import annotations

import os
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, suppress
from copy import deepcopy
from itertools import chain
from typing import Any

import psutil
from joblib import Parallel, effective_n_jobs
from joblib.externals.loky import ProcessPoolExecutor
from joblib.parallel import get_active_backend

from ngsi.matrix.extensions import with_extensions

LOST_WORKER = "A worker process was killed, perhaps for lack of memory. The search went on without it."
IDLE_SECONDS = 300

_pools: dict[int, Any] = {}
_first_calls: dict[int, list[Future[None]]] = {}


def uses_local_processes() -> bool:
    return type(get_active_backend()[0]).__name__ == "LokyBackend"


def end_processes() -> None:
    """The pool is kept for the next search, but a stopped one must not leave work running."""
    _first_calls.clear()
    while _pools:
        _pools.popitem()[1].shutdown(wait=True, kill_workers=True)


def _end_with(parent: int) -> None:
    """A worker whose parent was killed would live on, and hold its pipes open."""

    def watch() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(0.2)
        os._exit(1)  # noqa: SLF001

    threading.Thread(target=watch, daemon=True).start()


def _others(n_jobs: int | None) -> int:
    """How many processes work beside this one."""
    return max(int(effective_n_jobs(n_jobs)) - 1, 1)


def _pool(count: int) -> Any:
    if count not in _pools:
        end_processes()
        _pools[count] = ProcessPoolExecutor(
            count, timeout=IDLE_SECONDS, initializer=_end_with, initargs=(os.getpid(),)
        )
    return _pools[count]


def have_started(n_jobs: int | None, load: Callable[[], None]) -> bool:
    """Whether the other processes have imported what ``load`` needs. The first call sets them going."""
    pool = _pool(others := _others(n_jobs))
    # One that has lost a process says so when it is given work.
    with suppress(BrokenProcessPool):
        if others not in _first_calls:
            _first_calls[others] = [pool.submit(load) for _ in range(others)]
    return all(call.done() for call in _first_calls.get(others, ()))


def _local_answers(
    calls: Sequence[Any], here: Callable[[int], Any], others: int, on_loss: Callable[[], None]
) -> Generator[tuple[int, Any]]:
    """This process takes its share, so that it does not stand idle while the ``others`` start."""
    pool, feeders = _pool(others), ThreadPoolExecutor(others)

    def send(function: Callable[..., Any], given: Any, named: Any) -> Any:
        return pool.submit(function, *given, **named).result()

    # A call waits in a feeder's queue, from which it can still be taken back, until a process is free.
    # It is sent from another thread, so it must not share objects whose caches the work here fills.
    arguments = deepcopy([call[1:] for call in calls])
    pending = {at: feeders.submit(send, calls[at][0], *own) for at, own in enumerate(arguments)}
    is_broken = False
    try:
        while pending:
            at = next((at for at in pending if pending[at].done()), None)
            if at is None:
                at = next((at for at in pending if at >= others and pending[at].cancel()), None)
            if at is None:
                wait(pending.values(), return_when=FIRST_COMPLETED)
                continue
            future = pending.pop(at)
            if not (future.cancelled() or isinstance(future.exception(), BrokenProcessPool)):
                yield at, future.result()
                continue
            if not (future.cancelled() or is_broken):
                is_broken = True
                end_processes()
                on_loss()
            # It queues behind those that arrive meanwhile, which count even if this one ends the search.
            answer, pending[at] = here(at), Future()
            pending[at].set_result(answer)
    finally:
        feeders.shutdown(wait=False, cancel_futures=True)
        if not all(future.done() for future in pending.values()):
            end_processes()


@contextmanager
def in_parallel(
    calls: Sequence[Any], here: Callable[[int], Any], n_jobs: int | None, on_loss: Callable[[], None]
) -> Iterator[Iterator[tuple[int, Any]]]:
    """Each call's index and answer, in any order. Those still running when the block ends are cancelled.

    ``here`` gives the answer of an index in this process.
    """
    calls = [(with_extensions(function), given, named) for function, given, named in calls]
    if uses_local_processes():
        with closing(_local_answers(calls, here, _others(n_jobs), on_loss)) as answers:
            yield answers
        return
    if not get_active_backend()[0].supports_return_generator:
        # A few at a time, so that the caller can still stop early.
        step = 4 * effective_n_jobs(n_jobs)
        batches = (Parallel(n_jobs=n_jobs)(calls[at : at + step]) for at in range(0, len(calls), step))
        yield enumerate(chain.from_iterable(batches))
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*tasks.*(not used|cancelled)|Sending large graph")
        with closing(Parallel(n_jobs=n_jobs, return_as="generator", batch_size=1)(calls)) as answers:
            yield enumerate(answers)
