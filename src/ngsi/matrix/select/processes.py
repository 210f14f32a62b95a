"""Runs calls in parallel. On this machine that takes a pool of ngsi's own.

Joblib's pool is shared with the caller, and stopping a search early would have to kill it.
"""

from __future__ import annotations

import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager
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


def uses_local_processes() -> bool:
    return type(get_active_backend()[0]).__name__ == "LokyBackend"


def end_processes() -> None:
    """The pool is kept for the next search, but a stopped one must not leave work running."""
    while _pools:
        _pools.popitem()[1].shutdown(wait=True, kill_workers=True)


def _end_with(parent: int) -> None:
    """A worker whose parent was killed would live on, and hold its pipes open."""

    def watch() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(0.2)
        os._exit(1)  # noqa: SLF001

    threading.Thread(target=watch, daemon=True).start()


def _local_answers(calls: Sequence[Any], count: int, on_loss: Callable[[], None]) -> Generator[Any]:
    if count not in _pools:
        end_processes()
        _pools[count] = ProcessPoolExecutor(
            count, timeout=IDLE_SECONDS, initializer=_end_with, initargs=(os.getpid(),)
        )
    futures, done = deque[Any](), 0
    try:
        futures += (_pools[count].submit(function, *given, **named) for function, given, named in calls)
        while futures:
            yield futures[0].result()
            # A future would keep its answer alive.
            futures.popleft()
            done += 1
    except BrokenProcessPool:
        end_processes()
        on_loss()
        yield from (function(*given, **named) for function, given, named in calls[done:])
    finally:
        # Cancelling would race with the pool's own thread, so unwanted work ends with its processes.
        if not all(future.done() for future in futures):
            end_processes()


@contextmanager
def in_parallel(
    calls: Sequence[Any], n_jobs: int | None, on_loss: Callable[[], None]
) -> Iterator[Iterator[Any]]:
    """The answers in order. Calls that are still running when the block ends are cancelled."""
    calls = [(with_extensions(function), given, named) for function, given, named in calls]
    if uses_local_processes():
        with closing(_local_answers(calls, effective_n_jobs(n_jobs), on_loss)) as answers:
            yield answers
        return
    if not get_active_backend()[0].supports_return_generator:
        # A few at a time, so that the caller can still stop early.
        step = 4 * effective_n_jobs(n_jobs)
        batches = (Parallel(n_jobs=n_jobs)(calls[at : at + step]) for at in range(0, len(calls), step))
        yield chain.from_iterable(batches)
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*tasks.*(not used|cancelled)|Sending large graph")
        with closing(Parallel(n_jobs=n_jobs, return_as="generator", batch_size=1)(calls)) as answers:
            yield answers
