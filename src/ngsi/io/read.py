"""Read a table from a file."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.atomic import PathLike
from ngsi.io.convert import convert
from ngsi.io.table import Table


def read_table(path: PathLike, **overrides: Any) -> Table:
    """Read a CSV or .npy file. `-` is standard input."""
    try:
        if str(path).endswith(".npy"):
            data = np.load(path, allow_pickle=False)
        else:
            data = pd.read_csv(sys.stdin if path == "-" else path)
            if data.dtypes.iloc[0].kind == "O":
                data = data.set_index(data.columns[0])
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    table = convert(data, drop=overrides.get("drop"), source=str(path))
    table.path = str(path)
    return table


def read_matrix(path: PathLike, **overrides: Any) -> pd.DataFrame:
    """Read a file as a labelled DataFrame of floats."""
    return read_table(path, **overrides).numeric_frame()
