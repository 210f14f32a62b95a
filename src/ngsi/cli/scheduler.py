"""``--scheduler``: send joblib's tasks to a Dask cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from ngsi.errors import InputError

CONNECT_SECONDS = 5.0
WORKER_SECONDS = 60.0


@contextmanager
def on_scheduler(address: str | None) -> Iterator[None]:
    """Run the block's parallel work on the cluster at ``address``. None changes nothing."""
    if address is None:
        yield
        return
    import joblib

    try:
        distributed = import_module("distributed")
    except ImportError:
        raise InputError("--scheduler needs Dask. In ngsi's folder, run: pip install '.[dask]'") from None
    # Given an empty address, such as an unset shell variable, Dask could start a cluster of its own.
    if not address.strip():
        raise InputError("--scheduler needs an address, such as tcp://HOST:8786.")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except OSError:
        raise InputError(
            f"no Dask scheduler answered at {address} within {CONNECT_SECONDS:g} s. "
            "Check the address, and that `dask scheduler` is running there."
        ) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot use the scheduler address {address!r}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"the Dask scheduler at {address} had no worker after {WORKER_SECONDS:g} s. "
                f"Start one with `dask worker {address}`."
            ) from None
        with joblib.parallel_config(backend="dask", n_jobs=-1):
            yield
