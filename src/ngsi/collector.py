"""Keeps Python's collector of cycles out of the way of work that makes a great many objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """A parse or a drawing keeps its objects until it ends, so each collection is a walk for nothing.

    With PyTorch loaded, one such walk takes longer than most repairs, or than several figures.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
