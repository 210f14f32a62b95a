"""The grammar files that `%import` names, read once so that a saved parser can carry them."""

from collections.abc import Mapping
from pathlib import Path, PurePath

from ngsi.errors import InputError

_LARK_LIBRARIES = ("common", "unicode", "python", "lark")


class Imports:
    """An import hook for Lark. `texts` holds each file, by its path from the main grammar's folder.

    With no `folder` it reads nothing from disk, which is how a saved parser is loaded.
    """

    def __init__(self, texts: Mapping[str, str] | None = None, folder: Path | None = None) -> None:
        self.texts = dict(texts or {})
        self._folder = folder

    def __call__(self, base: str | None, path: str) -> tuple[str, str]:
        if base is None and path.removesuffix(".lark") in _LARK_LIBRARIES:
            raise FileNotFoundError(path)  # Lark then goes on to its own copy.
        name = PurePath(base or "", path).as_posix()
        if name not in self.texts:
            if self._folder is None:
                raise InputError(f"cannot %import {name}: it is not among the grammar's files")
            self.texts[name] = _read(self._folder / name)
        return name, self.texts[name]


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot %import {file}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise InputError(f"cannot %import {file}: it is not UTF-8 text") from None
