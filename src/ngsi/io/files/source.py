"""Turn a path or standard input into a plain, seekable file, and tell its format."""

import bz2
import errno
import gzip
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ngsi.errors import InputError
from ngsi.io.files.atomic import PathLike
from ngsi.io.wording import listed
from ngsi.limits import check_expansion, check_memory

BLOCK_BYTES = 2**20
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_FORMAT_OF_SIGNATURE = {
    b"\x93numpy": "npy",
    b"matlab 5.0 mat-file": "mat",
    b"matlab 7.3 mat-file": "mat",
    b"%%matrixmarket": "mtx",
    b"par1\x15": "parquet",
    b"\x89hdf": "h5ad",
}
_FORMAT_OF_EXTENSION = {f".{name}": name for name in ("xlsx", "npy", "npz", "mat", "mtx", "parquet", "h5ad")}
_SAVED = re.compile(rb'\{"__metadata__":\{[^}]*"ngsi-result"')
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook. Save it as plain .xlsx or CSV",
    b"\x80\x04\x95": "a Python pickle, which is never loaded. Save it as .npy or CSV",
    b"\x80\x05\x95": "a Python pickle, which is never loaded. Save it as .npy or CSV",
}


@dataclass(frozen=True)
class Source:
    """An uncompressed file, or a folder of Parquet files."""

    path: Path
    #: For messages.
    name: str
    #: The user's file, if there is one.
    origin: Path | None

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def head(self, n_bytes: int = 32) -> bytes:
        with self.path.open("rb") as handle:
            return handle.read(n_bytes)

    def own_paths(self) -> list[str]:
        """Where the user keeps it. A folder's parts may be links, and standard input may be a file."""
        origin = self.origin or Path("/dev/stdin")
        if origin.is_dir():
            return [os.path.realpath(path) for path in (origin, *parts_of(origin))]
        return [os.path.realpath(origin)] if origin.is_file() else []


@contextmanager
def open_source(path: PathLike) -> Iterator[Source]:
    """Pipes and compressed files pass through a temporary file, since readers look at them more than once."""
    origin = None if str(path) == "-" else Path(path).expanduser()
    name = "standard input" if origin is None else str(path)
    if origin is not None and origin.is_dir():
        if parts_of(origin):
            yield Source(origin, name, origin)
            return
        origin = _only_matrix(origin, name)
        name = str(Path(name) / origin.name)
    with ExitStack() as stack:

        def spooled(stream: IO[bytes], consumed: Callable[[], int] | None = None) -> Source:
            try:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ngsi-"))
                return _copied(stream, Source(Path(folder) / "input", name, origin), consumed)
            except OSError as error:
                if error.errno not in _FULL_DISK:
                    raise
                raise InputError(
                    f"{name} does not fit in the temporary folder {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a larger one"
                ) from error

        if origin is None:
            source = spooled(sys.stdin.buffer)
        elif origin.is_file():
            source = Source(origin, name, origin)
        else:
            with origin.open("rb") as pipe:
                source = spooled(pipe)
        head = source.head()
        for signature, decompress in _DECOMPRESSORS.items():
            if head.startswith(signature):
                with source.path.open("rb") as packed, decompress(packed) as stream:
                    source = spooled(stream, packed.tell)
        if source.head().startswith(_ZIP_SIGNATURES) and _archive_format(source) is None:
            with open_archive(source) as archive, archive.open(_only_member(archive, name)) as member:
                source = spooled(member)
        if not source.size:
            raise InputError(f"{name} is empty")
        yield source


def parts_of(folder: Path) -> list[Path]:
    """The Parquet files of one table, as Spark and Dask save it, with part.2 before part.10."""
    found: list[Path] = []
    for path in sorted(folder.iterdir(), key=_numbers_padded):
        if path.is_dir() and "=" in path.name:
            found += parts_of(path)
        elif path.suffix.lower() in (".parquet", ".parq", ".pq") and not path.name.startswith((".", "_")):
            found += parts_of(path) if path.is_dir() else [path]
    return found


def _numbers_padded(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def _only_matrix(folder: Path, name: str) -> Path:
    matrices = sorted(folder.glob("[!.]*.mtx*"))
    if len(matrices) != 1:
        examples = f", such as {listed(path.name for path in matrices)}" if matrices else ""
        raise InputError(f"{name} is a directory. Name a file in it{examples}")
    return matrices[0]


def is_saved(path: PathLike) -> bool:
    """Whether it is the file of a saved model or result."""
    if not os.path.isfile(path := os.path.expanduser(path)) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return bool(_SAVED.match(file.read(2**10), 8))


def detect_format(source: Source) -> str:
    """By content where the format has a signature; else by extension; else text."""
    if source.path.is_dir():
        return "parquet"
    head = source.head()
    if head.startswith(_ZIP_SIGNATURES) and (archived := _archive_format(source)):
        return archived
    for signature, name in _FORMAT_OF_SIGNATURE.items():
        if head.lower().startswith(signature):
            return name
    for signature, advice in _UNSUPPORTED.items():
        if head.startswith(signature):
            raise InputError(f"{source.name} is {advice}")
    if is_saved(source.path):
        raise InputError(
            f"{source.name} is a saved ngsi model or result, not a table. Use it on new rows with "
            "ngsi apply MODEL FILE, or open it with ngsi.load"
        )
    return _FORMAT_OF_EXTENSION.get(Path(source.name).suffix.lower(), "text")


def open_archive(source: Source) -> zipfile.ZipFile:
    """Open a zip file whose members are of a bearable size. zipfile never reads past a declared size."""
    with zipfile.ZipFile(source.path) as archive:
        expanded = sum(member.file_size for member in archive.infolist())
    check_expansion(expanded, source.size, source.name)
    return zipfile.ZipFile(source.path)


def _archive_format(source: Source) -> str | None:
    with zipfile.ZipFile(source.path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in (name.replace("\\", "/").lower() for name in names):
        return "xlsx"
    return "npz" if all(name.endswith(".npy") for name in names) else None


def _only_member(archive: zipfile.ZipFile, name: str) -> str:
    files = [
        file for file in archive.namelist() if not file.endswith("/") and not file.startswith("__MACOSX")
    ]
    if len(files) != 1:
        raise InputError(f"{name} is an archive of {len(files)} files. Unpack it, or save the table as CSV")
    return files[0]


def _copied(stream: IO[bytes], copy: Source, consumed: Callable[[], int] | None) -> Source:
    room = shutil.disk_usage(copy.path.parent).free
    with copy.path.open("wb") as sink:
        while block := stream.read(16 * BLOCK_BYTES):
            size = sink.tell() + len(block)
            if consumed is not None:
                check_expansion(size, consumed(), copy.name)
            check_memory(size, copy.name)
            if size > room:
                raise OSError(errno.ENOSPC, "No space left on device")  # before others suffer from it
            sink.write(block)
    return copy
