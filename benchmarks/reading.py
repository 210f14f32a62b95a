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


def write_csv(path: Path, n_rows: int, n_columns: int) -> None:
    """A header, a label column and six decimals. Rows repeat, which neither reader can exploit."""
    numbers = np.random.default_rng(0).normal(size=(DISTINCT_ROWS, n_columns))
    lines = [",".join(f"{number:.6f}" for number in row) for row in numbers]
    with path.open("w") as file:
        file.write("name," + ",".join(f"v{column}" for column in range(n_columns)) + "\n")
        file.writelines(f"s{row},{lines[row % DISTINCT_ROWS]}\n" for row in range(n_rows))


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(reader: str, path: Path) -> tuple[float, int]:
    """Seconds of CPU until the numbers are one array, and the growth of the peak memory."""
    before, started = peak_bytes(), time.process_time()
    frame = read_matrix(path) if reader == "ngsi" else pd.read_csv(path, index_col=0)
    frame.to_numpy()
    return time.process_time() - started, peak_bytes() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--columns", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        write_csv(path, arguments.rows, arguments.columns)
        matrix_bytes = 8 * arguments.rows * arguments.columns
        print(f"File {path.stat().st_size / 1e6:.0f} MB, matrix {matrix_bytes / 1e6:.0f} MB")
        runs: dict[str, list[tuple[float, int]]] = {"ngsi": [], "pandas": []}
        for reader in list(runs) * arguments.repeats:
            # A fresh process for each, since peak memory never goes down.
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
                runs[reader].append(pool.submit(measure, reader, path).result())
    for reader, measured in runs.items():
        seconds, grown = min(measured)
        print(f"{reader:7}{seconds:6.2f} s of CPU{grown / 1e6:7.0f} MB")
    print(f"Ratio of the best times: {min(runs['ngsi'])[0] / min(runs['pandas'])[0]:.2f}")


if __name__ == "__main__":
    main()
