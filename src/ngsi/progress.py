"""Says how far the passes over a large table have come. Whatever reads the table counts its own share."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

Progress = Callable[[str], None]
SECONDS_BETWEEN_REPORTS = 3.0


@dataclass
class _Stage:
    name: str
    progress: Progress
    reported: float
    passes: float = 0.0


_stage: ContextVar[_Stage | None] = ContextVar("stage", default=None)


@contextmanager
def stage(name: str, progress: Progress | None) -> Iterator[None]:
    """Work that is over within a few seconds says nothing."""
    token = _stage.set(progress and _Stage(name, progress, time.monotonic()))
    try:
        yield
    finally:
        _stage.reset(token)


def advance(share: float) -> None:
    """This share of the table has just been read."""
    if (current := _stage.get()) is None:
        return
    if time.monotonic() - current.reported >= SECONDS_BETWEEN_REPORTS:
        current.reported = time.monotonic()
        done, part = divmod(current.passes, 1)
        current.progress(f"{current.name}: pass {done + 1:.0f}, {int(100 * part)}%")
    current.passes += share
