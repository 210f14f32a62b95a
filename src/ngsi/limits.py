"""Size limits, checked before anything large is allocated."""

import math
from collections.abc import Iterator
from pathlib import Path

import psutil

from ngsi.errors import InputError

MAX_STORED_CELLS = 2_000_000_000
"""Of a table that is read into memory."""
MAX_CELLS = 100_000_000_000
LARGE_CELLS = 25_000_000
"""A table that stores more is analysed a tile at a time, from wherever it lies."""
SAMPLED_ROWS = 600
"""The most that the preparation holds whole, however long they are."""
MAX_AXIS_LENGTH = 20_000_000
MAX_FORECAST_STEPS = 1_000_000
MAX_FORECAST_CELLS = 10_000_000
"""Steps times units times columns."""
MAX_LINE_BYTES = 64 * 2**20
# A compressed file is refused when it grows past both of these.
MAX_EXPANSION_RATIO = 200
ALWAYS_ALLOWED_EXPANSION = 256 * 2**20

_WORKING_COPIES = 4
_DENSE_CELL_BYTES = 8
_SPARSE_CELL_BYTES = 12
# What an analysis by tiles holds: the codes and labels of each line, and copies of a sample of rows.
_LINE_BYTES = 600
# Every smoother's path is held, for the values and for their logarithms. Measured peaks are 220 to 480.
_FORECAST_CELL_BYTES = 600
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# By controller (none in cgroup v2): the files of the limit and the usage, and the prefix in memory.stat.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_NEGLIGIBLE_BYTES = 4_000_000
"""Any process has this much to spare, and asking would take a part of a small table's search."""


def is_large(shape: tuple[int, ...]) -> bool:
    return math.prod(shape) > LARGE_CELLS


def stays_in_memory(n_bytes: int) -> bool:
    """Whether a working array leaves room for the others."""
    return n_bytes <= LARGE_CELLS or n_bytes * _WORKING_COPIES <= available_memory()


def check_size(
    shape: tuple[int, ...],
    *,
    stored: int | None = None,
    source: str = "the data",
    loaded: bool = False,
    tiled: bool = False,
) -> None:
    """Refuse a matrix past the stated limits, or one whose analysis would not fit in memory.

    `stored` counts the entries of a sparse matrix; None means dense. `loaded` says that one copy is
    already in memory, and so no longer counts against what is free. `tiled` says that a large one is read
    a tile at a time.
    """
    n_rows, n_columns = (int(length) for length in shape)
    described = f"{source}: a {n_rows:,} x {n_columns:,} matrix"
    if max(n_rows, n_columns) > MAX_AXIS_LENGTH:
        raise InputError(f"{described} is too large: the limit is {MAX_AXIS_LENGTH:,} rows or columns")
    cells = n_rows * n_columns if stored is None else int(stored)
    tiled = tiled and is_large((cells,))
    if cells > MAX_STORED_CELLS and not tiled:
        raise InputError(
            f"{described} is too large: it stores {cells:,} cells, and the limit is {MAX_STORED_CELLS:,}"
        )
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(f"{described} is too large: even if sparse, the limit is {MAX_CELLS:,} cells")
    if tiled:
        sample = cells * min(n_rows, SAMPLED_ROWS) // n_rows * _DENSE_CELL_BYTES
        check_memory(sample * (_WORKING_COPIES - 1) + (n_rows + n_columns) * _LINE_BYTES, described)
        return
    if stored is None:
        one_copy = cells * _DENSE_CELL_BYTES
    else:
        one_copy = cells * _SPARSE_CELL_BYTES + (n_rows + n_columns) * _DENSE_CELL_BYTES
    check_memory(one_copy * (_WORKING_COPIES - loaded), described)


def check_copies(shape: tuple[int, ...], described: str) -> None:
    """Refuse work that holds a large table whole, if memory has no room for it and one temporary."""
    if is_large(shape):
        check_memory(2 * math.prod(shape) * _DENSE_CELL_BYTES, f"{described}, {shape[0]:,} x {shape[1]:,},")


def check_forecast_size(steps: int, units: int, columns: int) -> None:
    described, series = f"A forecast of {steps:,} steps", max(units * columns, 1)
    # The next step is always allowed, as it is no larger than the table.
    if steps > (most := min(MAX_FORECAST_STEPS, max(MAX_FORECAST_CELLS // series, 1))):
        raise InputError(
            f"{described} is too large: the limit is {MAX_FORECAST_STEPS:,} steps and {MAX_FORECAST_CELLS:,} "
            f"values, which for {series:,} series is {most:,} steps. Ask for fewer steps"
        )
    check_memory(steps * series * _FORECAST_CELL_BYTES, described)


def check_disk(needed: int, free: int, folder: str) -> None:
    if needed > free:
        raise InputError(
            f"The table is too large: it needs {_in_units(needed)} in the temporary folder {folder}, and "
            f"{_in_units(free)} is free. Set TMPDIR to a larger one"
        )


def check_memory(needed: int, described: str) -> None:
    """Refuse work that needs more bytes than are free. `described` opens the message."""
    if needed > _NEGLIGIBLE_BYTES and needed > (free := available_memory()):
        raise InputError(
            f"{described} is too large: it needs about {_in_units(needed)} of memory, and "
            f"{_in_units(free)} is free. Use fewer rows or columns, or a larger machine"
        )


def check_expansion(expanded: int, compressed: int, source: str) -> None:
    """Refuse a small compressed file that expands hugely."""
    if expanded > max(ALWAYS_ALLOWED_EXPANSION, MAX_EXPANSION_RATIO * compressed):
        raise InputError(
            f"{source} is too large: its {_in_units(compressed)} expand to {_in_units(expanded)} or more, "
            f"past the limit of {MAX_EXPANSION_RATIO} times a file's size. If you trust the file, save it "
            "uncompressed or as a sparse matrix"
        )


def available_memory() -> int:
    """Bytes that can still be allocated, on this machine, in this container and by this process."""
    return min([int(psutil.virtual_memory().available), *_container_headroom(), *_process_headroom()])


def _process_headroom() -> Iterator[int]:
    """What ``ulimit -v`` leaves, on the systems that enforce it."""
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            yield max(0, limit - process.memory_info().vms)


def _container_headroom() -> Iterator[int]:
    """psutil reports the host's memory, but any control group above this process may allow less."""
    try:
        memberships = [line.split(":", 2) for line in _OWN_CGROUPS.read_text().splitlines()]
    except OSError:  # not Linux
        return
    for _, controller, group in memberships:
        if controller not in _CGROUP_FILES:
            continue
        limit_file, usage_file, prefix = _CGROUP_FILES[controller]
        own = Path(group.lstrip("/"))
        for folder in (_CGROUP_ROOT / controller / level for level in (own, *own.parents)):
            try:
                room = int((folder / limit_file).read_text()) - int((folder / usage_file).read_text())
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # not visible from here, or the limit is "max"
                continue
            file_cache = sum(int(statistics.get(prefix + key, 0)) for key in ("active_file", "inactive_file"))
            yield max(0, room + file_cache)


def _in_units(n_bytes: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6)):
        if n_bytes >= size:
            return f"{n_bytes / size:,.1f} {unit}"
    return f"{n_bytes / 1000:.1f} kB"
