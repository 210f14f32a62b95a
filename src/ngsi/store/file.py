"""A saved object as a safetensors file of arrays and one JSON document.

A change that an older release would misread needs a new ``VERSION``.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ngsi import __version__
from ngsi.errors import InputError
from ngsi.io.files.atomic import PathLike, atomic_path, check_writable
from ngsi.limits import check_memory
from ngsi.matrix.algebra.arrays import Array
from ngsi.progress import stage
from ngsi.saved import Saved, UnknownClass
from ngsi.store.state import decoded, encoded

FORMAT, VERSION = "ngsi-result", 3
FIRST_OF_STATES = 3


@stage("Saving")
def write(value: Saved, path: PathLike, *, inputs: Iterable[str]) -> None:
    check_writable(path, inputs=inputs)
    arrays: dict[str, Array] = {}
    document = encoded(value, arrays)
    arrays["document"] = np.frombuffer(json.dumps(document, allow_nan=False).encode(), np.uint8)
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "written_by": __version__,
        "sha256": _digest(arrays),
    }
    with atomic_path(path) as temporary:
        temporary.touch()
        usual_mode = temporary.stat().st_mode
        try:
            save_file(arrays, temporary, metadata)
        except SafetensorError as error:
            raise InputError(f"cannot write {path}: {error}") from error
        temporary.chmod(usual_mode)  # the library leaves a file that only its owner can read


@stage("Loading")
def read(path: PathLike, released: Callable[[Any, dict[str, Array]], Saved]) -> Saved:
    """``released`` opens the document and the arrays of formats 1 and 2, which named every field."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load needs the name of a file, not {type(path).__name__}.")
    location = os.path.expanduser(path)
    if not os.path.isfile(location):
        raise InputError(
            f"cannot read {path}: {'it is a folder' if os.path.isdir(location) else 'no such file'}"
        )
    check_memory(2 * os.path.getsize(location), str(path))
    try:
        with safe_open(location, "numpy") as file:
            metadata = file.metadata() or {}
            _check_version(metadata, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except (SafetensorError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a saved ngsi result or model ({error}).") from error
    if _digest(arrays) != metadata.get("sha256"):
        raise InputError(f"{path} is damaged: its contents do not match their checksum.")
    try:
        document = json.loads(arrays["document"].tobytes())
        found: Saved = (released if int(metadata["version"]) < FIRST_OF_STATES else decoded)(document, arrays)
        return found
    except UnknownClass as error:
        raise InputError(
            f"{path} holds a {error}, which is unknown here. Run the code that registers it first."
        ) from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from error


def _check_version(metadata: dict[str, str], path: PathLike) -> None:
    version = metadata.get("version", "")
    if metadata.get("format") != FORMAT or not (version.isdecimal() and len(version) < 10):
        raise InputError(f"{path} is not a saved ngsi result or model.")
    if int(version) > VERSION:
        raise InputError(
            f"{path} was saved by a newer ngsi, in format version {version}. This release reads versions "
            f"up to {VERSION}: upgrade ngsi to open it."
        )


def _digest(arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
