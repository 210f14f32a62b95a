"""Time and peak memory of reading a large CSV, beside pandas.read_csv: python -m benchmarks.reading"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from ngsi import read_matrix

DISTINCT_ROWS = 1000
#: What pandas has to be told of each kind of file.
KINDS = {"plain": {}, "gaps": {}, "quoted": {}, "semicolons": {"sep": ";", "decimal": ","}}


def write_csv(path: Path, n_rows: int, n_columns: int, kind: str) -> None:
    """A header, a label column and six decimals. Rows repeat, which neither reader can exploit."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(DISTINCT_ROWS, n_columns))
    if kind == "gaps":
        numbers[rng.random(numbers.shape) < 0.1] = np.nan
    lines = pd.DataFrame(numbers).to_csv(header=False, index=False, float_format="%.6f", **KINDS[kind])
    rows, sep = lines.splitlines(), KINDS[kind].get("sep", ",")
    label = '"s, {}"' if kind == "quoted" else "s{}"
    with path.open("w") as file:
        file.write(sep.join(["name", *(f"v{column}" for column in range(n_columns))]) + "\n")
        file.writelines(f"{label.format(row)}{sep}{rows[row % DISTINCT_ROWS]}\n" for row in range(n_rows))


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--columns", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--kind", choices=KINDS, default="plain")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        write_csv(path, arguments.rows, arguments.columns, arguments.kind)
        matrix_bytes = 8 * arguments.rows * arguments.columns
        print(f"File {path.stat().st_size / 1e6:.0f} MB, matrix {matrix_bytes / 1e6:.0f} MB")
        runs: dict[str, list[tuple[float, int]]] = {"ngsi": [], "pandas": []}
        for reader in list(runs) * arguments.repeats:
            # A fresh process for each, since peak memory never goes down.
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
                runs[reader].append(pool.submit(measure, reader, path, arguments.kind).result())
    for reader, measured in runs.items():
        seconds, grown = min(measured)
        print(f"{reader:7}{seconds:6.2f} s of CPU{grown / 1e6:7.0f} MB")
    print(f"Ratio of the best times: {min(runs['ngsi'])[0] / min(runs['pandas'])[0]:.2f}")


if __name__ == "__main__":
    main()
