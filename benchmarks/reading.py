"""Time and peak memory of reading a large CSV, beside pandas.read_csv: python -m benchmarks.reading"""

import argparse
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.printing import print_table
from ngsi import read_matrix

DISTINCT_ROWS = 1000
SHAPES = ((100_000, 500), (500_000, 10), (100, 20_000))
#: What pandas has to be told of each kind of file.
KINDS = {"plain": {}, "gaps": {}, "quoted": {}, "semicolons": {"sep": ";", "decimal": ","}}


def write_csv(path: Path, n_rows: int, n_columns: int, kind: str) -> None:
    """A header, a label column and six decimals. Rows repeat, which neither reader can exploit."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(min(n_rows, DISTINCT_ROWS), n_columns))
    if kind == "gaps":
        numbers[rng.random(numbers.shape) < 0.1] = np.nan
    lines = pd.DataFrame(numbers).to_csv(header=False, index=False, float_format="%.6f", **KINDS[kind])
    rows, sep = lines.splitlines(), KINDS[kind].get("sep", ",")
    label = '"s, {}"' if kind == "quoted" else "s{}"
    with path.open("w") as file:
        file.write(sep.join(["name", *(f"v{column}" for column in range(n_columns))]) + "\n")
        file.writelines(f"{label.format(row)}{sep}{rows[row % DISTINCT_ROWS]}\n" for row in range(n_rows))


def peak_bytes() -> int:
    """The most that Linux has seen this process hold. ``getrusage`` would start from its parent's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def read(reader: str, path: Path, kind: str) -> np.ndarray:
    return (
        read_matrix(path) if reader == "ngsi" else pd.read_csv(path, index_col=0, **KINDS[kind])
    ).to_numpy()


def measure(reader: str, path: Path, kind: str) -> tuple[float, int]:
    """Seconds of CPU until the numbers are one array, and the growth of the peak memory."""
    write_csv(small := path.with_name("small.csv"), 5, 3, kind)
    read(reader, small, kind)  # so that neither reader is charged for imports
    before, started = peak_bytes(), time.process_time()
    read(reader, path, kind)
    return time.process_time() - started, peak_bytes() - before


def compared(shape: tuple[int, int], kind: str, repeats: int) -> list[str]:
    """The quickest run of each reader."""
    runs: dict[str, list[tuple[float, int]]] = {"ngsi": [], "pandas": []}
    with tempfile.TemporaryDirectory() as folder:
        write_csv(path := Path(folder) / "table.csv", *shape, kind)
        for reader in list(runs) * repeats:
            # A fresh process for each, since peak memory never goes down.
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
                runs[reader].append(pool.submit(measure, reader, path, kind).result())
    seconds, grown = zip(*map(min, runs.values()), strict=True)
    return [
        "{:,} × {:,}".format(*shape),
        *(f"{own:.2f}" for own in seconds),
        *(f"{own / 1e6:.0f}" for own in grown),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=2, action="append", metavar=("ROWS", "COLUMNS"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--kind", choices=KINDS, default="plain")
    options = parser.parse_args()
    print_table(
        ["CSV", "Seconds", "pandas", "Megabytes", "pandas"],
        (compared(shape, options.kind, options.repeats) for shape in options.shape or SHAPES),
    )


if __name__ == "__main__":
    main()
