"""Says what slow work is under way, and how far it has come, in one line of a terminal.

Work names itself with ``stage``. A thread draws the line, so that it ticks through a step of any length.
"""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TextIO, TypeVar

Item = TypeVar("Item")
Progress = Callable[[str], None]
SECONDS_BEFORE_SHOWING, SECONDS_BETWEEN_DRAWINGS, SECONDS_BETWEEN_REPORTS = 2.0, 0.25, 3.0
USUAL_WIDTH = 80


@dataclass(eq=False)
class _Stage:
    name: str
    log: Progress | None = None
    detail: str = ""
    passes: float = 0.0
    loops: int = 0
    is_described: bool = False
    """Whether it says for itself how far it has come, which is better than its passes."""
    started: float = field(default_factory=time.monotonic)
    reported: float = field(default_factory=time.monotonic)


_stages: ContextVar[list[_Stage] | None] = ContextVar("stages", default=None)
"""Those under way, the outermost first."""


@contextmanager
def silenced() -> Iterator[list[_Stage]]:
    """No stage inside is drawn."""
    token = _stages.set(stages := list[_Stage]())
    try:
        yield stages
    finally:
        _stages.reset(token)


@contextmanager
def stage(name: str, log: Progress | None = None) -> Iterator[None]:
    """Work that is over within a few seconds says nothing. ``log`` hears of its passes over a large table.

    A stage without a name only makes one line and one clock serve those inside it.
    """
    if (stages := _stages.get()) is None:
        with silenced() as stages, _drawn(stages), stage(name, log):
            yield
        return
    stages.append(own := _Stage(name, log))
    try:
        yield
    finally:
        stages.remove(own)


def _innermost() -> _Stage:
    return stages[-1] if (stages := _stages.get()) else _Stage("")


def describe(detail: str) -> None:
    """What the innermost stage is at."""
    own = _innermost()
    own.detail, own.is_described = detail, True


def steps(items: Collection[Item]) -> Iterator[Item]:
    """The items of a loop that is most of its stage, which shows the share that is done."""
    own = _innermost() if len(items) > 1 else _Stage("")
    own.loops, own.is_described = own.loops + 1, True
    for done, item in enumerate(items):
        own.detail = f"pass {own.loops}, " * (own.loops > 1) + f"{100 * done // len(items)}%"
        yield item
    own.detail = ""


def advance(share: float) -> None:
    """This share of a large table has just been read."""
    own = _innermost()
    done, part = divmod(own.passes, 1)
    own.passes, words = own.passes + share, f"pass {done + 1:.0f}, {int(100 * part)}%"
    own.detail = own.detail if own.is_described else words
    if own.log and time.monotonic() - own.reported >= SECONDS_BETWEEN_REPORTS:
        own.reported = time.monotonic()
        own.log(f"{own.name}: {words}")


@contextmanager
def _drawn(stages: list[_Stage]) -> Iterator[None]:
    if not _is_watched(sys.stderr):
        yield
        return
    ended = threading.Event()
    drawer = threading.Thread(target=_draw, args=(stages, sys.stderr, ended), daemon=True)
    drawer.start()
    try:
        yield
    finally:
        ended.set()
        drawer.join()


def _is_watched(screen: TextIO | None) -> bool:
    """A caller's own threads and workers share the terminal, and would write over each other."""
    is_main = threading.current_thread() is threading.main_thread() and not multiprocessing.parent_process()
    with suppress(AttributeError, ValueError):
        return is_main and not os.environ.get("NGSI_QUIET") and screen is not None and screen.isatty()
    return False


def _draw(stages: list[_Stage], screen: TextIO, ended: threading.Event) -> None:
    """The cursor waits at the start of the line, so that a warning takes the line's place."""
    started, length = time.monotonic(), 0
    ended.wait(SECONDS_BEFORE_SHOWING)
    while not ended.is_set():
        now, width = time.monotonic(), USUAL_WIDTH
        with suppress(OSError, ValueError):
            width = os.get_terminal_size(screen.fileno()).columns or width
        # Brief inner stages would only flicker.
        named = [own for own in stages[:] if own.name]
        shown = named[:1] + [own for own in named[1:] if now - own.started >= SECONDS_BETWEEN_DRAWINGS]
        words = " > ".join(own.name + f": {own.detail}" * bool(own.detail) for own in shown)
        line = f"{now - started:.0f} s  {words}"[: width - 1]
        _write(screen, line.ljust(min(length, width - 1)))
        length = len(line)
        ended.wait(SECONDS_BETWEEN_DRAWINGS)
    if length:
        _write(screen, " " * length)


def _write(screen: TextIO, line: str) -> None:
    # The work goes on if the terminal has gone.
    with suppress(OSError, ValueError):
        screen.write(f"\r{line}\r")
        screen.flush()
