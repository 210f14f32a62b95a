"""Outputs appear whole or not at all, and never replace an input."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ngsi.errors import InputError
from ngsi.io.wording import for_a_terminal

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, *, inputs: Iterable[PathLike | None] = ()) -> None:
    """Raise InputError now if `path` could not be written later, or would change one of `inputs`."""
    check_apart(path, inputs)
    target = _resolved(path)
    if os.path.isdir(target):
        raise InputError(f"cannot write {path}: it is a folder")
    if _is_stream(path):
        return
    if not os.path.isdir(target.parent):
        raise InputError(f"cannot write {path}: the folder {Path(path).parent} does not exist")
    read_only = os.path.exists(target) and not os.access(target, os.W_OK)
    if read_only or not os.access(target.parent, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {path}: permission denied")


def check_apart(path: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse a path that is one of `inputs`, or lies in a folder that is."""
    target = _resolved(path)
    for source in map(_resolved, filter(None, inputs)):
        if _same_file(target, source):
            raise InputError(f"cannot write {path}: it is the input, or a part of it. Choose another name")
        if source.is_dir() and any(_same_file(folder, source) for folder in target.parents):
            raise InputError(f"cannot write {path}: the folder {source} is the input. Choose another place")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, not yet created, which becomes `path` if the block succeeds.

    It has the same file name, so writers that go by the extension behave as they would on `path`.
    """
    check_writable(path)
    target = _resolved(path)
    stream = _is_stream(path)
    try:
        with tempfile.TemporaryDirectory(prefix=".ngsi-", dir=None if stream else target.parent) as folder:
            temporary = Path(folder) / Path(path).name
            yield temporary
            if stream:
                with temporary.open("rb") as written, open(path, "wb") as sink:
                    if sink.isatty():
                        sink.write(for_a_terminal(written.read().decode(errors="replace")).encode())
                    else:
                        shutil.copyfileobj(written, sink)
                return
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _resolved(path: PathLike) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


def _is_stream(path: PathLike) -> bool:
    """Whether this is a device or a pipe, such as /dev/null, which a rename would destroy."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return first == second
