"""Keeps Python's collector of cycles out of the way while a text is read."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Reading makes a great many objects that all stay in use, so each collection is a walk for nothing.

    With PyTorch loaded, one such walk takes longer than most repairs.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
